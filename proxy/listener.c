/* SPDX-License-Identifier: LGPL-2.1-or-later */

/* Makes or inherits the proxy's socket. */

#include "proxy/listener.h"

#include <errno.h>
#include <fcntl.h>
#include <glib.h>
#include <grp.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <systemd/sd-daemon.h>
#include <unistd.h>

static int new_socket(void) {
        return socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
}

static void remove_if_dead(const struct sockaddr_un *address) {
        struct stat status;

        if (lstat(address->sun_path, &status) < 0 || !S_ISSOCK(status.st_mode))
                return;

        int fd = new_socket();
        if (fd < 0)
                return;
        if (connect(fd, (const struct sockaddr *) address, sizeof(*address)) < 0 && errno == ECONNREFUSED)
                (void) unlink(address->sun_path);
        close(fd);
}

/* Nobody can connect until it listens, and by then it has its group. */
static int bind_and_listen(int fd, const struct sockaddr_un *address, const struct group *group) {
        mode_t mask = umask(group ? 0117 : 0177);
        int r = bind(fd, (const struct sockaddr *) address, sizeof(*address)) < 0 ? -errno : 0;

        (void) umask(mask);
        if (r < 0)
                return r;
        if ((group && lchown(address->sun_path, (uid_t) -1, group->gr_gid) < 0) ||
            listen(fd, SOMAXCONN) < 0) {
                r = -errno;
                (void) unlink(address->sun_path);
        }
        return r;
}

int listener_open(const char *path, const char *group_name, Error *error) {
        const struct group *group = group_name ? getgrnam(group_name) : NULL;
        struct sockaddr_un address = { AF_UNIX };

        if (group_name && !group)
                return error_set(error, -EINVAL, "There is no group called \"%s\".", group_name);
        if (isempty(path) ||
            g_strlcpy(address.sun_path, path, sizeof(address.sun_path)) >= sizeof(address.sun_path))
                return error_set(error,
                                 -EINVAL,
                                 "A socket's path must have 1 to %zu bytes.",
                                 sizeof(address.sun_path) - 1);

        remove_if_dead(&address);
        int fd = new_socket();
        int r = fd < 0 ? -errno : bind_and_listen(fd, &address, group);
        if (r >= 0)
                return fd;

        if (fd >= 0)
                close(fd);
        return error_set(error,
                         r,
                         "Can't listen on %s: %s.",
                         path,
                         r == -EADDRINUSE ? "Another program listens there, or it is a file of another kind"
                                          : g_strerror(-r));
}

int listener_inherit(Error *error) {
        int count = sd_listen_fds(true), fd = SD_LISTEN_FDS_START;

        if (count <= 0)
                return error_set(error, -ENOENT, "Give --listen PATH, or enable larsd-proxy.socket.");

        /* A socket in the abstract namespace has no permissions. */
        struct sockaddr_un address = { 0 };
        if (count > 1 || sd_is_socket_unix(fd, SOCK_STREAM, true, NULL, 0) <= 0 ||
            getsockname(fd, (struct sockaddr *) &address, &(socklen_t){ sizeof(address) }) < 0 ||
            address.sun_path[0] == '\0')
                return error_set(error,
                                 -EINVAL,
                                 "larsd-proxy.socket must have one ListenStream=, and that must be a path.");
        if (fcntl(fd, F_SETFL, O_NONBLOCK) < 0)
                return error_set(error, -errno, "Can't use systemd's socket: %s.", g_strerror(errno));
        return fd;
}
