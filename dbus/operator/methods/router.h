/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

/* Takes a query (dbus/records/query.h) through this host. It comes from a local caller or from a peer, and
 * is answered by its handler, by the store, or by the next peer on its route. */

#include "dbus/operator/access/callers.h"
#include "dbus/operator/methods/method.h"
#include "dbus/operator/view/objects.h"

typedef struct QueryRouter QueryRouter;

/* Returns a router that starts to serve peers' queries from the table of methods. All that it is given must
 * outlive it. A query that carries a call becomes a message for `serve`, once it is known to be allowed and
 * to have the method's signature. */
QueryRouter *query_router_new(sd_event *event,
                              const BusMethod *methods,
                              const BusBackend *backend,
                              BusObjects *objects,
                              BusCallers *callers,
                              sd_bus_message_handler_t serve,
                              void *userdata);
/* Drops all queries without answering them. */
void query_router_free(QueryRouter *router);

/* Answers a local call with the reply to the query, now or later, in the form of the results of `called`.
 * It copies the query. */
void query_router_submit(QueryRouter *router,
                         const HostQuery *query,
                         sd_bus_message *call,
                         const BusMethod *called);
/* If the peer is now down, fails the queries that wait for it. */
void query_router_peer_changed(QueryRouter *router, const char *peer);
/* Drops the queries of local callers without answering them. Those of peers go on. */
void query_router_cancel_local(QueryRouter *router);
