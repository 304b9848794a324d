/* SPDX-License-Identifier: LGPL-2.1-or-later */

/* Keeps a client's links, and passes its streams both ways. */

#include "proxy/session/session.h"

#include <errno.h>
#include <libvirt/libvirt.h>
#include <libvirt/virterror.h>
#include <sys/socket.h>
#include <unistd.h>

#include "base/alloc.h"
#include "proxy/hosts/threads.h"
#include "proxy/session/limits.h"

typedef struct OpenStream {
        RpcHeader header; /* of its call */
        HostLink *link;
        bool certain;
} OpenStream;

static void stream_free(void *pointer) {
        OpenStream *stream = pointer;

        link_unref(stream->link);
        free(stream);
}

ProxySession *session_new(int fd, const char *client) {
        ProxySession *session = g_atomic_rc_box_new0(ProxySession);

        session->fd = fd;
        session->client = xstrdup(client);
        session->links = g_hash_table_new_full(g_str_hash, g_str_equal, free, link_unref);
        session->origins = g_hash_table_new_full(g_str_hash, g_str_equal, free, free);
        session->vm_hosts = g_hash_table_new_full(g_str_hash, g_str_equal, free, NULL);
        g_mutex_init(&session->write_lock);
        g_mutex_init(&session->lock);
        g_cond_init(&session->changed);
        return session;
}

static void session_done(void *pointer) {
        ProxySession *session = pointer;

        g_queue_clear_full(&session->streams, stream_free);
        g_hash_table_unref(session->links);
        g_hash_table_unref(session->origins);
        g_hash_table_unref(session->vm_hosts);
        g_mutex_clear(&session->write_lock);
        g_mutex_clear(&session->lock);
        g_cond_clear(&session->changed);
        free(session->current_host);
        free(session->volume_host);
        free(session->client);
        close(session->fd);
        if (session->on_free)
                session->on_free(session);
}

ProxySession *session_ref(ProxySession *session) {
        return g_atomic_rc_box_acquire(session);
}

void session_unref(ProxySession *session) {
        g_atomic_rc_box_release_full(session, session_done);
}

void session_close(ProxySession *session) {
        HOLD_LOCK(&session->lock);
        GHashTableIter iterator;
        HostLink *link;

        session->closed = true;
        (void) shutdown(session->fd, SHUT_RDWR);
        g_hash_table_iter_init(&iterator, session->links);
        while (g_hash_table_iter_next(&iterator, NULL, (void **) &link))
                link_close(link);
}

/* A failure is left to the reader, which meets it too. */
void session_send(ProxySession *session, const RpcMessage *message) {
        HOLD_LOCK(&session->write_lock);

        for (size_t sent = 0; sent < message->size;) {
                ssize_t n = send(session->fd, message->bytes + sent, message->size - sent, MSG_NOSIGNAL);

                if (n >= 0)
                        sent += n;
                else if (errno != EINTR)
                        return;
        }
}

char *session_get(ProxySession *session, char *const *field) {
        HOLD_LOCK(&session->lock);

        return xstrdup(*field);
}

void session_set(ProxySession *session, char **field, const char *host) {
        HOLD_LOCK(&session->lock);

        set_string(field, host);
}

void session_note_vm_host(ProxySession *session, const char *host) {
        HOLD_LOCK(&session->lock);

        set_string(&session->current_host, host);
        g_hash_table_add(session->vm_hosts, xstrdup(host));
}

GPtrArray *session_vm_hosts(ProxySession *session) {
        HOLD_LOCK(&session->lock);
        GPtrArray *hosts = g_ptr_array_new_with_free_func(free);
        GHashTableIter iterator;
        void *host;

        g_hash_table_iter_init(&iterator, session->vm_hosts);
        while (g_hash_table_iter_next(&iterator, &host, NULL))
                g_ptr_array_add(hosts, xstrdup(host));
        return hosts;
}

/* --- Streams --- */

static GList *find_stream(const ProxySession *session, uint32_t serial) {
        GList *item = session->streams.head;

        while (item && ((OpenStream *) item->data)->header.serial != serial)
                item = item->next;
        return item;
}

static void remove_stream(ProxySession *session, GList *item) {
        if (!item)
                return;
        stream_free(item->data);
        g_queue_delete_link(&session->streams, item);
}

