/* SPDX-License-Identifier: LGPL-2.1-or-later */
#include "agent/gate.h"

#include <errno.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <unistd.h>

#include "agent/clock.h"
#include "agent/domain-disks.h"
#include "agent/domain-xml.h"
#include "agent/journal.h"
#include "agent/rosters.h"
#include "agent/status.h"
#include "base/alloc.h"
#include "hooks/guard.h"
#include "policy/integration/guard.h"

#define SOCKET_PATH GUARD_DIRECTORY "/" GUARD_SOCKET

struct Gate {
        Daemon *daemon;
        sd_event_source *source;
};

static int on_question(_unused_ sd_event_source *source, int fd, _unused_ uint32_t events, void *userdata) {
        const Daemon *daemon = ((Gate *) userdata)->daemon;
        _cleanup_free_ char *question = new0(char, GUARD_QUESTION_BYTES_MAX + 1);
        _cleanup_record_ VmInfo *info = NULL;
        struct sockaddr_un hook;
        socklen_t length = sizeof hook;
        Error why = { "" };

        if (recvfrom(fd, question, GUARD_QUESTION_BYTES_MAX, 0, (struct sockaddr *) &hook, &length) <= 0)
                return 0;

        const char *xml = question + 1;
        if (domain_xml_parse(xml, &info, NULL) >= 0) {
                _cleanup_free_ char *disks = domain_disks(xml);
                g_autoptr(GArray) tenants = rosters_tenants(daemon->rosters);
                Start start = { info, disks, question[0] == GUARD_RESTORE };

                if (guard_judge(daemon->agent, clock_now(), &start, tenants, &why) == REFUSAL_NONE)
                        why.message[0] = 0;
        }

        /* A hook that has stopped waiting has let the start through. */
        text_repair_utf8(why.message);
        if (sendto(fd, why.message, strlen(why.message), MSG_NOSIGNAL, (struct sockaddr *) &hook, length) >
                    0 &&
            info)
                journal_write(ENTRY_START_REFUSED,
                              &(Subject){ info->name, info->id },
                              "Refused to start %s. %s",
                              info->name,
                              why.message);
        return 0;
}

static int listen_for_hook(Gate *gate) {
        const struct sockaddr_un address = { AF_UNIX, SOCKET_PATH };

        (void) mkdir(GUARD_DIRECTORY, 0755);
        (void) unlink(SOCKET_PATH);

        int fd = socket(AF_UNIX, SOCK_DGRAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
        if (fd < 0)
                return -errno;

        /* The file gets the socket's mode. */
        int r = fchmod(fd, 0600) < 0 || bind(fd, (const struct sockaddr *) &address, sizeof address) < 0
                        ? -errno
                        : sd_event_add_io(gate->daemon->loop, &gate->source, fd, EPOLLIN, on_question, gate);
        if (r < 0) {
                (void) close(fd);
                return r;
        }
        return sd_event_source_set_io_fd_own(gate->source, true);
}

static void stop_listening(Gate *gate) {
        if (gate->source)
                (void) unlink(SOCKET_PATH);
        gate->source = sd_event_source_disable_unref(gate->source);
}

void gate_configure(Gate *gate) {
        _cleanup_free_ char *lack = NULL;
        int r = 0;

        if (!guards_are_on(gate->daemon->config->settings))
                stop_listening(gate);
        else if (!gate->source)
                r = listen_for_hook(gate);
        if (r < 0)
                lack = xasprintf("Cannot listen at " SOCKET_PATH
                                 ": %s. Give its directory to larsd's user and "
                                 "reload, or the guards refuse nothing.",
                                 g_strerror(-r));
        status_set_lack(gate->daemon->status, LACK_GUARDS, lack);
}

Gate *gate_new(Daemon *daemon) {
        Gate *gate = new0(Gate, 1);

        gate->daemon = daemon;
        gate_configure(gate);
        return gate;
}

void gate_free(Gate *gate) {
        stop_listening(gate);
        free(gate);
}
