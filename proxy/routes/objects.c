/* SPDX-License-Identifier: LGPL-2.1-or-later */

/* Each host has its own networks and pools, often under the same names. A client sees those of one host at a
 * time, and can look up those that only others have. */

#include "proxy/routes/objects.h"

#include "base/alloc.h"
#include "base/record.h"
#include "proxy/routes/connection.h"
#include "proxy/rpc/payload.h"
#include "proxy/session/origins.h"

static UuidText read_object(PayloadReader *reader, const Procedure *procedure) {
        bool is_secret = procedure->flags & IS_SECRET;

        if (!is_secret)
                payload_skip_string(reader);

        UuidText uuid = payload_read_uuid(reader);
        if (is_secret) {
                (void) payload_read_int(reader);
                payload_skip_string(reader);
        }
        return uuid;
}

static void note_objects(const ProxyCall *call, const RpcMessage *reply, const char *host, OriginKind kind) {
        PayloadReader reader = payload_reader(reply);
        unsigned flags = call->procedure->flags;

        if (!rpc_succeeded(reply) || !(flags & (GIVES_OBJECT | GIVES_OBJECTS)))
                return;
        for (uint32_t n = flags & GIVES_OBJECTS ? payload_read_count(&reader) : 1; n > 0; n--) {
                UuidText uuid = read_object(&reader, call->procedure);

                if (!reader.failed)
                        origin_note(call->session, uuid.text, host, kind);
        }
}

static bool makes_network(const RpcMessage *call) {
        return rpc_is(call, PROC_NETWORK_DEFINE_XML) || rpc_is(call, PROC_NETWORK_DEFINE_XML_FLAGS) ||
               rpc_is(call, PROC_NETWORK_CREATE_XML) || rpc_is(call, PROC_NETWORK_CREATE_XML_FLAGS);
}

void finish_with_objects(void *userdata, const RpcMessage *reply) {
        ProxyCall *call = userdata;

        note_objects(call, reply, call->host, OBJECT_FOUND);
        /* The VM that is to use this network needs its volumes on the same host. */
        if (makes_network(call->message) && rpc_succeeded(reply))
                session_set(call->session, &call->session->volume_host, call->host);
        call_finish(call, reply);
}

void route_current_host(ProxyCall *call) {
        _cleanup_free_ char *host = NULL;
        Error error;

        if (current_host(call->session, &host, &error) < 0)
                call_fail_with(call, &error);
        else
                call_forward(call, host, finish_with_objects);
}

int host_of_object(ProxySession *session, const char *key, char **ret, Error *error) {
        *ret = origin_of(session, key, NULL);
        return *ret ? 0 : current_host(session, ret, error);
}

int search_hosts(Fanout *fanout,
                 const RpcMessage *lookup,
                 const char *first,
                 bool wants_all,
                 AnswerScreen screen,
                 const HostAnswer **ret,
                 Error *error) {
        _cleanup_rpc_ RpcMessage *call = rpc_call_repeat(lookup);

        fanout_ask(fanout, first, call);
        const HostAnswer *best = fanout_wait(fanout)->pdata[0];
        if (screen)
                screen(fanout_wait(fanout));
        if (!rpc_succeeded(best->reply)) {
                int r = fanout_ask_all(fanout, call, first, error);
                if (r < 0)
                        return r;
                if (screen)
                        screen(fanout_wait(fanout));
        }

        LIST_FOREACH(const HostAnswer, answer, fanout_wait(fanout)) {
                if (rpc_succeeded(answer->reply)) {
                        best = answer;
                        break;
                }
                if (answer->reply->unanswered == wants_all && best->reply->unanswered != wants_all)
                        best = answer;
        }
        *ret = best;
        return 0;
}

void route_object_lookup(ProxyCall *call) {
        _cleanup_fanout_ Fanout *fanout = fanout_new(call->session);
        PayloadReader reader = payload_reader(call->message);
        bool by_uuid = call->procedure->flags & BY_ID;
        UuidText uuid = payload_read_uuid(&reader);
        _cleanup_free_ char *first = by_uuid ? origin_of(call->session, uuid.text, NULL) : NULL;
        const HostAnswer *answer;
        Error error;

        /* If the client has seen it on a host, no silent host can have it instead. */
        if (first) {
                call_forward(call, first, finish_with_objects);
                return;
        }
        if (current_host(call->session, &first, &error) < 0 ||
            search_hosts(fanout, call->message, first, by_uuid, NULL, &answer, &error) < 0) {
                call_fail_with(call, &error);
                return;
        }

        bool borrowed = !by_uuid && !streq(answer->host, first);
        note_objects(call, answer->reply, answer->host, borrowed ? OBJECT_BORROWED : OBJECT_FOUND);
        call_finish(call, answer->reply);
}

void route_object(ProxyCall *call) {
        PayloadReader reader = payload_reader(call->message);
        UuidText uuid = read_object(&reader, call->procedure);
        OriginKind kind;
        _cleanup_free_ char *host = origin_of(call->session, uuid.text, &kind);
        Error error;

        if (reader.failed)
                call_fail_malformed(call);
        else if (!host)
                route_current_host(call);
        else if (kind == OBJECT_BORROWED && call->procedure->route == ROUTE_OBJECT_CHANGE) {
                error_format(
                        &error,
                        "That was found on %s, and other hosts may have one of the same name. To change "
                        "it, give its UUID, %s, or connect to %s itself.",
                        host,
                        uuid.text,
                        host);
                call_fail_with(call, &error);
        } else
                call_forward(call, host, NULL);
}
