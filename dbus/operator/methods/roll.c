/* SPDX-License-Identifier: LGPL-2.1-or-later */

/* The bus methods that keep a roll's record, and tell larsctl how this host stands. */

#include "dbus/operator/methods/roll.h"

#include <systemd/sd-id128.h>
#include <unistd.h>

#include "base/alloc.h"
#include "dbus/operator/view/host-names.h"
#include "dbus/operator/view/show.h"
#include "policy/roll/facts.h"
#include "policy/roll/keeper.h"

/* Takes over the record. */
static HostReply *reply_with(const BusBackend *backend, void *record) {
        _cleanup_record_ void *original = record;
        _cleanup_list_ GPtrArray *list = NULL;

        list_append(&list, host_names_show(backend, original));
        return host_reply_new(list, 0);
}

/* systemd keeps users out with the first file while it boots or shuts down, and logind notes a shutdown to
 * come in the second. Both are in memory, so looking never blocks. */
static bool is_shutting_down(void) {
        return access("/run/nologin", F_OK) == 0 || access("/run/systemd/shutdown/scheduled", F_OK) == 0;
}

HostReply *query_get_roll(const BusBackend *backend, _unused_ const char *subject) {
        static sd_id128_t agent_id;
        RollStatus *status = roll_status(backend->agent, show_now_usec(backend));
        sd_id128_t boot_id;

        if (sd_id128_is_null(agent_id))
                (void) sd_id128_randomize(&agent_id);
        status->agent_id = xstrdup(sd_id128_to_string(agent_id, (char[SD_ID128_STRING_MAX]){ 0 }));
        if (sd_id128_get_boot(&boot_id) >= 0)
                status->boot_id = xstrdup(sd_id128_to_string(boot_id, (char[SD_ID128_STRING_MAX]){ 0 }));
        status->shutting_down = is_shutting_down();
        return reply_with(backend, status);
}

HostReply *query_get_roll_facts(const BusBackend *backend, _unused_ const char *subject) {
        return reply_with(backend, roll_facts(backend->agent, show_now_usec(backend)));
}

int method_set_roll(BusCall *call) {
        _cleanup_record_ Roll *roll = NULL;

        if (unmarshal_record(call->message, &roll_schema, &roll) < 0)
                return sd_bus_error_set(
                        call->error, SD_BUS_ERROR_INVALID_ARGS, "That is not a roll's record.");
        return bus_call_submit_durably(call, (Event){ .request = REQUEST_SET_ROLL, .record = roll });
}
