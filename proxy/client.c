/* SPDX-License-Identifier: LGPL-2.1-or-later */

/* Reads a client's messages, and hands each call to its route. */

#include "proxy/client.h"

#include <errno.h>
#include <libvirt/libvirt.h>
#include <libvirt/virterror.h>
#include <stdio.h>
#include <sys/socket.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/log.h"
#include "proxy/hosts/threads.h"
#include "proxy/routes/connection.h"
#include "proxy/routes/create.h"
#include "proxy/routes/list.h"
#include "proxy/routes/new-volume.h"
#include "proxy/routes/objects.h"
#include "proxy/routes/start.h"
#include "proxy/routes/subscriptions.h"
#include "proxy/routes/vm.h"
#include "proxy/routes/volume-change.h"
#include "proxy/routes/volumes.h"
#include "proxy/session/limits.h"

/* libvirt's own limit. */
#define PASSED_FDS_MAX 32

typedef struct RouteHandlers {
        CallHandler handler;
        bool never_blocks;
        bool before_open;
        bool (*at_once)(ProxyCall *call); /* a way that never blocks, and returns whether it was open */
} RouteHandlers;

static const RouteHandlers routes[ROUTE_COUNT] = {
        [ROUTE_UNKNOWN] = { route_unknown },
        [ROUTE_OPEN] = { route_open, .before_open = true },
        [ROUTE_CLOSE] = { route_close, .never_blocks = true, .before_open = true },
        [ROUTE_AUTH_LIST] = { route_auth_list, .never_blocks = true, .before_open = true },
        [ROUTE_FEATURE] = { route_feature, .never_blocks = true, .before_open = true },
        [ROUTE_REFUSE] = { route_refuse, .never_blocks = true, .before_open = true },
        [ROUTE_OWN_HOST] = { route_own_host },
        [ROUTE_ANY_HOST] = { route_any_host },
        [ROUTE_CURRENT_HOST] = { route_current_host },
        [ROUTE_VM_READ] = { route_vm, .at_once = route_vm_at_once },
        [ROUTE_VM_CHANGE] = { route_vm, .at_once = route_vm_at_once },
        [ROUTE_VM_JOB] = { route_vm, .at_once = route_vm_at_once },
        [ROUTE_VM_START] = { route_vm_start },
        [ROUTE_VM_RENAME] = { route_vm_rename },
        [ROUTE_VM_CREATE] = { route_vm_create },
        [ROUTE_VM_RESTORE] = { route_vm_restore },
        [ROUTE_VM_LOOKUP] = { route_vm_lookup },
        [ROUTE_VM_LIST] = { route_vm_list },
        [ROUTE_VM_STATS] = { route_vm_stats },
        [ROUTE_SUBSCRIBE] = { route_subscribe },
        [ROUTE_UNSUBSCRIBE] = { route_unsubscribe },
        [ROUTE_OBJECT_LOOKUP] = { route_object_lookup },
        [ROUTE_OBJECT_READ] = { route_object },
        [ROUTE_OBJECT_CHANGE] = { route_object },
        [ROUTE_VOLUME_CREATE] = { route_volume_create },
        [ROUTE_VOLUME_LOOKUP] = { route_volume_lookup },
        [ROUTE_VOLUME_LIST] = { route_volume_list },
        [ROUTE_VOLUME_READ] = { route_volume_read },
        [ROUTE_VOLUME_CHANGE] = { route_volume_change },
        [ROUTE_POOL_REFRESH] = { route_pool_refresh },
        [ROUTE_HOST_EVENT] = { route_refuse, .never_blocks = true },
};

static _Atomic unsigned n_connected, n_sessions;

static void dispatch(ProxySession *session, const RpcMessage *message) {
        ProxyCall *call = call_new(session, message);
        const RouteHandlers *route = &routes[call->procedure->route];

        if (!session->opened && !route->before_open)
                call_fail(call, VIR_ERR_OPERATION_INVALID, "The connection is not open.");
        else if (route->never_blocks)
                route->handler(call);
        else if (!route->at_once || !route->at_once(call))
                call_run_on_worker(call, route->handler);
}

