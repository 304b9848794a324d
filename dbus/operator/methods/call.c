/* SPDX-License-Identifier: LGPL-2.1-or-later */

/* Passes a method's request to the agent, and replies to the call. */

#include "dbus/operator/methods/call.h"

#include "dbus/operator/view/objects.h"

int bus_call_submit(BusCall *call, Event event) {
        int r = backend_request(call->backend, event, &(Answer){ 0 }, call->error);

        return r < 0 ? r : sd_bus_reply_method_return(call->message, NULL);
}

int bus_call_submit_job(BusCall *call, Event event) {
        Answer answer = { 0 };

        int r = backend_request(call->backend, event, &answer, call->error);
        if (r < 0)
                return r;

        _cleanup_free_ char *path = job_path(answer.job_id);
        return sd_bus_reply_method_return(call->message, "o", path);
}

int bus_call_submit_durably(BusCall *call, Event event) {
        const BusBackend *backend = call->backend;
        Answer answer = { 0 };

        int r = deferred_replies_check_limit(call->deferred, call->error);
        if (r >= 0)
                r = backend_request(backend, event, &answer, call->error);
        if (r < 0)
                return r;

        _cleanup_free_ char *path = isempty(call->method->results) ? NULL : job_path(answer.job_id);
        backend->callbacks.await_stored(backend->userdata,
                                        deferred_replies_add(call->deferred, call->message, path));
        return 0;
}

HostReply *bus_query_submit(const BusBackend *backend, Request request) {
        _cleanup_(sd_bus_error_free) sd_bus_error error = SD_BUS_ERROR_NULL;

        if (backend_request(backend, (Event){ .request = request }, &(Answer){ 0 }, &error) < 0)
                return host_reply_error(error.name, "%s", error.message);
        return host_reply_new(NULL, 0);
}
