/* SPDX-License-Identifier: LGPL-2.1-or-later */

/* larsctl vms: lists the running VMs, with their predicted remaining lives and whether they can move, and
 * on request those that are shut off or saved. */

#include "cli/client/dormant.h"
#include "cli/print/format.h"
#include "cli/print/json.h"
#include "cli/print/listing.h"
#include "cli/print/text.h"
#include "cli/show/prediction.h"
#include "cli/verbs/verbs.h"

#define POLL_MIN_USEC (50 * USEC_PER_MSEC)
#define POLL_MAX_USEC USEC_PER_SEC
#define CHECK_TIMEOUT_USEC (30 * USEC_PER_SEC)

static bool arg_dormant;

static int compare_names(const void *a, const void *b) {
        return strverscmp(strempty((*(ShownVm *const *) a)->name), strempty((*(ShownVm *const *) b)->name));
}

static void print_vms(const FleetQuery *fleet) {
        Listing *listing = listing_new("VM",
                                       "HOST",
                                       "GROUP",
                                       ">VCPUS",
                                       ">MEMORY",
                                       ">AGE",
                                       ">SOONEST",
                                       ">LEFT",
                                       ">LATEST",
                                       "BASIS",
                                       "*VERDICT",
                                       "TARGET",
                                       "MOVABLE",
                                       NULL);

        LIST_FOREACH(const QueriedHost, host, fleet->hosts)
                LIST_FOREACH(const ShownVm, vm, host->records)
                        listing_add(
                                listing,
                                vm->name,
                                host->name,
                                vm->group,
                                FORMAT_NUMBER(vm->vcpus),
                                FORMAT_SIZE(vm->memory_bytes),
                                vm->age_known ? FORMAT_DURATION(vm->age_usec) : "unknown",
                                prediction_has_no_basis(vm) ? "" : FORMAT_DURATION(vm->remaining_p10_usec),
                                FORMAT_LIFE_LEFT(vm),
                                prediction_has_no_basis(vm) ? "" : FORMAT_DURATION(vm->remaining_p90_usec),
                                FORMAT_BASIS(vm),
                                isempty(vm->move_id) ? vm->verdict : "moving",
                                vm->target,
                                !isempty(vm->move_id)  ? ""
                                : isempty(vm->movable) ? "unknown"
                                                       : vm->movable);
        listing_print(listing);

        LIST_FOREACH(const QueriedHost, host, fleet->hosts)
                LIST_FOREACH(const ShownVm, vm, host->records)
                        if (!isempty(vm->blocker))
                                print_line("%s can't move. %s", strempty(vm->name), vm->blocker);
}

static bool is_checking(const QueriedHost *host) {
        LIST_FOREACH(const ShownVm, vm, host->records)
                if (streq(vm->movable, "checking"))
                        return true;
        return false;
}

/* An agent stops saying "checking" if its checks get nowhere. Only those that still say so are asked again.
 */
static void list_checked_vms(FleetQuery *fleet) {
        usec_t until_usec = g_get_monotonic_time() + CHECK_TIMEOUT_USEC;
        bool any_left_out = false;

        for (usec_t pause_usec = POLL_MIN_USEC;;
             pause_usec = MIN(pause_usec + POLL_MIN_USEC, POLL_MAX_USEC)) {
                bool checking = false;

                fleet_query_ask(fleet, "ListVMs", SUBJECT_CHECK);
                LIST_FOREACH(QueriedHost, host, fleet->hosts) {
                        any_left_out |= host->skipped;
                        host->skipped = !is_checking(host);
                        checking |= !host->skipped;
                }
                if (!checking || (usec_t) g_get_monotonic_time() > until_usec)
                        break;
                g_usleep(pause_usec);
        }

        /* A host that is left out of a question loses its records. */
        LIST_FOREACH(QueriedHost, host, fleet->hosts)
                host->skipped = false;
        if (any_left_out)
                fleet_query_ask(fleet, "ListVMs", NULL);
}

static int compare_dormant_names(const void *a, const void *b) {
        return strverscmp(strempty((*(ShownDormantVm *const *) a)->name),
                          strempty((*(ShownDormantVm *const *) b)->name));
}

