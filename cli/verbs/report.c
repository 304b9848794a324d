/* SPDX-License-Identifier: LGPL-2.1-or-later */

/* larsctl report: writes what the fleet's agents have recorded as an HTML page, and prints its main
 * figures. */

#include <errno.h>
#include <stdio.h>

#include "base/alloc.h"
#include "cli/client/fleet.h"
#include "cli/print/format.h"
#include "cli/print/json.h"
#include "cli/print/progress.h"
#include "cli/print/text.h"
#include "cli/replay/score.h"
#include "cli/report/collect.h"
#include "cli/report/html.h"
#include "cli/report/page.h"
#include "cli/util/file.h"
#include "cli/verbs/verbs.h"
#include "sim/history/export.h"

#define DEFAULT_SPAN_USEC (7 * USEC_PER_DAY)

static TimeRange arg_range = { .until_usec = USEC_INFINITY };

/* What Mode=act would save depends on whether the tool that creates VMs keeps them off closed hosts, so both
 * cases are replayed. */
static const struct {
        const char *key;
        const char *label;
        bool ignore_closed;
} scenarios[] = {
        { "closings_heeded", "Whatever creates VMs heeds larsd", false },
        { "closings_ignored", "It goes on as it did", true },
};

/* Returns the first host with Mode=advise, or NULL. */
static const ShownHost *first_advising_host(const FleetQuery *fleet) {
        LIST_FOREACH(const QueriedHost, host, fleet->hosts)
                if (!host->error && value_of(&mode_names, strempty(host->shown->mode)) == MODE_ADVISE)
                        return host->shown;
        return NULL;
}

/* Replays the history without moves, which scores the predictions. If a host only advises, it also replays
 * each scenario with moves, for comparison. */
static void replay_record(ReportPage *page,
                          const ShownHost *advising,
                          ReplayResult *no_moves,
                          Alternative *alternatives) {
        _cleanup_(trace_freep) Trace *trace = export_trace(page->history);
        _cleanup_record_ Settings *settings = settings_new();
        ProgressBar bar = progress_bar_new(advising ? 1 + ELEMENTSOF(scenarios) : 1);
        ReplayOptions options = { .fleet = { settings, POLICY_NONE, .seed = 1, .ignore_closed = true },
                                  .scheduler = SCHEDULER_RECORDED };

        if (trace->vms->len == 0)
                return;

        settings->room = fleet_history_largest_room(page->history);
        if (advising && advising->migration_cost_usec > 0)
                settings->migration_cost_usec = advising->migration_cost_usec;
        if (advising)
                settings->min_busy_hosts = advising->min_busy_hosts;
        *no_moves = replay_with_bar(trace, options, &bar);
        page->replay = no_moves;
        if (!advising)
                return;

        options.fleet.policy = POLICY_LARS;
        for (size_t i = 0; i < ELEMENTSOF(scenarios); i++) {
                options.fleet.ignore_closed = scenarios[i].ignore_closed;
                alternatives[i] = (Alternative){ scenarios[i].label,
                                                 .score = replay_with_bar(trace, options, &bar).score };
        }
        page->cost_usec = settings->migration_cost_usec;
        page->no_moves = &no_moves->score;
        page->alternatives = alternatives;
        page->n_alternatives = ELEMENTSOF(scenarios);
}

static void print_summary(const ReportPage *page, const char *path) {
        ReportTotals totals = page_totals(page);

        print_item("Record",
                   "%u hosts, from %s to %s",
                   page->history->hosts->len,
                   FORMAT_TIMESTAMP(page->history->begin_usec),
                   FORMAT_TIMESTAMP(page->history->end_usec));
        print_item("Host-hours",
                   "%s in use, %s empty and %s powered off; the lower bound is %s",
                   HOURS(totals.busy_seconds),
                   HOURS(totals.empty_seconds),
                   HOURS(totals.off_seconds),
                   HOURS(totals.lower_bound_seconds));
        print_item("Migrations", "%s, moving %s", COUNT(totals.migrations), FORMAT_SIZE(totals.moved_bytes));
        for (size_t i = 0; i < page->n_alternatives; i++)
                print_item(i == 0 ? "Acting" : "",
                           "would have saved %s host-hours with closings %s; migrations: %s",
                           HOURS(page->no_moves->host_seconds - page->alternatives[i].score.host_seconds),
                           scenarios[i].ignore_closed ? "ignored" : "heeded",
                           COUNT(page->alternatives[i].score.migrations));
        print_item("Page", "%s", path);
}

