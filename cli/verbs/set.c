/* SPDX-License-Identifier: LGPL-2.1-or-later */

/* larsctl set: writes settings into a VM's metadata, or lists its settings. */

#include "base/alloc.h"
#include "base/date.h"
#include "base/log.h"
#include "base/units.h"
#include "cli/client/client.h"
#include "cli/client/lookup.h"
#include "cli/print/json.h"
#include "cli/print/listing.h"
#include "cli/print/text.h"
#include "cli/verbs/verbs.h"
#include "policy/settings/vm-setting-list.h"

/* Sets `*ends` to the moment that Ends= was turned into, if any. */
static int configure(sd_bus *bus, const char *vm, char **assignments, char **ends, Error *error) {
        _cleanup_message_ sd_bus_message *call = NULL;

        int r = client_new_call(bus, "ConfigureVM", &call);
        if (r >= 0)
                r = sd_bus_message_append(call, "s", vm);
        if (r >= 0)
                r = sd_bus_message_open_container(call, 'a', "{ss}");
        for (char **assignment = assignments; r >= 0 && *assignment; assignment++) {
                g_auto(GStrv) parts = g_strsplit(*assignment, "=", 2);
                _cleanup_free_ char *date = NULL;
                Error warning;

                /* The VM's host may be in another time zone. It is left to name a mistake. */
                if (g_ascii_strcasecmp(g_strstrip(parts[0]), ENDS_KEY) == 0) {
                        (void) deadline_to_date(parts[1], (usec_t) g_get_real_time(), &date, NULL);
                        set_string(ends, date);
                }
                r = sd_bus_message_append(call, "{ss}", parts[0], date ?: parts[1]);
                if (vm_settings_check(parts[0], parts[1], &warning) == VALUE_WARNING ||
                    (date && duration_is_ambiguous(parts[1], &warning)))
                        log_warning("%s", warning.message);
        }
        if (r >= 0)
                r = sd_bus_message_close_container(call);
        return r < 0 ? client_explain(r, NULL, error) : client_send(bus, call, NULL, error);
}

static int list_settings(const Invocation *invocation, const char *vm, Error *error) {
        _cleanup_list_ GPtrArray *settings = NULL;

        int r = client_list(invocation->bus, "ListVMSettings", vm, &listed_setting_schema, &settings, error);
        if (r < 0)
                return explain_vm_error(invocation->bus, r, vm, NULL, error);
        if (invocation->json)
                return print_json(list_to_json(settings));

        Listing *listing = listing_new("KEY", "IN FORCE", "OWN", "MEANING", NULL);
        LIST_FOREACH(const ListedSetting, setting, settings)
                listing_add(listing, setting->key, setting->value, setting->own, setting->help);
        listing_print(listing);
        return 0;
}

static int prepare(Invocation *invocation, _unused_ Error *error) {
        for (char **assignment = invocation->arguments + 1; *assignment; assignment++)
                if (!strchr(*assignment, '='))
                        return print_usage_error(
                                "\"%s\" is not a setting; write KEY=VALUE, such as Pin=yes.", *assignment);
        return 0;
}

static int run(Invocation *invocation, Error *error) {
        const char *vm = invocation->arguments[0];
        _cleanup_free_ char *ends = NULL;

        if (!invocation->arguments[1])
                return list_settings(invocation, vm, error);

        int r = configure(invocation->bus, vm, invocation->arguments + 1, &ends, error);
        if (r < 0)
                return explain_vm_error(invocation->bus, r, vm, NULL, error);
        if (ends && !invocation->json)
                print_line("%s is expected to end at %s.", vm, ends);
        return print_success(invocation->json);
}

static const char description[] =
        "Write settings into the metadata of a VM on any host, running or not. They override the\n"
        "[VM] sections of larsd.conf, have the same keys, and travel with the VM. KEY= removes one.\n"
        "With no KEY=VALUE, list all keys with the values in force.\n\n"
        "Lifetime=2h, Lifetime=permanent and Ends=18:00 say how long the VM is expected to run.\n"
        "larsd predicts with that, and never ends a VM.";

const Verb verb_set = {
        .name = "set",
        .summary = "Change or list a VM's settings",
        .description = description,
        .arguments = "VM [KEY=VALUE...]",
        .min_arguments = 1,
        .max_arguments = ANY_NUMBER,
        .needs = NEEDS_TARGET,
        .flags = VERB_HOST_OPTION,
        .find_host = reconnect_for_vm,
        .prepare = prepare,
        .run = run,
};
