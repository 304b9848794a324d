/* SPDX-License-Identifier: LGPL-2.1-or-later */

/* Takes an operator's query to the host that it is for, through peers if need be. It times queries out,
 * and bounds how many may wait. */

#include "dbus/operator/methods/router.h"

#include <errno.h>

#include "base/alloc.h"
#include "dbus/loop/budget.h"
#include "dbus/operator/access/audit.h"
#include "dbus/operator/methods/history.h"
#include "dbus/operator/methods/loopback.h"
#include "dbus/peer/aliases.h"
#include "dbus/records/marshal.h"
#include "dbus/records/tuple.h"
#include "policy/fleet/absences.h"

/* The most queries of one asker, a user or a peer, that wait for the store or for any one peer. It is low
 * because the store also writes the journal of moves, and a peer's link also carries their commits. */
#define WAITING_MAX 4
/* The same for questions whose answers are short and come from memory: for one route, and for all that begin
 * with one peer. So a silent host doesn't hold up the questions to the hosts on the way to it. larsd-proxy
 * makes up to 64 lookups at once. */
#define BRIEF_ROUTE_MAX 64
#define BRIEF_PEER_MAX 256
/* All users but root together may have this many times as much, and so may all peers. */
#define SHARES_MAX 4

#define PEER_TIMEOUT_USEC (10 * USEC_PER_SEC)
/* A call may wait for the disk or for libvirt. This is less than the 25 s for which a bus client waits. */
#define CALL_TIMEOUT_USEC (20 * USEC_PER_SEC)

/* Twice what a fleet of 10,000 hosts needs. */
#define ROUTE_HOSTS_MAX 320

struct QueryRouter {
        sd_event *event;
        const BusMethod *methods;
        const BusBackend *backend;
        BusObjects *objects;
        BusCallers *callers;
        sd_bus_message_handler_t serve;
        void *userdata;

        Loopback *loopback;
        AuditLog *audit;
        GPtrArray *pending; /* PendingQuery */
        uint64_t last_id;   /* of the queries that it has sent to peers */
};

/* Who gets the reply: a local caller, or a peer. */
typedef struct QueryOrigin {
        sd_bus_message *call;
        const BusMethod *called;
        uint32_t uid; /* UID_UNKNOWN for a peer */
        char *peer;
} QueryOrigin;

typedef struct PendingQuery {
        QueryRouter *router;
        HostQuery *query;
        QueryOrigin origin;

        HistoryReply *history; /* while it waits for the store */

        /* While it waits for a method's handler. */
        sd_bus_slot *slot;
        uint64_t cookie;

        /* While it waits for a peer. */
        char *next_peer;
        uint64_t next_id;
        sd_event_source *timeout;
} PendingQuery;

static void pending_query_free(PendingQuery *pending) {
        if (pending->history)
                history_reply_cancel(pending->history);
        g_ptr_array_remove_fast(pending->router->pending, pending);
        sd_event_source_disable_unref(pending->timeout);
        sd_bus_slot_unref(pending->slot);
        sd_bus_message_unref(pending->origin.call);
        record_unref(pending->query);
        free(pending->origin.peer);
        free(pending->next_peer);
        free(pending);
}

/* The signature is that of a record, a list, a list with the next page's cursor, a call's results, or
 * nothing. */
static int marshal_results(sd_bus_message *message, const char *signature, const HostReply *reply) {
        const GPtrArray *records = host_reply_records(reply);

        if (isempty(signature))
                return 0;
        if (streq(signature, "av")) {
                g_autoptr(GVariant) results = NULL;

                int r = tuple_from_text(reply->results ? reply->results : "()", &results);
                return r < 0 ? r : tuple_append_boxed(message, results);
        }
        if (streq(signature, "a{sv}"))
                return marshal_record(message, records->pdata[0]);

        int r = marshal_list(message, records);
        if (r >= 0 && streq(signature, "aa{sv}t"))
                r = sd_bus_message_append_basic(message, 't', &reply->next_cursor);
        return r;
}

