/* SPDX-License-Identifier: LGPL-2.1-or-later */

/* larsctl history: shows what happened in the fleet, or to one VM. */

#include "cli/client/fleet.h"
#include "cli/print/format.h"
#include "cli/print/json.h"
#include "cli/print/listing.h"
#include "cli/print/text.h"
#include "cli/show/timeline.h"
#include "cli/verbs/verbs.h"

/* How far back to look without a VM or a time. Reading the fleet's whole history would be slow. */
#define DEFAULT_SPAN_USEC USEC_PER_DAY

static TimeRange arg_range = { .until_usec = USEC_INFINITY };
static uint64_t arg_limit;
static bool arg_all_decisions;

static void print_entries(const GPtrArray *entries) {
        Listing *listing = listing_new("TIME", "HOST", "*EVENT", "VM", "DETAIL", NULL);

        LIST_FOREACH(const TimelineEntry, entry, entries)
                listing_add(listing,
                            FORMAT_TIMESTAMP(entry->time_usec),
                            entry->host,
                            entry->event,
                            entry->vm,
                            entry->text);
        listing_print(listing);
}

static GPtrArray *entries_between(const GPtrArray *entries, usec_t since_usec, usec_t until_usec) {
        GPtrArray *kept = NULL;

        LIST_FOREACH(const TimelineEntry, entry, entries)
                if (entry->time_usec >= since_usec && entry->time_usec <= until_usec)
                        list_append(&kept, record_ref(entry));
        return kept;
}

/* Returns a new list of the latest entries that are wanted. */
static GPtrArray *
choose_entries(const GPtrArray *entries, bool of_one_vm, bool all_decisions, uint64_t limit) {
        _cleanup_(decision_filter_done) DecisionFilter filter = { .only_moves = of_one_vm };
        GPtrArray *kept = NULL;

        LIST_FOREACH(const TimelineEntry, entry, entries)
                if (all_decisions || decision_filter_keeps(&filter, entry))
                        list_append(&kept, record_ref(entry));
        if (limit > 0 && list_length(kept) > limit)
                g_ptr_array_remove_range(kept, 0, (guint) (kept->len - limit));
        return kept;
}

static int prepare(_unused_ Invocation *invocation, _unused_ Error *error) {
        return time_range_check(arg_range);
}

static int run(Invocation *invocation, Error *error) {
        FleetQuery *fleet = invocation->fleet;
        const char *vm = invocation->arguments[0];
        bool bounded = arg_range.since_usec > 0 || arg_range.until_usec != USEC_INFINITY;
        usec_t since_usec =
                vm || bounded ? arg_range.since_usec : usec_sub(g_get_real_time(), DEFAULT_SPAN_USEC);
        LIST_FOREACH(QueriedHost, host, fleet->hosts)
                host->since_usec = since_usec;

        _cleanup_list_ GPtrArray *all = timeline_collect(fleet, vm);
        _cleanup_list_ GPtrArray *entries = entries_between(all, since_usec, arg_range.until_usec);
        if (vm && !bounded && !entries &&
            fleet_query_find_vm(fleet, vm, false, &(QueriedHost *){ NULL }, error) < 0) {
                print_error("%s", error->message);
                fleet_query_finish(fleet);
                return EXIT_FAILURE;
        }

        _cleanup_list_ GPtrArray *chosen =
                choose_entries(entries, vm, arg_all_decisions || invocation->json, arg_limit);
        if (invocation->json)
                print_json(list_to_json(chosen));
        else if (chosen)
                print_entries(chosen);
        else
                print_line("Nothing happened in %s.%s",
                           vm || bounded ? "that time" : "the last day",
                           entries ? " --all-decisions shows why all stayed as it was." : "");
        return fleet_query_finish(fleet);
}

static const char description[] =
        "Show what happened in the whole fleet, oldest first: VMs starting and ending, moves, decisions,\n"
        "and hosts leaving and coming back. With a VM, by name or UUID, show its whole past, even if it\n"
        "has ended. With neither a VM nor a time, show the last day. A TIME is \"2h\" for that long ago,\n"
        "\"today\", \"yesterday\", \"14:30\", \"2031-05-04\" or \"2031-05-04 14:30\".\n\n"
        "A decision is shown if it moves VMs or would, or, without a VM, if it closes, reopens or\n"
        "empties its host.";

static const VerbOption options[] = {
        SINCE_OPTION(&arg_range),
        UNTIL_OPTION(&arg_range),
        NUMBER_OPTION("limit", &arg_limit, 0, UINT32_MAX, "Show the latest N, or all for 0 (the default)"),
        ALL_DECISIONS_OPTION(&arg_all_decisions),
        { 0 },
};

const Verb verb_history = {
        .name = "history",
        .summary = "Show what happened in the fleet, or to a VM",
        .description = description,
        .arguments = "[VM]",
        .max_arguments = 1,
        .options = options,
        .needs = NEEDS_FLEET,
        .flags = VERB_HOST_OPTION | VERB_PAGER,
        .prepare = prepare,
        .run = run,
};