int session_add_stream(
        ProxySession *session, const RpcMessage *call, HostLink *link, bool certain, Error *error) {
        HOLD_LOCK(&session->lock);

        remove_stream(session, find_stream(session, call->header.serial));
        if (session->streams.length >= CLIENT_STREAMS_MAX) {
                GList *item = session->streams.head;

                while (item && ((OpenStream *) item->data)->certain)
                        item = item->next;
                if (!item)
                        return error_set(error,
                                         -ENOBUFS,
                                         "This connection has %d consoles and transfers open, which is the "
                                         "most that larsd-proxy allows.",
                                         CLIENT_STREAMS_MAX);
                remove_stream(session, item);
        }

        OpenStream *stream = new0(OpenStream, 1);
        *stream = (OpenStream){ call->header, link_ref(link), certain };
        g_queue_push_tail(&session->streams, stream);
        return 0;
}

void session_remove_stream(ProxySession *session, uint32_t serial) {
        HOLD_LOCK(&session->lock);

        remove_stream(session, find_stream(session, serial));
}

/* Returns the link of the message's stream, or NULL. A client waits for the host to confirm its end. */
static HostLink *follow_stream(ProxySession *session, const RpcMessage *message, bool from_host) {
        HOLD_LOCK(&session->lock);
        GList *item = find_stream(session, message->header.serial);

        if (!item)
                return NULL;

        OpenStream *stream = item->data;
        HostLink *link = link_ref(stream->link);
        stream->certain = true;
        if (from_host && message->header.status != RPC_CONTINUE)
                remove_stream(session, item);
        return link;
}

void session_pass_stream(ProxySession *session, const RpcMessage *message) {
        _cleanup_link_ HostLink *link = follow_stream(session, message, false);

        if (link && link_is_open(link))
                link_send(link, message);
}

/* Takes out a stream of that link, and returns the error for it, or NULL if there is none. */
static RpcMessage *break_stream(ProxySession *session, const HostLink *link, const char *text) {
        HOLD_LOCK(&session->lock);

        for (GList *item = session->streams.head; item; item = item->next) {
                const OpenStream *stream = item->data;
                RpcHeader header = stream->header;

                if (stream->link == link && stream->certain) {
                        header.type = RPC_STREAM;
                        remove_stream(session, item);
                        return rpc_error_new(header, VIR_ERR_OPERATION_FAILED, text);
                }
        }
        return NULL;
}

/* --- Links --- */

static void on_link_message(void *userdata, HostLink *link, const RpcMessage *message) {
        ProxySession *session = userdata;

        if (message->header.type == RPC_EVENT)
                session->on_event(session, link, message);
        else if (message->header.type == RPC_STREAM || message->header.type == RPC_STREAM_HOLE) {
                link_unref(follow_stream(session, message, true));
                session_send(session, message);
        }
}

static void on_link_ended(void *userdata, HostLink *link, const char *why) {
        _cleanup_session_ ProxySession *session = userdata;
        _cleanup_free_ char *text = xasprintf("libvirt on %s doesn't answer: %s.", link_host(link), why);

        for (RpcMessage *error; (error = break_stream(session, link, text)); rpc_message_unref(error))
                session_send(session, error);
}

HostLink *session_open_link(ProxySession *session, const char *host) {
        HOLD_LOCK(&session->lock);
        HostLink *link = g_hash_table_lookup(session->links, host);

        return link && link_is_open(link) ? link_ref(link) : NULL;
}

int session_link_to(ProxySession *session, const DirectoryHost *host, HostLink **ret, Error *error) {
        static const HostLinkCallbacks callbacks = { on_link_message, on_link_ended };
        HOLD_LOCK(&session->lock);
        HostLink *link = g_hash_table_lookup(session->links, host->name);

        if (session->closed)
                return error_set(error, -ECANCELED, "The client has hung up.");
        if (!link || link_has_ended(link)) {
                link = link_new(host->name, host->uri, session->flags, &callbacks, session_ref(session));
                if (!link) {
                        session_unref(session);
                        return error_set(error, -EAGAIN, NO_THREAD_MESSAGE);
                }
                g_hash_table_insert(session->links, xstrdup(host->name), link);
        }
        *ret = link_ref(link);
        return 0;
}

int session_link(ProxySession *session, const char *host, HostLink **ret, Error *error) {
        _cleanup_record_ DirectoryHost *listed = NULL;

        int r = directory_host(host, &listed, error);
        if (r < 0)
                return r;
        if (listed->silence)
                return error_set(error, -EHOSTDOWN, "%s doesn't answer: %s.", host, listed->silence);
        return session_link_to(session, listed, ret, error);
}