static int answer_caller(const QueryOrigin *origin, const HostReply *reply) {
        _cleanup_message_ sd_bus_message *message = NULL;

        if (reply->error) {
                _cleanup_(sd_bus_error_free) sd_bus_error error = SD_BUS_ERROR_NULL;

                /* A peer may have chosen the name, and the bus drops whoever sends an invalid one. */
                bool valid = sd_bus_interface_name_is_valid(reply->error) > 0;
                (void) bus_error_set_text(
                        &error, valid ? reply->error : SD_BUS_ERROR_FAILED, reply->message);
                return sd_bus_reply_method_error(origin->call, &error);
        }

        _cleanup_free_ char *signature = bus_arguments_signature(origin->called->results);
        int r = sd_bus_message_new_method_return(origin->call, &message);
        if (r >= 0)
                r = marshal_results(message, signature, reply);
        return r < 0 ? r : sd_bus_send(NULL, message, NULL);
}

static int answer_peer(const PendingQuery *pending, const HostReply *reply) {
        _cleanup_record_ HostReply *addressed = record_copy(reply);

        addressed->id = pending->query->id;
        return peer_link_send(pending->router->backend->link, pending->origin.peer, addressed);
}

static int answer(const PendingQuery *pending, const HostReply *reply) {
        return pending->origin.call ? answer_caller(&pending->origin, reply) : answer_peer(pending, reply);
}

static void dispatch(PendingQuery *pending);

/* Sends the reply, which it takes over, and frees the query. A page that is too big for the link is read
 * again at half the size. */
static void finish(PendingQuery *pending, HostReply *reply) {
        int r = answer(pending, reply);

        record_unref(reply);
        if (r == -EMSGSIZE && pending->query->limit > 1 && !pending->next_peer &&
            !pending->query->arguments) {
                pending->query->limit /= 2;
                dispatch(pending);
                return;
        }
        if (r < 0) {
                _cleanup_record_ HostReply *failure = host_reply_error(SD_BUS_ERROR_FAILED,
                                                                       "%s can't answer: %s.",
                                                                       pending->router->backend->agent->name,
                                                                       strerror(-r));

                (void) answer(pending, failure);
        }
        pending_query_free(pending);
}

static HostReply *reply_busy(const BusBackend *backend) {
        return host_reply_error(SD_BUS_ERROR_LIMITS_EXCEEDED,
                                "%s has too many questions to answer; try again.",
                                backend->agent->name);
}

static bool is_brief(const HostQuery *query) {
        return (streq(query->method, "LocateVM") || streq(query->method, "ListLeftovers")) &&
               !query->arguments;
}

/* Root, the other users and the peers are counted apart, so that none of the three can crowd another out. */
static bool are_counted_together(const QueryOrigin *a, const QueryOrigin *b) {
        return (a->uid == 0) == (b->uid == 0) && !a->peer == !b->peer;
}

/* Whether the query may join those that wait for the peer, or for this host if `peer` is NULL. */
static bool may_wait(const PendingQuery *pending, const char *peer) {
        bool brief = is_brief(pending->query);
        size_t share = brief ? BRIEF_PEER_MAX : WAITING_MAX, all = 0, own = 0, on_route = 0;

        LIST_FOREACH(const PendingQuery, other, pending->router->pending) {
                if (other == pending || !are_counted_together(&other->origin, &pending->origin) ||
                    !streq(other->next_peer, peer) || is_brief(other->query) != brief)
                        continue;

                all++;
                if (other->origin.uid == pending->origin.uid &&
                    streq(other->origin.peer, pending->origin.peer)) {
                        own++;
                        on_route += streq(other->query->route, pending->query->route);
                }
        }
        return all < SHARES_MAX * share && own < share && on_route < BRIEF_ROUTE_MAX;
}

/* Charges the peer, or else the local user, for the work since `began_usec`. */
static void charge(const QueryRouter *router, const char *peer, uint32_t uid, usec_t began_usec) {
        Budget *peer_budget = peer ? peer_link_budget(router->backend->link, peer) : NULL;

        if (peer_budget)
                budget_charge(peer_budget, began_usec);
        else if (!peer)
                bus_callers_charge(router->callers, uid, began_usec);
}

static void on_page(void *userdata, const GPtrArray *records, uint64_t next_cursor, const char *failure) {
        PendingQuery *pending = userdata;
        const QueryRouter *router = pending->router;
        _cleanup_free_ char *peer = xstrdup(pending->origin.peer);
        uint32_t uid = pending->origin.uid;
        usec_t began_usec = budget_clock();

        pending->history = NULL;
        finish(pending,
               failure ? host_reply_error(SD_BUS_ERROR_FAILED, "%s", failure)
                       : history_page_reply(router->backend, records, next_cursor, pending->query->subject));
        charge(router, peer, uid, began_usec);
}

