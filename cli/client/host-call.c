/* SPDX-License-Identifier: LGPL-2.1-or-later */

/* Sends questions to hosts in parallel, and reads their answers page by page. */

#include "cli/client/host-call.h"

#include <errno.h>

#include "base/alloc.h"
#include "dbus/records/shown-dormant.h"
#include "dbus/records/shown-leftover.h"
#include "policy/move/message.h"
#include "policy/power/power.h"
#include "policy/records/absence.h"
#include "policy/records/presence.h"
#include "policy/records/recovery.h"
#include "policy/roll/facts.h"
#include "policy/settings/vm-setting-list.h"

/* The most calls under way at once. The system bus allows 128. */
#define CALLS_MAX 32

static const struct {
        const char *method;
        const Schema *schema;
} answer_schemas[] = {
        { "ListJobs", &shown_job_schema },
        { "ListReasons", &decision_schema },
        { "GetHost", &shown_host_schema },
        { "GetDecision", &decision_schema },
        { "GetVM", &shown_vm_schema },
        { "GetDormantVM", &shown_vm_schema },
        { "ListDormantVMs", &shown_dormant_vm_schema },
        { "LocateVM", &presence_schema },
        { "GetSurvival", &shown_survival_point_schema },
        { "ListTargets", &shown_target_schema },
        { "ListVMSettings", &listed_setting_schema },
        { "ListVMs", &shown_vm_schema },
        { "ListPeers", &shown_peer_schema },
        { "ListOpenMoves", &shown_move_schema },
        { "ListDecisions", &decision_schema },
        { "ListMoves", &shown_move_schema },
        { "ListLives", &life_schema },
        { "ListAbsences", &absence_schema },
        { "ListRecoveries", &recovery_schema },
        { "ListNaps", &sleep_period_schema },
        { "ListHoldings", &shown_holding_schema },
        { "ListLeftovers", &shown_leftover_schema },
        { "CheckLeftovers", &shown_leftover_schema },
        { "GetRoll", &roll_status_schema },
        { "GetRollFacts", &roll_host_schema },
};

HostCall *host_call_new(sd_bus *bus, const char *route, const char *method, const char *subject) {
        HostCall *call = new0(HostCall, 1);

        *call = (HostCall){ bus, record_new(&host_query_schema) };
        *call->question = (HostQuery){ .route = xstrdup(route),
                                       .method = xstrdup(method),
                                       .subject = xstrdup(subject) };
        for (size_t i = 0; i < ELEMENTSOF(answer_schemas); i++)
                if (streq(answer_schemas[i].method, method))
                        call->schema = answer_schemas[i].schema;
        g_assert(call->schema);
        return call;
}

void host_call_free(void *pointer) {
        HostCall *call = pointer;

        if (!call)
                return;
        sd_bus_slot_unref(call->slot);
        record_unref(call->question);
        list_clear(&call->records);
        free(call->error);
        free(call);
}

static void fail(HostCall *call, int r, const sd_bus_error *cause) {
        Error error;

        (void) client_explain(r, cause, &error);
        call->slot = sd_bus_slot_unref(call->slot);
        call->error = xstrdup(error.message);
        call->lacks_method = sd_bus_error_has_name(cause, SD_BUS_ERROR_UNKNOWN_METHOD);
        call->unreachable = sd_bus_error_has_name(cause, BUS_ERROR_UNREACHABLE);
        list_clear(&call->records);
        call->done = true;
}

static void read_page(HostCall *call, sd_bus_message *reply) {
        uint64_t limit = call->limit, previous = call->question->cursor;

        int r = unmarshal_list(reply, call->schema, &call->records);
        if (r >= 0)
                r = sd_bus_message_read(reply, "t", &call->question->cursor);
        if (r >= 0 && call->schema == &shown_host_schema && !call->records)
                r = -EBADMSG;
        if (r < 0) {
                fail(call, r, NULL);
                return;
        }

        call->backoff = 0;
        call->done = call->question->cursor == 0 || call->question->cursor == previous ||
                     (limit > 0 && list_length(call->records) >= limit);
        if (limit > 0 && list_length(call->records) > limit)
                g_ptr_array_set_size(call->records, (int) limit);
}

static int on_reply(sd_bus_message *reply, void *userdata, _unused_ sd_bus_error *error) {
        const sd_bus_error *cause = sd_bus_message_get_error(reply);
        HostCall *call = userdata;

        call->slot = sd_bus_slot_unref(call->slot);
        if (!cause)
                read_page(call, reply);
        else if (sd_bus_error_has_name(cause, BUS_ERROR_NOT_FOUND) && call->question->subject)
                call->done = true;
        else if (sd_bus_error_has_name(cause, SD_BUS_ERROR_LIMITS_EXCEEDED) &&
                 call->backoff < CLIENT_RETRIES_MAX)
                call->due_usec = g_get_monotonic_time() + client_retry_usec(call->backoff++);
        else
                fail(call, -EIO, cause);
        return 0;
}

static void send_call(HostCall *call) {
        _cleanup_message_ sd_bus_message *message = NULL;

        int r = client_new_call(call->bus, "AskHost", &message);
        if (r >= 0)
                r = sd_bus_message_append(message, "ss", call->question->route, call->question->method);
        if (r >= 0)
                r = marshal_record(message, call->question);
        if (r >= 0)
                r = sd_bus_call_async(call->bus, &call->slot, message, on_reply, call, 0);
        if (r < 0)
                fail(call, r, NULL);
}

usec_t host_calls_send(const GPtrArray *calls) {
        usec_t now_usec = g_get_monotonic_time(), wake_usec = USEC_INFINITY;
        size_t n_sent = 0;

        LIST_FOREACH(const HostCall, call, calls)
                n_sent += call && call->slot;
        LIST_FOREACH(HostCall, call, calls) {
                if (!call || call->done || call->slot || n_sent >= CALLS_MAX)
                        continue;
                if (call->due_usec > now_usec)
                        wake_usec = MIN(wake_usec, call->due_usec);
                else
                        send_call(call);
                n_sent += call->slot != NULL;
        }
        return wake_usec;
}

size_t host_calls_open(const GPtrArray *calls) {
        size_t count = 0;

        LIST_FOREACH(const HostCall, call, calls)
                count += call && !call->done;
        return count;
}

void host_calls_wait(sd_bus *bus, const GPtrArray *calls, usec_t until_usec) {
        size_t n_open = host_calls_open(calls);
        int r = 0;

        while (r >= 0 || r == -EINTR) {
                usec_t wake_usec = MIN(host_calls_send(calls), until_usec);

                /* What has come already is read first, however late it is. */
                r = sd_bus_process(bus, NULL);
                if (r != 0)
                        continue;

                usec_t now_usec = g_get_monotonic_time();
                if (host_calls_open(calls) < n_open || now_usec >= until_usec)
                        return;
                r = sd_bus_wait(bus,
                                wake_usec == USEC_INFINITY ? USEC_INFINITY : usec_sub(wake_usec, now_usec));
        }

        LIST_FOREACH(HostCall, call, calls)
                if (call && !call->done)
                        fail(call, r, NULL);
}