static void add_hours(json_object *object, const char *key, double seconds) {
        json_add_number(object, key, seconds / usec_to_seconds(USEC_PER_HOUR), 4);
}

static void print_summary_json(const ReportPage *page) {
        json_object *object = json_object_new_object();
        ReportTotals totals = page_totals(page);

        json_add_count(object, "since_usec", page->history->begin_usec);
        json_add_count(object, "until_usec", page->history->end_usec);
        json_add_count(object, "hosts", page->history->hosts->len);
        add_hours(object, "host_hours", totals.busy_seconds);
        add_hours(object, "empty_host_hours", totals.empty_seconds);
        add_hours(object, "powered_off_host_hours", totals.off_seconds);
        add_hours(object, "lower_bound", totals.lower_bound_seconds);
        json_add_count(object, "migrations", totals.migrations);
        json_add_count(object, "moved_mib", totals.moved_bytes / MIB);
        for (size_t i = 0; i < ELEMENTSOF(scenarios); i++) {
                json_object *acting = i < page->n_alternatives ? json_object_new_object() : NULL;

                if (acting) {
                        const Score *score = &page->alternatives[i].score;

                        add_hours(acting,
                                  "saved_host_hours",
                                  page->no_moves->host_seconds - score->host_seconds);
                        json_add_count(acting, "migrations", score->migrations);
                        json_add_count(acting, "moved_mib", score->moved_bytes / MIB);
                }
                json_object_object_add(object, scenarios[i].key, acting);
        }
        (void) print_json(object);
}

static int write_report(FleetQuery *fleet, const char *path, bool json, Error *error) {
        _cleanup_(fleet_history_freep) FleetHistory *history = fleet_history_new();
        g_autoptr(GPtrArray) gaps = g_ptr_array_new_with_free_func(free);

        Alternative alternatives[ELEMENTSOF(scenarios)];
        ReplayResult no_moves;
        FILE *file;

        usec_t recorded_usec = report_collect(fleet, history), now_usec = (usec_t) g_get_real_time();
        usec_t end_usec = MIN(arg_range.until_usec, now_usec);
        usec_t wanted_usec =
                arg_range.since_usec > 0 ? arg_range.since_usec : usec_sub(end_usec, DEFAULT_SPAN_USEC);
        usec_t begin_usec = MAX(wanted_usec, recorded_usec);
        if (begin_usec >= end_usec)
                return error_set(error, -ENODATA, "No agent has a record of that time.");
        fleet_history_finish(history, begin_usec, end_usec);

        int r = output_open(path, &file, error);
        if (r < 0)
                return r;

        LIST_FOREACH(const QueriedHost, host, fleet->hosts)
                if (host->asleep)
                        g_ptr_array_add(
                                gaps,
                                xasprintf("%s sleeps, so all that came before this sleep is left out.",
                                          host->name));
                else if (host->error)
                        g_ptr_array_add(gaps,
                                        xasprintf("%s is left out, since it didn't answer: %s",
                                                  host->name,
                                                  host->error));
        _cleanup_free_ char *source =
                xasprintf("From %s to %s.", FORMAT_TIMESTAMP(begin_usec), FORMAT_TIMESTAMP(end_usec));
        ReportPage page = { .history = history, .source = source, .gaps = gaps };
        replay_record(&page, first_advising_host(fleet), &no_moves, alternatives);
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
