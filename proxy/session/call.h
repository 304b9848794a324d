/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

/* A client's call, from when it is read until it is answered. Each function here takes the call over: it
 * answers it, or sees to it that something else will. */

#include "proxy/rpc/procedures.h"
#include "proxy/session/session.h"

typedef struct ProxyCall {
        ProxySession *session;
        RpcMessage *message;
        const Procedure *procedure;

        char *host;                 /* that it was last sent to */
        RpcMessage *doubtful_reply; /* from there, if it is being checked before the client gets it */
        unsigned n_sent;
} ProxyCall;

typedef void (*CallHandler)(ProxyCall *call);

/* Waits until the client's limits allow another call. */
ProxyCall *call_new(ProxySession *session, const RpcMessage *message);
/* Waits until all of the client's calls have been answered. */
void calls_await_all(ProxySession *session);

/* Runs a handler that may block on another thread. */
void call_run_on_worker(ProxyCall *call, CallHandler handler);

/* Sends the call to a host as it is. `on_reply` gets the call as its userdata, and must take it over. With
 * NULL, the client gets the reply as it is. */
void call_forward(ProxyCall *call, const char *host, ReplyHandler on_reply);
/* The same over a link that is at hand. */
void call_forward_on(ProxyCall *call, HostLink *link, ReplyHandler on_reply);

/* Answers with that reply's status and payload. It may be the reply to another call. */
void call_finish(ProxyCall *call, const RpcMessage *reply);
/* `payload` may be NULL. */
void call_succeed(ProxyCall *call, const GByteArray *payload);
void call_succeed_with_int(ProxyCall *call, int32_t value);
/* `code` is one of libvirt's VIR_ERR_ codes. */
void call_fail(ProxyCall *call, int code, const char *format, ...) _printf_(3, 4);
/* Fails with VIR_ERR_OPERATION_FAILED, and logs it, since tools such as virsh hide some errors. */
void call_fail_with(ProxyCall *call, const Error *error);
/* For arguments that can't be decoded. */
void call_fail_malformed(ProxyCall *call);

/* Returns whether the client has opened the connection read-only, and if so fails the call. libvirtd checks
 * this too, but the agent would not. */
bool call_refuse_if_read_only(ProxyCall *call);
