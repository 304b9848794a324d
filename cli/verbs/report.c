/* SPDX-License-Identifier: LGPL-2.1-or-later */

/* larsctl report: writes what the fleet's agents have recorded as an HTML page, and prints its main
 * figures. */

#include <stdio.h>

#include "base/alloc.h"
#include "cli/client/fleet.h"
#include "cli/print/energy.h"
#include "cli/print/format.h"
#include "cli/print/json.h"
#include "cli/print/text.h"
#include "cli/report/energy.h"
#include "cli/report/fleet-report.h"
#include "cli/report/html.h"
#include "cli/report/page.h"
#include "cli/util/file.h"
#include "cli/verbs/verbs.h"

static TimeRange arg_range = { .until_usec = USEC_INFINITY };

static const char *const scenario_keys[N_SCENARIOS] = {
        [CLOSINGS_HEEDED] = "closings_heeded",
        [CLOSINGS_IGNORED] = "closings_ignored",
};

static void print_energy(const ReportPage *page) {
        g_autoptr(GPtrArray) assumptions = g_ptr_array_new_with_free_func(free);
        EnergySentences says = describe_energy(&page->totals);

        if (page->totals.rates.mean_watts == 0)
                return;

        print_item("Energy", "%s", says.off);
        print_item("", "%s", says.empty);
        energy_list_gaps(page->history, assumptions);
        LIST_FOREACH(const char, assumption, assumptions)
                print_item("", "%s", assumption);
}

static void print_acting(const ReportPage *page) {
        const EnergyRates *rates = &page->totals.rates;

        for (size_t i = 0; i < page->n_ladders; i++) {
                const Ladder *ladder = &page->ladders[i];
                Saving saving = alternative_saving(&ladder->chosen, page->no_moves);

                print_item(i == 0 ? "Acting" : "",
                           "would have saved an estimated %s host-hours with closings %s; migrations: %s",
                           HOURS(saving.seconds),
                           ladder->ignore_closed ? "ignored" : "heeded",
                           COUNT(ladder->chosen.score.migrations));
                if (rates->mean_watts > 0)
                        print_item(
                                "",
                                "that is %s, if the emptied hosts are powered off",
                                FORMAT_ENERGY(saving.energy.kwh, saving.energy.money, currency_of(rates)));
        }
}

static void print_summary(const ReportPage *page, const char *path) {
        const FleetTotals *totals = &page->totals;

        print_item("Record",
                   "%u hosts, from %s to %s",
                   page->history->hosts->len,
                   FORMAT_TIMESTAMP(page->history->begin_usec),
                   FORMAT_TIMESTAMP(page->history->end_usec));
        print_item("Host-hours",
                   "%s in use, %s empty but on and %s powered off; the lower bound is %s",
                   HOURS(totals->times.busy_seconds),
                   HOURS(totals->times.empty_seconds),
                   HOURS(totals->times.off_seconds),
                   HOURS(totals->lower_bound_seconds));
        print_energy(page);
        print_item(
                "Migrations", "%s, moving %s", COUNT(totals->migrations), FORMAT_SIZE(totals->moved_bytes));
        print_acting(page);
        print_item("Page", "%s", path);
}

static void add_hours(json_object *object, const char *key, double seconds) {
        json_add_number(object, key, seconds / usec_to_seconds(USEC_PER_HOUR), 4);
}

static json_object *acting_to_json(const ReportPage *page, const Alternative *acting) {
        json_object *object = json_object_new_object();
        Saving saving = alternative_saving(acting, page->no_moves);

        add_hours(object, "saved_host_hours", saving.seconds);
        json_add_energy(object, "saved", saving.energy, &page->totals.rates);
        json_add_count(object, "migrations", acting->score.migrations);
        json_add_count(object, "moved_mib", acting->score.moved_bytes / MIB);
        return object;
}

static void print_summary_json(const ReportPage *page) {
        json_object *object = json_object_new_object(), *gaps = json_object_new_array();
        const FleetTotals *totals = &page->totals;

        json_add_count(object, "since_usec", page->history->begin_usec);
        json_add_count(object, "until_usec", page->history->end_usec);
        json_add_count(object, "hosts", page->history->hosts->len);
        add_hours(object, "host_hours", totals->times.busy_seconds);
        add_hours(object, "empty_host_hours", totals->times.empty_seconds);
        add_hours(object, "powered_off_host_hours", totals->times.off_seconds);
        add_hours(object, "lower_bound", totals->lower_bound_seconds);
        json_add_count(object, "migrations", totals->migrations);
        json_add_count(object, "moved_mib", totals->moved_bytes / MIB);
        json_add_energy_totals(object, totals);
        for (size_t i = 0; i < N_SCENARIOS; i++)
                json_object_object_add(object,
                                       scenario_keys[i],
                                       i < page->n_ladders ? acting_to_json(page, &page->ladders[i].chosen)
                                                           : NULL);
        LIST_FOREACH(const char, gap, page->gaps)
                json_object_array_add(gaps, json_object_new_string(gap));
        json_object_object_add(object, "gaps", gaps);
        (void) print_json(object);
}

static int write_report(FleetQuery *fleet, const char *path, bool json, Error *error) {
        _cleanup_(fleet_report_freep) FleetReport *report = fleet_report_new();
        const FleetHistory *history = report->history;
        FILE *file;

        int r = fleet_report_collect(report, fleet, arg_range.since_usec, arg_range.until_usec, error);
        if (r >= 0)
                r = output_open(path, &file, error);
        if (r < 0)
                return r;

        fleet_report_replay(report);
        _cleanup_free_ char *source = xasprintf("From %s to %s.",
                                                FORMAT_TIMESTAMP(history->begin_usec),
                                                FORMAT_TIMESTAMP(history->end_usec));
        ReportPage page = { .history = history,
                            .totals = fleet_history_totals(history),
                            .source = source,
                            .gaps = report->gaps,
                            .replay = report->replayed ? &report->replay : NULL,
                            .no_moves = &report->no_moves,
                            .ladders = report->ladders,
                            .n_ladders = report->n_ladders };
        page_write(file, &page);

        r = output_close(path, file, error);
        if (r < 0)
                return r;
        if (json)
                print_summary_json(&page);
        else
                print_summary(&page, path);
        return 0;
}

static int prepare(Invocation *invocation, _unused_ Error *error) {
        if (streq(invocation->arguments[0], "-"))
                return print_usage_error("The page needs a file, since its figures are printed.");
        return time_range_check(arg_range);
}

static int run(Invocation *invocation, Error *error) {
        int r = write_report(invocation->fleet, invocation->arguments[0], invocation->json, error);
        return r < 0 ? r : fleet_query_finish(invocation->fleet);
}

static const char description[] =
        "Write the fleet's last week as one HTML page, and print its main figures. While a host only\n"
        "advises, the page also says what acting would have saved. Times are as for \"larsctl history\".";

static const VerbOption options[] = {
        SINCE_OPTION(&arg_range),
        UNTIL_OPTION(&arg_range),
        { 0 },
};

const Verb verb_report = {
        .name = "report",
        .summary = "Write the fleet's history as an HTML page",
        .description = description,
        .arguments = "FILE",
        .min_arguments = 1,
        .max_arguments = 1,
        .options = options,
        .needs = NEEDS_FLEET,
        .prepare = prepare,
        .run = run,
};
