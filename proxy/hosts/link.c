/* SPDX-License-Identifier: LGPL-2.1-or-later */

/* Opens a libvirt connection, matches replies to calls, and watches for silence. */

#include "proxy/hosts/link.h"

#include <errno.h>
#include <poll.h>
#include <stdatomic.h>
#include <sys/socket.h>

#include "base/alloc.h"
#include "proxy/hosts/dial.h"
#include "proxy/hosts/suspects.h"
#include "proxy/hosts/threads.h"
#include "proxy/rpc/payload.h"
#include "proxy/rpc/procedures.h"

/* These two are libvirt's own defaults for keepalive. */
#define IDLE_PING_USEC (5 * USEC_PER_SEC)
#define HANG_UP_USEC (30 * USEC_PER_SEC)
/* A libvirtd that has this many calls under way reads no pings, but still sends its own. */
#define BUSY_CALLS 5
#define READ_PATIENCE_USEC (IDLE_PING_USEC + 2 * USEC_PER_SEC)

typedef enum HostLinkState {
        HOST_LINK_DIALLING,
        HOST_LINK_OPEN,
        HOST_LINK_ENDED,
} HostLinkState;

typedef struct AwaitedReply {
        RpcMessage *call;
        bool only_reads;
        ReplyHandler handler;
        void *userdata;
} AwaitedReply;

struct HostLink {
        char *host;
        char *uri;
        int flags;
        const HostLinkCallbacks *callbacks;
        void *userdata;

        _Atomic HostLinkState state; /* changes only under `lock` */
        _Atomic bool closing;
        _Atomic usec_t owed_usec; /* since when the host has owed a sign of life, or 0 */
        _Atomic bool ping_due;
        usec_t heard_usec;
        Error why; /* it has ended, as a clause */

        GMutex write_lock; /* also keeps `socket` from being closed */
        DialledSocket socket;

        GMutex lock;
        GQueue awaited; /* AwaitedReply, in the order of the calls */
};

static void link_done(void *pointer) {
        HostLink *link = pointer;

        g_mutex_clear(&link->write_lock);
        g_mutex_clear(&link->lock);
        free(link->host);
        free(link->uri);
}

HostLink *link_ref(HostLink *link) {
        return g_atomic_rc_box_acquire(link);
}

void link_unref(void *link) {
        if (link)
                g_atomic_rc_box_release_full(link, link_done);
}

const char *link_host(const HostLink *link) {
        return link->host;
}

bool link_is_open(HostLink *link) {
        return link->state == HOST_LINK_OPEN;
}

bool link_has_ended(HostLink *link) {
        return link->state == HOST_LINK_ENDED;
}

static usec_t silence_usec(const HostLink *link) {
        usec_t owed_usec = link->owed_usec;

        return owed_usec > 0 ? usec_sub(monotonic_usec(), owed_usec) : 0;
}

static void expect_life(HostLink *link) {
        if (link->owed_usec == 0)
                link->owed_usec = monotonic_usec();
}

/* --- Writing --- */

/* A failure is left to the reader, which meets it too. */
static void write_locked(HostLink *link, const RpcMessage *message) {
        usec_t progress_usec = monotonic_usec();

        for (size_t sent = 0; sent < message->size && !link_has_ended(link);) {
                ssize_t n =
                        gnutls_record_send(link->socket.tls, message->bytes + sent, message->size - sent);

                if (n >= 0) {
                        sent += n;
                        progress_usec = monotonic_usec();
                } else if (gnutls_error_is_fatal((int) n))
                        return;
                else if (monotonic_usec() > progress_usec + HANG_UP_USEC &&
                         silence_usec(link) > HANG_UP_USEC)
                        (void) shutdown(link->socket.fd, SHUT_RDWR);
                else
                        expect_life(link);
        }
}

static void ping_locked(HostLink *link) {
        _cleanup_rpc_ RpcMessage *ping = rpc_keepalive_new(RPC_PING);

        write_locked(link, ping);
}

/* During an upload, nobody else gets a turn to ping. */
void link_send(HostLink *link, const RpcMessage *message) {
        HOLD_LOCK(&link->write_lock);

        write_locked(link, message);
        if (atomic_exchange(&link->ping_due, false))
                ping_locked(link);
}

/* For a small message that isn't worth waiting for: the link's own thread must go on reading. Returns
 * whether it was sent. */
static bool send_unless_busy(HostLink *link, const RpcMessage *message) {
        if (!link_is_open(link) || !g_mutex_trylock(&link->write_lock))
                return false;

        bool has_room = poll(&(struct pollfd){ link->socket.fd, POLLOUT }, 1, 0) > 0;
        if (has_room)
                write_locked(link, message);
        g_mutex_unlock(&link->write_lock);
        return has_room;
}

