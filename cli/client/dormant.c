/* SPDX-License-Identifier: LGPL-2.1-or-later */

/* Asks hosts for their dormant VMs, and reads the rosters of those that can't say. */

#include "cli/client/dormant.h"

#include "base/alloc.h"
#include "policy/records/vm.h"

/* A peer of the first release lacks the method, but it keeps this host's copy of its roster up to date. */
static void answer_from_roster(sd_bus *bus, QueriedHost *host) {
        _cleanup_record_ ShownHost *here = NULL;
        _cleanup_list_ GPtrArray *entries = NULL;

        if (client_host(bus, &here, NULL) < 0 || !text_has_word(here->peer_names, host->name) ||
            client_history(bus, "ListHoldings", host->name, &shown_holding_schema, 0, &entries, NULL) < 0)
                return;

        set_string(&host->error, NULL);
        LIST_FOREACH(const ShownHolding, entry, entries)
                if (!entry->running && isempty(entry->recovered_on)) {
                        ShownDormantVm *vm = record_new(&shown_dormant_vm_schema);

                        *vm = (ShownDormantVm){ xstrdup(entry->vm_id),
                                                xstrdup(entry->name),
                                                xstrdup("unknown") };
                        list_append(&host->records, vm);
                }
}

void fleet_query_dormant(FleetQuery *fleet) {
        fleet_query_ask(fleet, "ListDormantVMs", NULL);
        LIST_FOREACH(QueriedHost, host, fleet->hosts)
                if (host->lacks_method)
                        answer_from_roster(fleet->bus, host);
}

/* Replaces a list of ShownDormantVm by one that holds that VM as a ShownVm, or nothing. */
static void keep_as_vm(GPtrArray **records, const char *name) {
        _cleanup_list_ GPtrArray *dormant = TAKE_PTR(*records);

        LIST_FOREACH(const ShownDormantVm, vm, dormant)
                if (vm_is_called(vm->name, vm->id, name))
                        list_append(records,
                                    record_from(&shown_vm_schema,
                                                &(ShownVm){ vm->id, vm->name, .persistent = true }));
}

bool ask_for_dormant_vm(FleetQuery *fleet, const char *name) {
        bool found = false;

        fleet_query_ask(fleet, "GetDormantVM", name);
        LIST_FOREACH(QueriedHost, host, fleet->hosts) {
                if (host->lacks_method) {
                        answer_from_roster(fleet->bus, host);
                        keep_as_vm(&host->records, name);
                }
                found |= host->records != NULL;
        }
        return found;
}
