/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* Fills in the record's totals and alternatives, and cuts the history into equal parts for its timelines. */

#include "cli/report/record.h"

#include <math.h>

#include "base/alloc.h"
#include "sim/history/totals.h"

#define PARTS_MAX 200
/* Of all hosts together. In a large fleet each host's time is cut into fewer parts. */
#define PERIODS_MAX 10000
/* Neighbouring parts become one period if their loads are the same to within one of this many levels. */
#define LOAD_LEVELS 20

static usec_t part_begin_usec(const FleetHistory *history, size_t part, size_t count) {
        return history->begin_usec + (history->end_usec - history->begin_usec) * part / count;
}

/* `source` may be a replay of `history`, which began at the real time `begin_usec`. */
static void spread_busy_hosts(const FleetHistory *history,
                              const FleetHistory *source,
                              usec_t begin_usec,
                              double means[static PARTS_MAX]) {
        int64_t shift_usec = (int64_t) begin_usec - (int64_t) source->begin_usec;

        LIST_FOREACH(const HostHistory, host, source->hosts)
                ARRAY_FOREACH(const Occupancy, occupancy, host->occupancies)
                        fleet_history_spread(
                                history,
                                (TimeSpan){ usec_shift(occupancy->span.from_usec, shift_usec),
                                            usec_shift(occupancy->span.until_usec, shift_usec) },
                                occupancy->n_vms > 0,
                                means,
                                PARTS_MAX);
}

static void add_timeline(ShownReport *shown, const FleetReport *report) {
        const FleetHistory *history = report->history;
        double busy[PARTS_MAX] = { 0 }, off[PARTS_MAX] = { 0 }, acting[PARTS_MAX] = { 0 };

        spread_busy_hosts(history, history, history->begin_usec, busy);
        if (report->acting)
                spread_busy_hosts(history, report->acting, report->acting_begin_usec, acting);
        LIST_FOREACH(const HostHistory, host, history->hosts)
                ARRAY_FOREACH(const TimeSpan, period, host->sleeps)
                        fleet_history_spread(history, *period, 1, off, PARTS_MAX);

        for (size_t i = 0; i < PARTS_MAX; i++) {
                ShownTimelinePart part = { part_begin_usec(history, i, PARTS_MAX),
                                           busy[i],
                                           off[i],
                                           report->acting ? acting[i] : -1 };

                list_append(&shown->timeline, record_from(&shown_timeline_part_schema, &part));
        }
}

/* Returns what the host mostly was in the part, or NULL if that isn't known. */
static const char *state_of(const HostPart *part) {
        double empty = part->known - part->busy - part->off;

        if (part->known < 0.5)
                return NULL;
        if (part->busy >= fmax(empty, part->off))
                return part->closed > part->busy / 2 ? "closed" : "open";
        return part->off > empty ? "off" : "empty";
}

static void add_periods(ShownHostHistory *shown, const FleetHistory *history, const HostHistory *host) {
        size_t count = CLAMP(PERIODS_MAX / history->hosts->len, 1, PARTS_MAX);
        HostPart parts[PARTS_MAX];
        ShownPeriod *last = NULL;

        host_history_parts(history, host, parts, count);
        for (size_t i = 0; i < count; i++) {
                const char *state = state_of(&parts[i]);
                bool busy = streq(state, "open") || streq(state, "closed");
                double load = busy ? fmax(round(parts[i].load * LOAD_LEVELS), 1) / LOAD_LEVELS : 0;

                if (!state) {
                        last = NULL;
                        continue;
                }
                if (!last || !streq(last->state, state) || last->load != load) {
                        last = record_new(&shown_period_schema);
                        *last = (ShownPeriod){ part_begin_usec(history, i, count), 0, xstrdup(state), load };
                        list_append(&shown->periods, last);
                }
                last->until_usec = part_begin_usec(history, i + 1, count);
        }
}

static void add_hosts(ShownReport *shown, const FleetHistory *history) {
        LIST_FOREACH(const HostHistory, host, history->hosts) {
                ShownHostHistory *own = record_new(&shown_host_history_schema);
                HostTimes times = host_history_times(history, host);

                *own = (ShownHostHistory){ xstrdup(host->name), times.empty_seconds, times.off_seconds };
                add_periods(own, history, host);
                list_append(&shown->hosts, own);
        }
}

static void add_ladder(ShownReport *shown, const Ladder *ladder, const Alternative *no_moves) {
        for (size_t i = 0; i < ladder->n_steps; i++) {
                const Alternative *step = &ladder->steps[i];
                Saving saving = alternative_saving(step, no_moves);
                ShownAlternative alternative = { .migration_cost_usec = step->cost_usec,
                                                 .closings_heeded = !ladder->ignore_closed,
                                                 .saved_seconds = saving.seconds,
                                                 .kwh = saving.energy.kwh,
                                                 .money = saving.energy.money,
                                                 .migrations = step->score.migrations,
                                                 .moved_bytes = step->score.moved_bytes,
                                                 .downtime_usec = step->score.downtime_usec };

                list_append(&shown->alternatives, record_from(&shown_alternative_schema, &alternative));
        }
}

static char *join_lines(const GPtrArray *lines) {
        GString *text = g_string_new(NULL);

        LIST_FOREACH(const char, line, lines)
                g_string_append_printf(text, "%s%s", text->len > 0 ? "\n" : "", line);
        return g_string_free(text, false);
}

ShownReport *report_to_record(const FleetReport *report) {
        const FleetHistory *history = report->history;
        FleetTotals totals = fleet_history_totals(history);
        ShownReport *shown = record_new(&shown_report_schema);

        *shown = (ShownReport){ .made_usec = history->end_usec,
                                .since_usec = history->begin_usec,
                                .until_usec = history->end_usec,
                                .gaps = join_lines(report->gaps),
                                .busy_seconds = totals.times.busy_seconds,
                                .empty_seconds = totals.times.empty_seconds,
                                .off_seconds = totals.times.off_seconds,
                                .migrations = totals.migrations,
                                .moved_bytes = totals.moved_bytes,
                                .has_watts = totals.rates.mean_watts > 0,
                                .has_price = totals.rates.mean_price.known,
                                .currency = xstrdup(totals.rates.mean_price.currency),
                                .off_kwh = totals.off.kwh,
                                .off_money = totals.off.money,
                                .empty_kwh = totals.empty.kwh,
                                .empty_money = totals.empty.money,
                                .migration_cost_usec = report->cost_usec };
        for (size_t i = 0; i < report->n_ladders; i++)
                add_ladder(shown, &report->ladders[i], &report->no_moves);
        add_timeline(shown, report);
        add_hosts(shown, history);
        return shown;
}