static bool is_too_busy_for_pings(HostLink *link) {
        HOLD_LOCK(&link->lock);
        unsigned n_changes = 0;

        for (const GList *item = link->awaited.head; item; item = item->next)
                n_changes += !((const AwaitedReply *) item->data)->only_reads;
        return link_is_open(link) && n_changes >= BUSY_CALLS;
}

usec_t link_probe(HostLink *link) {
        if (link->owed_usec == 0 || link->ping_due) {
                _cleanup_rpc_ RpcMessage *ping = rpc_keepalive_new(RPC_PING);

                expect_life(link);
                link->ping_due = !send_unless_busy(link, ping);
        }
        return usec_sub(silence_usec(link), is_too_busy_for_pings(link) ? IDLE_PING_USEC : 0);
}

/* Without the call, libvirtd logs an error. It hangs up once it has replied. */
static void say_goodbye(HostLink *link) {
        _cleanup_rpc_ RpcMessage *call = rpc_call_new(RPC_PROGRAM_REMOTE, PROC_CONNECT_CLOSE, NULL);

        (void) send_unless_busy(link, call);
}

void link_close(HostLink *link) {
        link->closing = true;
        say_goodbye(link);
}

/* --- Calls and replies --- */

static void hand_over(AwaitedReply *awaited, const RpcMessage *reply) {
        awaited->handler(awaited->userdata, reply);
        rpc_message_unref(awaited->call);
        free(awaited);
}

static void give_up(const HostLink *link, AwaitedReply *awaited, const char *why, bool was_sent) {
        _cleanup_free_ char *text =
                xasprintf("libvirt on %s doesn't answer: %s.%s",
                          link->host,
                          why,
                          was_sent && !awaited->only_reads ? " The call may have been carried out." : "");
        _cleanup_rpc_ RpcMessage *reply = rpc_unanswered_new(awaited->call, text);

        hand_over(awaited, reply);
}

void link_call(
        HostLink *link, const RpcMessage *call, bool only_reads, ReplyHandler handler, void *userdata) {
        AwaitedReply *awaited = new0(AwaitedReply, 1);

        *awaited = (AwaitedReply){ rpc_message_ref(call), only_reads, handler, userdata };
        /* The handler may release both before the write has returned. */
        _cleanup_rpc_ RpcMessage *message = rpc_message_ref(call);
        _cleanup_link_ HostLink *held = link_ref(link);

        g_mutex_lock(&held->lock);
        HostLinkState state = held->state;
        if (state != HOST_LINK_ENDED)
                g_queue_push_tail(&held->awaited, awaited);
        g_mutex_unlock(&held->lock);

        if (state == HOST_LINK_ENDED)
                give_up(held, awaited, held->why.message, false);
        else if (state == HOST_LINK_OPEN)
                link_send(held, message);
}

/* Takes out the call with that serial or, for NULL, any call that only reads. */
static AwaitedReply *take_awaited(HostLink *link, const uint32_t *serial) {
        HOLD_LOCK(&link->lock);

        for (GList *item = link->awaited.head; item; item = item->next) {
                AwaitedReply *awaited = item->data;

                if (serial ? awaited->call->header.serial == *serial : awaited->only_reads) {
                        g_queue_delete_link(&link->awaited, item);
                        return awaited;
                }
        }
        return NULL;
}

static bool awaits_reply(HostLink *link) {
        HOLD_LOCK(&link->lock);

        return link->awaited.length > 0;
}

/* --- Reading --- */

static int watch_silence(HostLink *link) {
        if (link->closing && link_is_open(link))
                return error_set(&link->why, -ECANCELED, "the client has hung up");
        if (silence_usec(link) > (link_is_open(link) ? HANG_UP_USEC : READ_PATIENCE_USEC))
                return error_set(&link->why, -ETIMEDOUT, "it has been silent for too long");
        if (!link_is_open(link))
                return 0;

        if (silence_usec(link) > READ_PATIENCE_USEC) {
                suspects_add(link->host);
                for (AwaitedReply *awaited; (awaited = take_awaited(link, NULL));)
                        give_up(link, awaited, "it has fallen silent", true);
        }
        if (awaits_reply(link) || link->ping_due || monotonic_usec() > link->heard_usec + IDLE_PING_USEC)
                (void) link_probe(link);
        return 0;
}

static int read_bytes(void *userdata, void *buffer, size_t size) {
        HostLink *link = userdata;

        for (size_t done = 0; done < size;) {
                ssize_t n = gnutls_record_recv(link->socket.tls, (char *) buffer + done, size - done);

                if (n > 0) {
                        done += n;
                        link->heard_usec = monotonic_usec();
                        link->owed_usec = link_is_open(link) ? 0 : link->heard_usec;
                } else if (n == 0 || gnutls_error_is_fatal((int) n))
                        return error_set(&link->why, -ECONNRESET, "the connection was closed");
                else if (watch_silence(link) < 0)
                        return -ETIMEDOUT;
        }
        return 0;
}

