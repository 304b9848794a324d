/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

/* What the handler of a bus method is given, and the usual ways for it to end. By the time it runs, the
 * caller is authorized and the arguments have the types that its row in table.c gives. */

#include "dbus/operator/access/polkit.h"
#include "dbus/operator/methods/deferred.h"
#include "dbus/operator/methods/router.h"
#include "dbus/records/marshal.h"

struct BusCall {
        const BusMethod *method;
        sd_bus_message *message;
        sd_bus_error *error;

        const BusBackend *backend;
        QueryRouter *router;
        DeferredReplies *deferred;
        const BusCallers *callers;
        PolkitClient *polkit;
};

/* These three give the agent a request. Each returns 0 or more, or -errno with the refusal in call->error.
 */

/* Sends an empty reply at once. */
int bus_call_submit(BusCall *call, Event event);
/* Replies at once with the path of the job that the request started. */
int bus_call_submit_job(BusCall *call, Event event);
/* Replies once the change is on disk: with the path of the job if the method has a result, or else empty. */
int bus_call_submit_durably(BusCall *call, Event event);

/* Gives the agent a request without arguments, for a query. Returns a new reply: empty, or the refusal. */
HostReply *bus_query_submit(const BusBackend *backend, Request request);
