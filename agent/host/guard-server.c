/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* Answers the libvirt hook, which asks on three datagram sockets whether a VM may start. policy/ gives the
 * verdict. */

#include "agent/host/guard-server.h"

#include <errno.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <unistd.h>

#include "agent/libvirt/domain-xml.h"
#include "agent/log/journal.h"
#include "agent/loop/clock.h"
#include "agent/storage/domain-disks.h"
#include "base/alloc.h"
#include "hooks/guard.h"
#include "policy/move/guard.h"

/* Which VMs the hook asks about at a socket. Only GUARD_ANY goes without consent. */
typedef enum GuardSubject {
        GUARD_ANY,
        GUARD_LEAVING, /* those that bear a move's mark */
        GUARD_HELD,    /* those that may have been recovered elsewhere */
} GuardSubject;

typedef struct GuardSocket {
        const GuardServer *server;
        const char *path;
        GuardSubject subject;
        sd_event_source *source;
} GuardSocket;

struct GuardServer {
        const AgentHandle *handle;
        Health *health;
        const Rosters *rosters;
        const SpoolReader *spool;

        GuardSocket guards;
        GuardSocket leaving;
        GuardSocket held;
};

static Refusal judge(const GuardSocket *listener, const char *question, const VmInfo *info, Error *why) {
        const GuardServer *server = listener->server;
        _cleanup_free_ char *disks = domain_disks(question + 1);
        g_autoptr(GArray) peer_vms = rosters_running_vms(server->rosters);
        VmStart start = { info, disks, question[0] == GUARD_RESTORE };

        if (listener->subject == GUARD_HELD)
                return guard_judge_held(server->handle->agent, info, why);

        Refusal refusal = listener->subject == GUARD_LEAVING
                                  ? guard_judge_leaving(server->handle->agent, info, why)
                                  : REFUSAL_NONE;
        return refusal != REFUSAL_NONE
                       ? refusal
                       : guard_judge(server->handle->agent, clock_now(), &start, peer_vms, why);
}

static int on_question(_unused_ sd_event_source *source, int fd, _unused_ uint32_t events, void *userdata) {
        const GuardSocket *listener = userdata;
        ssize_t waiting = recv(fd, NULL, 0, MSG_PEEK | MSG_TRUNC);
        size_t size = (size_t) CLAMP(waiting, 0, GUARD_QUESTION_BYTES_MAX);
        _cleanup_free_ char *question = new0(char, size + 1);
        _cleanup_record_ VmInfo *info = NULL;
        struct sockaddr_un hook;
        socklen_t length = sizeof hook;
        Error why = { "" };

        if (waiting < 0 || recvfrom(fd, question, size, 0, (struct sockaddr *) &hook, &length) <= 0)
                return 0;

        if (domain_xml_parse(question + 1, &info, NULL) < 0) {
                if (listener->subject != GUARD_ANY)
                        error_format(
                                &why,
                                "This VM may run elsewhere, and its XML is too long for larsd to judge.");
        } else if (judge(listener, question, info, &why) == REFUSAL_NONE)
                why.message[0] = 0;

        /* A hook that has stopped waiting has decided by itself. */
        text_repair_utf8(why.message);
        ssize_t sent = sendto(
                fd, why.message, strlen(why.message), MSG_NOSIGNAL, (struct sockaddr *) &hook, length);
        if (info && sent != 0 && listener->subject == GUARD_HELD)
                feed_agent(listener->server->handle, &(Event){ .kind = EVENT_START_HELD, .name = info->id });
        if (info && sent > 0)
                journal_write(ENTRY_START_REFUSED,
                              &(JournalFields){ info->name, info->id },
                              "Refused to start %s. %s",
                              info->name,
                              why.message);
        return 0;
}

static int listen_for_hook(GuardSocket *listener) {
        struct sockaddr_un address = { AF_UNIX };

        g_strlcpy(address.sun_path, listener->path, sizeof address.sun_path);
        (void) mkdir(GUARD_DIRECTORY, 0755);
        (void) unlink(listener->path);

        int fd = socket(AF_UNIX, SOCK_DGRAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
        if (fd < 0)
                return -errno;

        /* The file gets the socket's mode. */
        int r = fchmod(fd, 0600) < 0 || bind(fd, (const struct sockaddr *) &address, sizeof address) < 0
                        ? -errno
                        : sd_event_add_io(listener->server->handle->loop,
                                          &listener->source,
                                          fd,
                                          EPOLLIN,
                                          on_question,
                                          listener);
        if (r < 0) {
                (void) close(fd);
                return r;
        }
        return sd_event_source_set_io_fd_own(listener->source, true);
}

static int set_listening(GuardSocket *listener, bool wanted) {
        if (wanted)
                return listener->source ? 0 : listen_for_hook(listener);

        if (listener->source)
                (void) unlink(listener->path);
        listener->source = sd_event_source_disable_unref(listener->source);
        return 0;
}

void guard_server_configure(GuardServer *server) {
        _cleanup_free_ char *lack = NULL;

        /* Without this socket a move turns the VM's autostart off instead. */
        (void) set_listening(&server->leaving, spool_reader_is_open(server->spool));
        /* Without this one the hook holds a VM until the marks say otherwise. */
        (void) set_listening(&server->held, spool_reader_is_open(server->spool));

        int r = set_listening(&server->guards, guards_are_on(server->handle->agent->settings));
        if (r < 0)
                lack = xasprintf(
                        "Cannot listen at %s: %s. Give its directory to larsd's user and reload, or "
                        "the guards refuse nothing.",
                        server->guards.path,
                        g_strerror(-r));
        health_set_lack(server->health, LACK_GUARDS, lack);
}

bool guard_server_guards_moves(const GuardServer *server) {
        return server->leaving.source && spool_reader_has_hook(server->spool);
}

GuardServer *guard_server_new(const AgentHandle *handle,
                              Health *health,
                              const Rosters *rosters,
                              const SpoolReader *spool) {
        GuardServer *server = new0(GuardServer, 1);

        *server = (GuardServer){
                .handle = handle,
                .health = health,
                .rosters = rosters,
                .spool = spool,
                .guards = { server, GUARD_DIRECTORY "/" GUARD_SOCKET },
                .leaving = { server, GUARD_DIRECTORY "/" LEAVING_SOCKET, GUARD_LEAVING },
                .held = { server, GUARD_DIRECTORY "/" HELD_SOCKET, GUARD_HELD },
        };
        return server;
}

void guard_server_free(GuardServer *server) {
        (void) set_listening(&server->guards, false);
        (void) set_listening(&server->leaving, false);
        (void) set_listening(&server->held, false);
        free(server);
}
