/* SPDX-License-Identifier: LGPL-2.1-or-later */

/* The bus methods that preview, start and cancel a drain. */

#include "dbus/operator/methods/drain.h"

#include "dbus/operator/view/jobs.h"
#include "dbus/operator/view/show.h"
#include "policy/reasons/drain.h"
#include "policy/request.h"

static int read_fallback(BusCall *call, RequestOptions *options) {
        const char *name;

        int r = sd_bus_message_read(call->message, "s", &name);
        if (r < 0)
                return r;

        int fallback = value_of(&drain_fallback_names, name);
        if (fallback < 0)
                return sd_bus_error_setf(call->error,
                                         SD_BUS_ERROR_INVALID_ARGS,
                                         "\"%s\" is not a fallback; give none, save, shutdown or auto.",
                                         name);
        options->fallback = (DrainFallback) fallback;
        return 0;
}

static int read_drain_options(BusCall *call, RequestOptions *options) {
        int dormant_too;

        int r = sd_bus_message_read(call->message, "tb", &options->for_usec, &dormant_too);
        if (r < 0)
                return r;
        if (options->for_usec > USEC_PER_YEAR)
                return sd_bus_error_set(
                        call->error, SD_BUS_ERROR_INVALID_ARGS, "A drain's notice is at most a year.");

        options->dormant_too = dormant_too;
        return sd_bus_message_at_end(call->message, true) > 0 ? 0 : read_fallback(call, options);
}

int method_preview_drain(BusCall *call) {
        _cleanup_message_ sd_bus_message *message = NULL;
        const BusBackend *backend = call->backend;
        RequestOptions options = { 0 };

        int r = read_drain_options(call, &options);
        if (r < 0)
                return r;

        Error why;
        if (request_check_preview(backend->agent, &why) < 0)
                return bus_error_set_text(call->error, BUS_ERROR_REFUSED, why.message);

        _cleanup_record_ Drain *drain = drain_preview(backend->agent, show_now_usec(backend), &options);
        _cleanup_record_ ShownJob *job = show_for_operators(backend, show_drain(drain));
        r = sd_bus_message_new_method_return(call->message, &message);
        if (r >= 0)
                r = marshal_record(message, job);
        return r < 0 ? r : sd_bus_send(NULL, message, NULL);
}

int method_drain(BusCall *call) {
        RequestOptions options = { 0 };

        int r = read_drain_options(call, &options);
        return r < 0 ? r
                     : bus_call_submit_durably(call,
                                               (Event){ .request = REQUEST_DRAIN, .options = &options });
}

int method_drain_for_shutdown(BusCall *call) {
        RequestOptions options = { 0 };

        int r = sd_bus_message_read(call->message, "t", &options.for_usec);
        if (r >= 0)
                r = read_fallback(call, &options);
        if (r < 0)
                return r;
        if (options.for_usec == 0 || options.for_usec > USEC_PER_DAY)
                return sd_bus_error_set(call->error,
                                        SD_BUS_ERROR_INVALID_ARGS,
                                        "A shutdown's time limit must be above zero, and at most a day.");
        return bus_call_submit_durably(
                call, (Event){ .request = REQUEST_DRAIN_FOR_SHUTDOWN, .options = &options });
}

static int undrain(BusCall *call, Request request) {
        int recall;

        int r = sd_bus_message_read(call->message, "b", &recall);
        if (r < 0)
                return r;

        RequestOptions options = { .recall = recall };
        return bus_call_submit_durably(call, (Event){ .request = request, .options = &options });
}

int method_undrain(BusCall *call) {
        return undrain(call, REQUEST_UNDRAIN);
}

int method_undrain_after_boot(BusCall *call) {
        return undrain(call, REQUEST_UNDRAIN_AFTER_BOOT);
}

int method_try_drain(BusCall *call) {
        RequestOptions options = { 0 };

        int r = read_drain_options(call, &options);
        return r < 0 ? r
                     : bus_call_submit_job(call,
                                           (Event){ .request = REQUEST_TRY_DRAIN, .options = &options });
}