static int read_bytes(void *input, void *buffer, size_t size) {
        return fread(buffer, 1, size, input) == size ? 0 : -ECONNRESET;
}

/* Each descriptor comes after the message, with a byte. Reading that byte plainly closes it. */
static int refuse_descriptors(ProxySession *session, const RpcMessage *message, FILE *input) {
        uint32_t count = payload_first_int(message);
        char bytes[PASSED_FDS_MAX];

        if (count > PASSED_FDS_MAX)
                return -EPROTO;

        int r = read_bytes(input, bytes, count);
        if (r >= 0)
                route_refuse(call_new(session, message));
        return r;
}

static int handle(ProxySession *session, const RpcMessage *message, FILE *input) {
        if (message->header.program == RPC_PROGRAM_KEEPALIVE) {
                _cleanup_rpc_ RpcMessage *pong = rpc_keepalive_new(RPC_PONG);

                if (message->header.procedure == RPC_PING)
                        session_send(session, pong);
                return 0;
        }

        switch (message->header.type) {
        case RPC_CALL:
                dispatch(session, message);
                return 0;
        case RPC_CALL_WITH_FDS:
                return refuse_descriptors(session, message, input);
        case RPC_STREAM:
        case RPC_STREAM_HOLE:
                session_pass_stream(session, message);
                return 0;
        default:
                return -EPROTO;
        }
}

static int read_messages(ProxySession *session) {
        int fd = dup(session->fd), r = 0;
        FILE *input = fd < 0 ? NULL : fdopen(fd, "r");

        if (!input)
                return -EMFILE;
        while (r >= 0) {
                _cleanup_rpc_ RpcMessage *message = NULL;

                r = rpc_message_read(read_bytes, input, &message);
                if (r >= 0)
                        r = handle(session, message, input);
        }
        (void) fclose(input);
        return r;
}

static void *run(void *userdata) {
        _cleanup_session_ ProxySession *session = userdata;

        int r = read_messages(session);
        if (r == -EMSGSIZE)
                log_warning("Hung up on %s, which sent a message of more than %s or without a header.",
                            session->client,
                            FORMAT_SIZE(RPC_MESSAGE_BYTES_MAX));
        else if (r != -ECONNRESET)
                log_warning("Hung up on %s: %s.", session->client, g_strerror(-r));

        session_close(session);
        calls_await_all(session);
        n_connected--;
        return NULL;
}

/* Returns a new string such as "uid 0, pid 312 (virsh)". A unit that hides other processes leaves no name.
 */
static char *describe(int fd) {
        struct ucred peer;
        g_autofree char *command = NULL;

        if (getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &peer, &(socklen_t){ sizeof(peer) }) < 0)
                return xstrdup("an unknown process");

        _cleanup_free_ char *path = xasprintf("/proc/%d/comm", (int) peer.pid);
        if (!g_file_get_contents(path, &command, NULL, NULL))
                return xasprintf("uid %u, pid %d", (unsigned) peer.uid, (int) peer.pid);

        g_autofree char *shown = g_strescape(g_strchomp(command), NULL);
        return xasprintf("uid %u, pid %d (%s)", (unsigned) peer.uid, (int) peer.pid, shown);
}

static void on_free(ProxySession *session) {
        subscriptions_free(session->subscriptions);
        n_sessions--;
}

void client_serve(int fd) {
        _cleanup_free_ char *client = describe(fd);

        if (n_connected >= CLIENTS_MAX) {
                log_warning("Refused %s, since %d clients are connected.", client, CLIENTS_MAX);
                close(fd);
                return;
        }
        log_info("Connected: %s.", client);

        ProxySession *session = session_new(fd, client);
        session->subscriptions = subscriptions_new();
        session->on_event = subscriptions_take_event;
        session->on_free = on_free;
        n_connected++;
        n_sessions++;
        if (!run_on_thread("client", run, session)) {
                log_warning("Refused %s: " NO_THREAD_MESSAGE, client);
                n_connected--;
                session_unref(session);
        }
}

unsigned clients_count(void) {
        return n_sessions;
}
