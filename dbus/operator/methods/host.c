/* SPDX-License-Identifier: LGPL-2.1-or-later */

/* The bus methods that pause, resume or reload this host, and those that send a query to another. */

#include "dbus/operator/methods/host.h"

#include "base/alloc.h"
#include "dbus/operator/methods/table.h"
#include "dbus/records/tuple.h"

HostReply *query_pause(const BusBackend *backend, _unused_ const char *subject) {
        return bus_query_submit(backend, REQUEST_PAUSE);
}

HostReply *query_resume(const BusBackend *backend, _unused_ const char *subject) {
        return bus_query_submit(backend, REQUEST_RESUME);
}

int method_reload(BusCall *call) {
        const BusBackend *backend = call->backend;
        Error why = { 0 };

        if (backend->callbacks.reload(backend->userdata, &why) < 0)
                return bus_error_set_text(call->error, BUS_ERROR_REFUSED, why.message);
        return sd_bus_reply_method_return(call->message, NULL);
}

int method_ask_host(BusCall *call) {
        _cleanup_record_ HostQuery *query = NULL;
        const char *route, *method;

        if (sd_bus_message_read(call->message, "ss", &route, &method) < 0 ||
            unmarshal_record(call->message, &host_query_schema, &query) < 0)
                return sd_bus_error_set(
                        call->error,
                        SD_BUS_ERROR_INVALID_ARGS,
                        "The arguments are Subject (s), Cursor (t), Limit (u) and SinceUSec (t).");

        /* Anyone may call this, so the caller must not be able to claim an authorization. */
        query->authorized = false;
        set_string(&query->arguments, NULL);
        set_string(&query->route, route);
        set_string(&query->method, method);
        query_router_submit(call->router, query, call->message, call->method);
        return 0;
}

static bool call_host_changes(sd_bus_message *message) {
        const char *route, *name = NULL;

        (void) sd_bus_message_read(message, "ss", &route, &name);
        (void) sd_bus_message_rewind(message, true);

        /* The other host may be of a later release, with methods that this one doesn't know. */
        const BusMethod *method = bus_method_find(bus_methods, strempty(name));
        return !method || method->action;
}

const char *action_of_call_host(const BusMethod *method, sd_bus_message *message) {
        return call_host_changes(message) ? method->action : NULL;
}

int method_call_host(BusCall *call) {
        _cleanup_record_ HostQuery *query = record_new(&host_query_schema);
        g_autoptr(GVariant) arguments = NULL;
        const char *route, *method;

        query->authorized = call_host_changes(call->message);
        if (sd_bus_message_read(call->message, "ss", &route, &method) < 0 ||
            tuple_read_boxed(call->message, &arguments) < 0)
                return sd_bus_error_set(call->error,
                                        SD_BUS_ERROR_INVALID_ARGS,
                                        "An argument has a type that no method takes.");

        query->route = xstrdup(route);
        query->method = xstrdup(method);
        query->arguments = tuple_to_text(arguments);
        query_router_submit(call->router, query, call->message, call->method);
        return 0;
}

/* Sends a query that changes the host at the end of the route. The caller has been authorized here. */
static int send_authorized_query(BusCall *call, const char *method) {
        _cleanup_record_ HostQuery *query = record_new(&host_query_schema);
        const char *route;

        int r = sd_bus_message_read(call->message, "s", &route);
        if (r < 0)
                return r;

        *query = (HostQuery){ .route = xstrdup(route), .method = xstrdup(method), .authorized = true };
        query_router_submit(call->router, query, call->message, call->method);
        return 0;
}

int method_pause_host(BusCall *call) {
        return send_authorized_query(call, "Pause");
}

int method_resume_host(BusCall *call) {
        return send_authorized_query(call, "Resume");
}
