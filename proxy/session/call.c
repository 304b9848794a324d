/* SPDX-License-Identifier: LGPL-2.1-or-later */

/* Counts a client's calls in flight, sends them on, and answers them. */

#include "proxy/session/call.h"

#include <libvirt/libvirt.h>
#include <libvirt/virterror.h>

#include "base/alloc.h"
#include "base/log.h"
#include "base/text.h"
#include "proxy/hosts/threads.h"
#include "proxy/rpc/payload.h"
#include "proxy/session/fanout.h"
#include "proxy/session/limits.h"

ProxyCall *call_new(ProxySession *session, const RpcMessage *message) {
        HOLD_LOCK(&session->lock);
        ProxyCall *call = new0(ProxyCall, 1);

        while (session->n_calls >= CLIENT_CALLS_MAX ||
               (session->n_calls > 0 && session->call_bytes + message->size > CLIENT_CALL_BYTES_MAX))
                g_cond_wait(&session->changed, &session->lock);
        session->n_calls++;
        session->call_bytes += message->size;
        *call = (ProxyCall){ session_ref(session), rpc_message_ref(message), procedure_of(message) };
        return call;
}

void calls_await_all(ProxySession *session) {
        HOLD_LOCK(&session->lock);

        while (session->n_calls > 0)
                g_cond_wait(&session->changed, &session->lock);
}

static void call_free(ProxyCall *call) {
        _cleanup_session_ ProxySession *session = call->session;

        g_mutex_lock(&session->lock);
        session->n_calls--;
        session->call_bytes -= call->message->size;
        g_cond_broadcast(&session->changed);
        g_mutex_unlock(&session->lock);

        rpc_message_unref(call->doubtful_reply);
        rpc_message_unref(call->message);
        free(call->host);
        free(call);
}

/* --- Answers --- */

static bool may_open_stream(const ProxyCall *call) {
        return call->procedure->flags & OPENS_STREAM || call->procedure->route == ROUTE_UNKNOWN;
}

void call_finish(ProxyCall *call, const RpcMessage *reply) {
        RpcHeader header = rpc_reply_header(call->message, reply->header.status);
        _cleanup_rpc_ RpcMessage *own = memcmp(&header, &reply->header, sizeof(header)) == 0
                                                ? rpc_message_ref(reply)
                                                : rpc_message_copy(header, reply);

        if (may_open_stream(call) && !rpc_succeeded(reply))
                session_remove_stream(call->session, header.serial);
        session_send(call->session, own);
        call_free(call);
}

void call_succeed(ProxyCall *call, const GByteArray *payload) {
        _cleanup_rpc_ RpcMessage *reply = rpc_message_new(rpc_reply_header(call->message, RPC_OK), payload);

        call_finish(call, reply);
}

void call_succeed_with_int(ProxyCall *call, int32_t value) {
        g_autoptr(GByteArray) payload = g_byte_array_new();

        payload_add_int(payload, value);
        call_succeed(call, payload);
}

void call_fail(ProxyCall *call, int code, const char *format, ...) {
        va_list arguments;
        Error error;

        va_start(arguments, format);
        error_formatv(&error, format, arguments);
        va_end(arguments);
        text_repair_utf8(error.message);

        _cleanup_rpc_ RpcMessage *reply =
                rpc_error_new(rpc_reply_header(call->message, RPC_ERROR), code, error.message);
        call_finish(call, reply);
}

void call_fail_with(ProxyCall *call, const Error *error) {
        g_autofree char *text = g_strdelimit(g_strdup(error->message), "\n\r", ' ');

        if (!call->session->closed)
                log_info("%s of %s failed: %s", call->procedure->name, call->session->client, text);
        call_fail(call, VIR_ERR_OPERATION_FAILED, "%s", error->message);
}

void call_fail_malformed(ProxyCall *call) {
        call_fail(call, VIR_ERR_RPC, "larsd-proxy can't decode the arguments of %s.", call->procedure->name);
}

bool call_refuse_if_read_only(ProxyCall *call) {
        if (!(call->session->flags & VIR_CONNECT_RO))
                return false;
        call_fail(call, VIR_ERR_OPERATION_DENIED, "operation forbidden: the connection is read-only");
        return true;
}

/* --- Sending on --- */

typedef struct CallWork {
        ProxyCall *call;
        CallHandler handler;
} CallWork;

static void *work_on(void *userdata) {
        _cleanup_free_ CallWork *work = userdata;

        work->handler(work->call);
        return NULL;
}

void call_run_on_worker(ProxyCall *call, CallHandler handler) {
        CallWork *work = new0(CallWork, 1);

        *work = (CallWork){ call, handler };
        if (!run_on_thread("call", work_on, work)) {
                free(work);
                call_fail_with(call, &(Error){ NO_THREAD_MESSAGE });
        }
}

static void pass_reply(void *call, const RpcMessage *reply) {
        call_finish(call, reply);
}

static bool only_reads(const Procedure *procedure) {
        return procedure->route == ROUTE_VM_READ || procedure->route == ROUTE_ANY_HOST ||
               procedure->route == ROUTE_OBJECT_READ || procedure->route == ROUTE_VOLUME_READ;
}

void call_forward_on(ProxyCall *call, HostLink *link, ReplyHandler on_reply) {
        Error error;

        if (may_open_stream(call) &&
            session_add_stream(
                    call->session, call->message, link, call->procedure->flags & OPENS_STREAM, &error) < 0) {
                call_fail_with(call, &error);
                return;
        }
        set_string(&call->host, link_host(link));
        call->n_sent++;
        link_call(link, call->message, only_reads(call->procedure), on_reply ? on_reply : pass_reply, call);
}

void call_forward(ProxyCall *call, const char *host, ReplyHandler on_reply) {
        _cleanup_link_ HostLink *link = NULL;
        Error error;

        if (host_link(call->session, host, &link, &error) < 0)
                call_fail_with(call, &error);
        else
                call_forward_on(call, link, on_reply);
}