static void ask_store(PendingQuery *pending, const BusMethod *method) {
        const BusBackend *backend = pending->router->backend;
        HostQuery *query = pending->query;

        if (query->limit == 0 || query->limit > method->history.page_max)
                query->limit = method->history.page_max;

        HistoryQuery page = {
                .kind = method->history.kind,
                .peer = backend_peer_name(backend, strempty(query->subject)),
                .cursor = query->cursor,
                .limit = query->limit,
                .since_usec = query->since_usec,
        };
        pending->history = history_reply_new(on_page, pending);
        backend->callbacks.history(backend->userdata, &page, pending->history);
}

/* For a change that was sent, and of which nothing more is known. */
#define OUTCOME_UNKNOWN_TEXT " The request may or may not have been carried out; look before you repeat it."

/* A call whose asker has gone before it arrives here is dropped. */
static int on_loopback_call(sd_bus_message *message, void *userdata, sd_bus_error *error) {
        QueryRouter *router = userdata;
        uint64_t cookie = 0;

        (void) sd_bus_message_get_cookie(message, &cookie);
        LIST_FOREACH(const PendingQuery, pending, router->pending)
                if (pending->slot && pending->cookie == cookie) {
                        usec_t began_usec = budget_clock();

                        int r = router->serve(message, router->userdata, error);
                        charge(router, pending->origin.peer, pending->origin.uid, began_usec);
                        return r;
                }
        return 1;
}

static int on_loopback_reply(sd_bus_message *message, void *userdata, _unused_ sd_bus_error *error) {
        const sd_bus_error *failure = sd_bus_message_get_error(message);
        PendingQuery *pending = userdata;
        const char *name = pending->router->backend->agent->name;
        g_autoptr(GVariant) results = NULL;
        HostReply *reply;

        if (sd_bus_error_has_name(failure, SD_BUS_ERROR_NO_REPLY))
                reply = host_reply_error(
                        BUS_ERROR_SILENT, "%s didn't finish in time." OUTCOME_UNKNOWN_TEXT, name);
        else if (failure)
                reply = host_reply_error(failure->name, "%s", strempty(failure->message));
        else if (tuple_read(message, &results) < 0)
                reply = host_reply_error(SD_BUS_ERROR_FAILED, "%s can't pass its answer on.", name);
        else {
                reply = host_reply_new(NULL, 0);
                reply->results = tuple_to_text(results);
        }
        finish(pending, reply);
        return 0;
}

/* Passes a call to the method's handler. Returns a refusal, or NULL if the call is on its way. */
static HostReply *ask_handler(PendingQuery *pending, const BusMethod *method) {
        const BusBackend *backend = pending->router->backend;
        _cleanup_free_ char *signature = bus_arguments_signature(method->arguments);
        _cleanup_free_ char *type = xasprintf("(%s)", signature);
        g_autoptr(GVariant) arguments = NULL;

        if (!pending->query->arguments)
                return host_reply_error(SD_BUS_ERROR_NOT_SUPPORTED,
                                        "%s reached %s without its arguments. It needs CallHost, and a "
                                        "release that has that on every host on the way.",
                                        method->name,
                                        backend->agent->name);
        if (tuple_from_text(pending->query->arguments, &arguments) < 0 ||
            !streq(g_variant_get_type_string(arguments), type))
                return host_reply_error(SD_BUS_ERROR_INVALID_ARGS,
                                        "The arguments of %s have the types %s.",
                                        method->name,
                                        type);
        if (!may_wait(pending, NULL))
                return reply_busy(backend);

        int r = loopback_call(pending->router->loopback,
                              method->name,
                              arguments,
                              CALL_TIMEOUT_USEC,
                              on_loopback_reply,
                              pending,
                              &pending->slot,
                              &pending->cookie);
        if (r < 0)
                return host_reply_error(SD_BUS_ERROR_FAILED,
                                        "%s can't call %s: %s.",
                                        backend->agent->name,
                                        method->name,
                                        strerror(-r));
        return NULL;
}

static usec_t peer_timeout_usec(const HostQuery *query) {
        return query->arguments ? CALL_TIMEOUT_USEC : PEER_TIMEOUT_USEC;
}

static HostReply *reply_down(const BusBackend *backend, const PeerStatus *status) {
        _cleanup_free_ char *why = absence_explain(backend->agent, status->name, status->error);

        return host_reply_error(BUS_ERROR_UNREACHABLE,
                                "%s is down. %s",
                                alias_shown_name(backend->link, status->name),
                                strempty(why));
}