static int read_message(HostLink *link, RpcMessage **ret) {
        int r = rpc_message_read(read_bytes, link, ret);

        return r == -EMSGSIZE ? error_set(&link->why, r, "it sent something that is not a message") : r;
}

static void handle_message(HostLink *link, const RpcMessage *message) {
        const RpcHeader *header = &message->header;

        if (header->program == RPC_PROGRAM_KEEPALIVE) {
                _cleanup_rpc_ RpcMessage *pong = rpc_keepalive_new(RPC_PONG);

                if (header->procedure == RPC_PING)
                        (void) send_unless_busy(link, pong);
        } else if (header->type == RPC_REPLY) {
                AwaitedReply *awaited = take_awaited(link, &header->serial);

                if (awaited)
                        hand_over(awaited, message);
        } else
                link->callbacks->message(link->userdata, link, message);
}

/* --- The link's life --- */

/* Asking for the feature makes libvirtd ping, and so notice if the proxy's host dies. */
static int open_connection(HostLink *link) {
        g_autoptr(GByteArray) feature = g_byte_array_new(), arguments = g_byte_array_new();
        _cleanup_free_ char *name = uri_without_host(link->uri);

        payload_add_int(feature, FEATURE_KEEPALIVE);
        payload_add_optional_string(arguments, name);
        payload_add_int(arguments, link->flags);
        _cleanup_rpc_ RpcMessage *ask =
                rpc_call_new(RPC_PROGRAM_REMOTE, PROC_CONNECT_SUPPORTS_FEATURE, feature);
        _cleanup_rpc_ RpcMessage *open = rpc_call_new(RPC_PROGRAM_REMOTE, PROC_CONNECT_OPEN, arguments);

        link->owed_usec = monotonic_usec();
        link_send(link, ask);
        link_send(link, open);
        for (;;) {
                _cleanup_rpc_ RpcMessage *reply = NULL;

                int r = read_message(link, &reply);
                if (r < 0)
                        return r;
                if (!rpc_is(reply, PROC_CONNECT_OPEN))
                        continue;
                if (rpc_succeeded(reply))
                        return 0;

                _cleanup_free_ char *text = rpc_error_text(reply);
                return error_set(&link->why, -EACCES, "%s", text);
        }
}

static void send_waiting_calls(HostLink *link) {
        g_autoptr(GPtrArray) calls = g_ptr_array_new_with_free_func(rpc_message_unref);

        g_mutex_lock(&link->lock);
        link->state = HOST_LINK_OPEN;
        link->owed_usec = 0;
        for (GList *item = link->awaited.head; item; item = item->next)
                g_ptr_array_add(calls, rpc_message_ref(((AwaitedReply *) item->data)->call));
        g_mutex_unlock(&link->lock);

        if (link->closing)
                say_goodbye(link);
        for (guint i = 0; i < calls->len && !link->closing; i++)
                link_send(link, calls->pdata[i]);
}

static void end(HostLink *link) {
        g_mutex_lock(&link->lock);
        bool was_open = link_is_open(link);
        GQueue awaited = link->awaited;
        g_queue_init(&link->awaited);
        link->state = HOST_LINK_ENDED;
        g_mutex_unlock(&link->lock);

        g_mutex_lock(&link->write_lock);
        dialled_socket_done(&link->socket);
        g_mutex_unlock(&link->write_lock);

        while (awaited.length > 0)
                give_up(link, g_queue_pop_head(&awaited), link->why.message, was_open);
        link->callbacks->ended(link->userdata, link, link->why.message);
}

static void *run(void *userdata) {
        _cleanup_link_ HostLink *link = userdata;

        int r = dial(link->uri, &link->socket, &link->why);
        if (r >= 0)
                r = open_connection(link);
        if (r == -ETIMEDOUT || r == -EHOSTUNREACH)
                suspects_add(link->host);
        else
                suspects_clear(link->host);

        if (r >= 0)
                send_waiting_calls(link);
        while (r >= 0) {
                _cleanup_rpc_ RpcMessage *message = NULL;

                r = read_message(link, &message);
                if (r >= 0) {
                        suspects_clear(link->host);
                        handle_message(link, message);
                }
        }
        end(link);
        return NULL;
}

HostLink *
link_new(const char *host, const char *uri, int flags, const HostLinkCallbacks *callbacks, void *userdata) {
        _cleanup_link_ HostLink *link = g_atomic_rc_box_new0(HostLink);

        *link = (HostLink){ xstrdup(host), xstrdup(uri), flags, callbacks, userdata, .socket.fd = -1 };
        expect_life(link);
        g_mutex_init(&link->write_lock);
        g_mutex_init(&link->lock);
        if (run_on_thread("host", run, link_ref(link)))
                return TAKE_PTR(link);

        link_unref(link);
        return NULL;
}
