/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* Collects a fleet's history, notes what is missing from it, and replays it. */

#include "cli/report/fleet-report.h"

#include <errno.h>

#include "base/alloc.h"
#include "cli/report/collect.h"
#include "sim/history/export.h"

#define DEFAULT_SPAN_USEC (7 * USEC_PER_DAY)

/* The other costs take ten more replays. They are left out if one replay takes more work than this, which is
 * about 20 s of a processor. */
#define LADDER_WORK_MAX 10000000

FleetReport *fleet_report_new(void) {
        FleetReport *report = new0(FleetReport, 1);

        report->history = fleet_history_new();
        report->gaps = g_ptr_array_new_with_free_func(free);
        return report;
}

void fleet_report_free(FleetReport *report) {
        fleet_history_free(report->history);
        fleet_history_freep(&report->acting);
        g_ptr_array_unref(report->gaps);
        free(report);
}

static void take_settings(FleetReport *report, const FleetQuery *fleet) {
        LIST_FOREACH(const QueriedHost, host, fleet->hosts) {
                if (host->error)
                        continue;

                report->advising = value_of(&mode_names, strempty(host->shown->mode)) == MODE_ADVISE;
                if (report->advising || report->cost_usec == 0)
                        report->cost_usec = host->shown->migration_cost_usec;
                if (report->advising) {
                        report->min_busy_hosts = host->shown->min_busy_hosts;
                        return;
                }
        }
}

static void list_silent_hosts(const FleetQuery *fleet, GPtrArray *gaps) {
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
}

int fleet_report_collect(
        FleetReport *report, FleetQuery *fleet, usec_t since_usec, usec_t until_usec, Error *error) {
        usec_t recorded_usec = report_collect(fleet, report->history);
        usec_t end_usec = usec_min(until_usec, (usec_t) g_get_real_time());
        usec_t wanted_usec = since_usec > 0 ? since_usec : usec_sub(end_usec, DEFAULT_SPAN_USEC);
        usec_t begin_usec = MAX(wanted_usec, recorded_usec);

        if (begin_usec >= end_usec)
                return error_set(error, -ENODATA, "No agent has a record of that time.");

        fleet_history_finish(report->history, begin_usec, end_usec);
        take_settings(report, fleet);
        list_silent_hosts(fleet, report->gaps);
        energy_list_gaps(report->history, report->gaps);
        return 0;
}

static void replay_acting(FleetReport *report, const Trace *trace, ReplayOptions options, ProgressBar *bar) {
        uint64_t work = 0;

        options.fleet.policy = POLICY_LARS;
        report->acting = fleet_history_new();
        report->acting_begin_usec = trace->begin_usec;
        report->n_ladders = N_SCENARIOS;
        for (size_t i = 0; i < N_SCENARIOS; i++) {
                ReplayOptions own = options;

                own.fleet.ignore_closed = i == CLOSINGS_IGNORED;
                own.fleet.history = i == CLOSINGS_HEEDED ? report->acting : NULL;
                report->ladders[i] =
                        ladder_new(&own, alternative_replay(trace, own, report->history, bar, NULL));
                work = MAX(work, report->ladders[i].chosen.score.work);
        }

        if (work > LADDER_WORK_MAX) {
                progress_bar_hide(bar);
                g_ptr_array_add(report->gaps,
                                xstrdup("Other values of MigrationCost= are left out, since replaying this "
                                        "much history at each would take too long."));
                return;
        }
        for (size_t i = 0; i < N_SCENARIOS; i++)
                ladder_complete(&report->ladders[i], trace, options, report->history, bar);
}

void fleet_report_replay(FleetReport *report) {
        _cleanup_(trace_freep) Trace *trace = export_trace(report->history);
        _cleanup_record_ Settings *settings = settings_new();
        ProgressBar bar = progress_bar_new(report->advising ? 1 + N_SCENARIOS * LADDER_STEPS : 1);
        ReplayOptions options = { .fleet = { settings, POLICY_NONE, .seed = 1, .ignore_closed = true },
                                  .scheduler = SCHEDULER_RECORDED };

        if (trace->vms->len == 0)
                return;

        settings->room = fleet_history_largest_room(report->history);
        if (report->advising) {
                settings->migration_cost_usec = report->cost_usec ?: settings->migration_cost_usec;
                settings->min_busy_hosts = report->min_busy_hosts;
                report->cost_usec = settings->migration_cost_usec;
        }
        report->no_moves = alternative_replay(trace, options, report->history, &bar, &report->replay);
        report->replayed = true;
        if (report->advising)
                replay_acting(report, trace, options, &bar);
}
