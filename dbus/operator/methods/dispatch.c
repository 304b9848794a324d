/* SPDX-License-Identifier: LGPL-2.1-or-later */

/* Builds sd-bus's vtable from the table of methods, and runs each call as its row says. */

#include "dbus/operator/methods/dispatch.h"

#include "base/alloc.h"
#include "dbus/operator/access/polkit.h"
#include "dbus/operator/methods/call.h"
#include "dbus/operator/methods/table.h"

struct MethodDispatcher {
        const BusBackend *backend;
        BusObjects *objects;
        BusCallers *callers;
        PolkitClient *polkit;
        QueryRouter *router;
        DeferredReplies *deferred;

        GArray *vtable;        /* sd_bus_vtable */
        GStringChunk *strings; /* that the vtable points to */
};

/* sd-bus passes on only the calls that are in the vtable, so there is a row. */
static const BusMethod *method_of(sd_bus_message *message) {
        return bus_method_find(bus_methods, sd_bus_message_get_member(message));
}

/* A method without a `call` is answered as a query, whoever asks. */
static int call_as_query(BusCall *call) {
        _cleanup_record_ HostQuery *query = record_new(&host_query_schema);
        const char *subject = NULL;
        int r = 0;

        if (sd_bus_message_get_signature(call->message, true)[0] == 's')
                r = sd_bus_message_read(call->message, "s", &subject);
        if (r >= 0 && !call->method->query)
                r = sd_bus_message_read(call->message, "tu", &query->cursor, &query->limit);
        if (r < 0)
                return r;

        query->method = xstrdup(call->method->name);
        query->subject = xstrdup(subject);
        query->authorized = true;
        query_router_submit(call->router, query, call->message, call->method);
        return 0;
}

static int on_authorized_call(sd_bus_message *message, void *userdata, sd_bus_error *error) {
        const MethodDispatcher *dispatcher = userdata;
        const BusMethod *method = method_of(message);
        BusCall call = { method,
                         message,
                         error,
                         dispatcher->backend,
                         dispatcher->router,
                         dispatcher->deferred,
                         dispatcher->callers,
                         dispatcher->polkit };

        int r = method->call ? method->call(&call) : call_as_query(&call);
        if (r < 0)
                return r;

        if (method->action)
                bus_objects_changed(dispatcher->objects, NULL);
        return 1;
}

/* Root may call everything, even on a host without polkit. */
static int on_call(sd_bus_message *message, void *userdata, sd_bus_error *error) {
        const MethodDispatcher *dispatcher = userdata;
        const BusMethod *method = method_of(message);
        const char *action = method->choose_action ? method->choose_action(method, message) : method->action;

        if (!action || bus_callers_uid(dispatcher->callers, message) == 0)
                return on_authorized_call(message, userdata, error);

        polkit_client_check(dispatcher->polkit, message, action);
        return 1;
}

static const char *keep_signature(GStringChunk *strings, const char *arguments) {
        _cleanup_free_ char *signature = bus_arguments_signature(arguments);

        return g_string_chunk_insert(strings, signature);
}

/* sd-bus takes the names of the arguments and then of the results in one string, each ended by a NUL. */
static const char *keep_names(GStringChunk *strings, const char *arguments, const char *results) {
        const char *const lists[] = { arguments, results };
        g_autoptr(GString) names = g_string_new(NULL);

        for (size_t i = 0; i < ELEMENTSOF(lists); i++) {
                g_auto(GStrv) words = bus_arguments_split(lists[i]);

                for (char **word = words; *word; word += 2)
                        g_string_append_c(g_string_append(names, *word), '\0');
        }
        return g_string_chunk_insert_len(strings, names->str, (gssize) names->len);
}

static GArray *make_vtable(GStringChunk *strings) {
        static const sd_bus_vtable start = SD_BUS_VTABLE_START(0), end = SD_BUS_VTABLE_END;
        GArray *vtable = g_array_new(false, false, sizeof(sd_bus_vtable));

        g_array_append_val(vtable, start);
        for (const BusMethod *method = bus_methods; method->name; method++) {
                if (method->scope == SCOPE_PEERS)
                        continue;

                /* Without the flag sd-bus would look the caller up itself, and block while it did. */
                sd_bus_vtable row = SD_BUS_METHOD(method->name,
                                                  keep_signature(strings, method->arguments),
                                                  keep_signature(strings, method->results),
                                                  on_call,
                                                  SD_BUS_VTABLE_UNPRIVILEGED);
                row.x.method.names = keep_names(strings, method->arguments, method->results);
                g_array_append_val(vtable, row);
        }
        for (const BusSignal *signal = bus_signals; signal->name; signal++) {
                sd_bus_vtable row =
                        SD_BUS_SIGNAL(signal->name, keep_signature(strings, signal->arguments), 0);

                row.x.signal.names = keep_names(strings, signal->arguments, "");
                g_array_append_val(vtable, row);
        }
        return g_array_append_val(vtable, end);
}

static int on_find(_unused_ sd_bus *connection,
                   const char *path,
                   _unused_ const char *interface,
                   void *userdata,
                   void **ret,
                   _unused_ sd_bus_error *error) {
        *ret = userdata;
        return streq(path, BUS_PATH);
}

int method_dispatcher_attach(MethodDispatcher *dispatcher, sd_bus *connection) {
        const sd_bus_vtable *vtable = &g_array_index(dispatcher->vtable, sd_bus_vtable, 0);

        int r = bus_callers_attach(dispatcher->callers, connection);
        if (r < 0)
                return r;

        /* sd-bus allows only one kind of vtable at a path, and the objects' properties need the fallback
         * kind. */
        return sd_bus_add_fallback_vtable(
                connection, NULL, BUS_PATH, BUS_INTERFACE, vtable, on_find, dispatcher);
}

void method_dispatcher_detach(MethodDispatcher *dispatcher) {
        polkit_client_cancel(dispatcher->polkit);
        deferred_replies_cancel(dispatcher->deferred);
        query_router_cancel_local(dispatcher->router);
        bus_callers_detach(dispatcher->callers);
}

void method_dispatcher_finish(MethodDispatcher *dispatcher, uint64_t token, const char *failure) {
        deferred_replies_finish(dispatcher->deferred, token, failure);
}

void method_dispatcher_peer_changed(MethodDispatcher *dispatcher, const char *peer) {
        query_router_peer_changed(dispatcher->router, peer);
}

MethodDispatcher *method_dispatcher_new(sd_event *event, const BusBackend *backend, BusObjects *objects) {
        MethodDispatcher *dispatcher = new0(MethodDispatcher, 1);

        *dispatcher = (MethodDispatcher){
                .backend = backend,
                .objects = objects,
                .callers = bus_callers_new(),
                .polkit = polkit_client_new(on_authorized_call, dispatcher),
                .deferred = deferred_replies_new(),
                .strings = g_string_chunk_new(KIB),
        };
        dispatcher->router = query_router_new(
                event, bus_methods, backend, objects, dispatcher->callers, on_authorized_call, dispatcher);
        dispatcher->vtable = make_vtable(dispatcher->strings);
        return dispatcher;
}

void method_dispatcher_free(MethodDispatcher *dispatcher) {
        query_router_free(dispatcher->router);
        deferred_replies_free(dispatcher->deferred);
        polkit_client_free(dispatcher->polkit);
        bus_callers_free(dispatcher->callers);
        g_array_unref(dispatcher->vtable);
        g_string_chunk_free(dispatcher->strings);
        free(dispatcher);
}