static int on_timeout(_unused_ sd_event_source *source, _unused_ uint64_t usec, void *userdata) {
        PendingQuery *pending = userdata;
        const PeerStatus *status = peer_link_peer(pending->router->backend->link, pending->next_peer);
        const HostQuery *query = pending->query;
        bool down = status && !status->up, changes = query->arguments && query->authorized;

        if (down && changes)
                finish(pending,
                       host_reply_error(BUS_ERROR_SILENT,
                                        "The link to %s broke before it answered." OUTCOME_UNKNOWN_TEXT,
                                        alias_shown_name(pending->router->backend->link, status->name)));
        else if (down)
                finish(pending, reply_down(pending->router->backend, status));
        else
                finish(pending,
                       host_reply_error(BUS_ERROR_SILENT,
                                        "%s was silent for %s.%s",
                                        query->route,
                                        FORMAT_DURATION(peer_timeout_usec(query)),
                                        changes ? OUTCOME_UNKNOWN_TEXT : ""));
        return 0;
}

/* Forwards the query along its route. Returns a refusal, or NULL if the query is on its way. */
static HostReply *ask_peer(PendingQuery *pending) {
        QueryRouter *router = pending->router;
        const BusBackend *backend = router->backend;
        g_auto(GStrv) hosts = g_strsplit(pending->query->route, ROUTE_SEPARATOR, ROUTE_HOSTS_MAX + 1);
        const PeerStatus *status = peer_link_peer(backend->link, backend_peer_name(backend, hosts[0]));

        if (g_strv_length(hosts) > ROUTE_HOSTS_MAX)
                return host_reply_error(
                        SD_BUS_ERROR_INVALID_ARGS, "A route has at most %d hosts.", ROUTE_HOSTS_MAX);
        if (!status)
                return host_reply_error(BUS_ERROR_UNREACHABLE,
                                        "\"%s\" is not a peer of %s.",
                                        hosts[0],
                                        backend->agent->name);
        if (!status->up)
                return reply_down(router->backend, status);
        if (!may_wait(pending, status->name) ||
            peer_link_is_busy(backend->link, status->name, is_brief(pending->query)))
                return reply_busy(backend);

        _cleanup_record_ HostQuery *onward = record_copy(pending->query);
        onward->id = ++router->last_id;
        free(onward->route);
        onward->route = g_strjoinv(ROUTE_SEPARATOR, hosts + 1);
        int r = peer_link_send(backend->link, status->name, onward);
        if (r < 0)
                return host_reply_error(
                        BUS_ERROR_UNREACHABLE, "Can't ask %s: %s.", status->name, strerror(-r));

        if (pending->origin.call && onward->authorized)
                audit_log_sent(router->audit, pending->query);
        pending->next_peer = xstrdup(status->name);
        pending->next_id = onward->id;
        pending->timeout = oneshot_new(router->event, on_timeout, pending);
        oneshot_arm(pending->timeout, peer_timeout_usec(onward));
        return NULL;
}

/* Returns the row that answers the query, or NULL if there is none or the query may not use it. */
static const BusMethod *find_method(const QueryRouter *router, const HostQuery *query) {
        const BusMethod *method = bus_method_find(router->methods, query->method);

        if (!method || method->scope == SCOPE_LOCAL || (method->scope == SCOPE_PEERS && query->arguments) ||
            (method->action && !query->authorized))
                return NULL;
        return method;
}

/* Returns the reply, or NULL if that is yet to come from a peer, the store or a handler. */
static HostReply *ask(PendingQuery *pending) {
        const QueryRouter *router = pending->router;
        const BusBackend *backend = router->backend;
        const HostQuery *query = pending->query;

        if (pending->origin.peer && peer_link_is_busy(backend->link, pending->origin.peer, is_brief(query)))
                return reply_busy(backend);
        if (!isempty(query->route) && g_ascii_strcasecmp(query->route, backend->agent->name) != 0)
                return ask_peer(pending);

        const BusMethod *method = find_method(router, query);
        if (!method)
                return host_reply_error(SD_BUS_ERROR_UNKNOWN_METHOD,
                                        "larsd " PACKAGE_VERSION " on %s answers no question \"%s\".",
                                        backend->agent->name,
                                        strempty(query->method));
        if (method->action && pending->origin.peer) {
                bool refused = !backend->agent->settings->remote_changes;

                audit_log_received(router->audit, query, pending->origin.peer, refused);
                if (refused)
                        return host_reply_error(BUS_ERROR_REFUSED,
                                                "%s takes no changes from other hosts (RemoteChanges=no). "
                                                "Run this command there.",
                                                backend->agent->name);
        }
        if (method->call || query->arguments)
                return ask_handler(pending, method);
        if (method->action)
                bus_objects_changed(router->objects, NULL);
        if (method->query)
                return method->query(backend, query->subject);
        if (!may_wait(pending, NULL))
                return reply_busy(backend);

        ask_store(pending, method);
        return NULL;
}