/* Sorts each host's records, and returns how many there are. */
static size_t sort_records(const FleetQuery *fleet, GCompareFunc compare) {
        size_t count = 0;

        LIST_FOREACH(const QueriedHost, host, fleet->hosts)
                if (host->records) {
                        g_ptr_array_sort(host->records, compare);
                        count += host->records->len;
                }
        return count;
}

static size_t list_dormant_vms(FleetQuery *fleet) {
        fleet_query_dormant(fleet);
        return sort_records(fleet, compare_dormant_names);
}

static void print_dormant_vms(FleetQuery *fleet) {
        if (list_dormant_vms(fleet) == 0) {
                print_line("No VM is shut off or saved.");
                return;
        }

        Listing *listing =
                listing_new("VM", "HOST", "STATE", ">VCPUS", ">MEMORY", "AUTOSTART", "MANAGER", NULL);
        LIST_FOREACH(const QueriedHost, host, fleet->hosts)
                LIST_FOREACH(const ShownDormantVm, vm, host->records)
                        listing_add(listing,
                                    vm->name,
                                    host->name,
                                    vm->state,
                                    host->lacks_method ? "" : FORMAT_NUMBER(vm->vcpus),
                                    host->lacks_method ? "" : FORMAT_SIZE(vm->memory_bytes),
                                    host->lacks_method ? ""
                                    : vm->autostart    ? "yes"
                                                       : "no",
                                    vm->manager);
        listing_print(listing);
}

/* Returns one array of the active VMs, which `fleet` holds, and the dormant ones. Each has a "state". */
static json_object *all_vms_to_json(FleetQuery *fleet) {
        json_object *array = fleet_query_to_json(fleet);

        for (size_t i = 0; i < json_object_array_length(array); i++) {
                json_object *vm = json_object_array_get_idx(array, i);
                bool paused = json_object_get_boolean(json_object_object_get(vm, "paused"));

                json_object_object_add(vm, "state", json_object_new_string(paused ? "paused" : "running"));
        }

        (void) list_dormant_vms(fleet);
        json_object *dormant = fleet_query_to_json(fleet);
        for (size_t i = 0; i < json_object_array_length(dormant); i++)
                json_object_array_add(array, json_object_get(json_object_array_get_idx(dormant, i)));
        json_object_put(dormant);
        return array;
}

static int run(Invocation *invocation, _unused_ Error *error) {
        FleetQuery *fleet = invocation->fleet;

        list_checked_vms(fleet);
        size_t count = sort_records(fleet, compare_names);

        const QueriedHost *first = fleet->hosts->pdata[0];
        if (invocation->json)
                print_json(arg_dormant ? all_vms_to_json(fleet) : fleet_query_to_json(fleet));
        else if (count > 0)
                print_vms(fleet);
        else if (fleet->hosts->len > 1)
                print_line("No host reports a %sVM.", arg_dormant ? "running " : "");
        else if (!first->error)
                print_line("No VM runs on %s.", first->name);
        if (!invocation->json && arg_dormant && (fleet->hosts->len > 1 || !first->error)) {
                print_line("%s", "");
                print_dormant_vms(fleet);
        }
        if (!invocation->json && !invocation->host && !isempty(first->shown->peer_names))
                print_line("\"larsctl vms --all\" lists those of the whole fleet.");
        return fleet_query_finish(fleet);
}

static const char description[] =
        "List the VMs that run here, or in the whole fleet. LEFT is the median of a VM's predicted\n"
        "remaining life; it has a chance of one in ten to end before SOONEST, and the same to\n"
        "outlive LATEST. BASIS is what that rests on: a declared life, unless the VM has outlived\n"
        "it, or the lives of so many VMs. With fewer than ten, LEFT is marked as a guess.\n"
        "MOVABLE says whether some other host would take it now, by the checks of a real move.";

static const VerbOption options[] = {
        FLAG_OPTION("dormant", &arg_dormant, "Also list the VMs that are shut off or saved"),
        { 0 },
};

const Verb verb_vms = {
        .name = "vms",
        .summary = "List the VMs, with their predicted remaining lives",
        .description = description,
        .options = options,
        .needs = NEEDS_HOST,
        .flags = VERB_HOST_OPTION | VERB_ALL_OPTION | VERB_PAGER,
        .run = run,
};