static void dispatch(PendingQuery *pending) {
        HostReply *reply = ask(pending);

        if (reply)
                finish(pending, reply);
}

/* The limit is far above any name or route, and small enough that forwarding a query costs nothing. */
static bool is_oversized(const HostQuery *query) {
        return strlen(strempty(query->route)) + strlen(strempty(query->method)) +
                       strlen(strempty(query->subject)) + strlen(strempty(query->caller)) +
                       strlen(strempty(query->arguments)) >
               64 * KIB;
}

/* Takes over what the origin holds. */
static void start(QueryRouter *router, const HostQuery *query, QueryOrigin origin) {
        PendingQuery *pending = new0(PendingQuery, 1);

        *pending = (PendingQuery){ router, record_copy(query), origin };
        g_ptr_array_add(router->pending, pending);
        if (is_oversized(query))
                finish(pending,
                       host_reply_error(SD_BUS_ERROR_INVALID_ARGS, "The question is over 64K long."));
        else
                dispatch(pending);
}

void query_router_submit(QueryRouter *router,
                         const HostQuery *query,
                         sd_bus_message *call,
                         const BusMethod *called) {
        _cleanup_record_ HostQuery *signed_query = record_copy(query);
        uint32_t uid = bus_callers_uid(router->callers, call);

        free(signed_query->caller);
        signed_query->caller = query->authorized && !isempty(query->route)
                                       ? audit_describe_caller(uid, router->backend->agent->name)
                                       : NULL;
        start(router, signed_query, (QueryOrigin){ sd_bus_message_ref(call), called, uid });
}

/* The record is a query or a reply. */
static void on_peer_record(void *userdata, const char *peer, const void *record) {
        QueryRouter *router = userdata;

        if (record_schema(record) == &host_query_schema) {
                start(router, record, (QueryOrigin){ .uid = UID_UNKNOWN, .peer = xstrdup(peer) });
                return;
        }

        LIST_FOREACH(PendingQuery, pending, router->pending)
                if (streq(pending->next_peer, peer) &&
                    pending->next_id == ((const HostReply *) record)->id) {
                        finish(pending, record_ref(record));
                        return;
                }
}

void query_router_peer_changed(QueryRouter *router, const char *peer) {
        const PeerStatus *status = peer_link_peer(router->backend->link, peer);

        LIST_FOREACH(const PendingQuery, pending, router->pending)
                if (status && !status->up && streq(pending->next_peer, status->name))
                        oneshot_arm(pending->timeout, 0);
}

void query_router_cancel_local(QueryRouter *router) {
        for (size_t i = router->pending->len; i > 0; i--) {
                PendingQuery *pending = router->pending->pdata[i - 1];

                if (pending->origin.call)
                        pending_query_free(pending);
        }
}

QueryRouter *query_router_new(sd_event *event,
                              const BusMethod *methods,
                              const BusBackend *backend,
                              BusObjects *objects,
                              BusCallers *callers,
                              sd_bus_message_handler_t serve,
                              void *userdata) {
        QueryRouter *router = new0(QueryRouter, 1);

        *router = (QueryRouter){ event, methods, backend, objects, callers, serve, userdata };
        router->loopback = loopback_new(event, on_loopback_call, router);
        router->audit = audit_log_new();
        router->pending = g_ptr_array_new();
        /* Ids start at random, so that a late reply to an earlier run of larsd matches no query of this one.
         */
        router->last_id = peer_link_hello(backend->link)->instance;
        peer_link_set_query_handler(backend->link, on_peer_record, router);
        return router;
}

void query_router_free(QueryRouter *router) {
        peer_link_set_query_handler(router->backend->link, NULL, NULL);
        while (router->pending->len > 0)
                pending_query_free(router->pending->pdata[0]);
        g_ptr_array_unref(router->pending);
        loopback_free(router->loopback);
        audit_log_free(router->audit);
        free(router);
}
