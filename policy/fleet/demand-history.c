/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* Samples the fleet's demand, stores it, and forecasts it from the past moments that are like this one. */

#include "policy/fleet/demand-history.h"

#include <math.h>
#include <stdio.h>

#include "base/alloc.h"

#define DAY_PERIODS ((size_t) (USEC_PER_DAY / DEMAND_PERIOD_USEC))
#define WEEK_PERIODS (7 * DAY_PERIODS)
/* Three weeks and a day, so that each hour of the week has been seen three times, with what followed it. */
#define PERIODS_MAX (3 * WEEK_PERIODS + DAY_PERIODS)
/* Rows are stored under keys that come round again, so each new one replaces one that is too old. */
#define ROW_KEYS (PERIODS_MAX / DEMAND_ROW_PERIODS + 1)

/* Demand is remembered for weeks, so no peer counts for more hosts like this one than these. */
#define PEER_HOSTS_MAX 8
/* Far beyond any fleet. The sum of so many GiB over all periods is still a count of bytes. */
#define SANE_CHANGE_MAX 1e6

/* A past moment's weight falls by a factor of e in a week. That at the same time of day is this much more,
 * and that on the same weekday this much more again. */
#define SAME_HOUR_WEIGHT 8.0
#define SAME_WEEKDAY_WEIGHT 60.0
#define SAME_HOUR_PERIODS 8.0
/* Demand is compared with its mean over about this long. */
#define MEAN_PERIODS 96.0
/* What is assumed without a history counts as this many past moments. */
#define PRIOR_MOMENTS 4.0
/* A fleet with no history counts as watched for this long, in multiples of MigrationCost=. */
#define KNOWN_COSTS 32.0
/* A rise is usual only once this many days can tell. */
#define USUAL_DAYS_MIN 2

typedef enum DemandKind {
        DEMAND_VCPUS,
        DEMAND_GIB,
        DEMAND_KIND_COUNT,
} DemandKind;

/* Its figures count only if it was watched from its start to its end. */
typedef struct DemandPeriod {
        bool watched;
        float change[DEMAND_KIND_COUNT];
        float peak[DEMAND_KIND_COUNT];
} DemandPeriod;

struct DemandHistory {
        GArray *periods; /* DemandPeriod, the oldest first. The last is the present one. */
        uint64_t first;  /* the number of the oldest, counted from the start of the clock */
        bool watching;   /* at the last notice, the fleet could be seen */
};

DEFINE_SCHEMA(demand_row_schema,
              DemandRow,
              TIME_FIELD("BeginUSec", DemandRow, begin_usec),
              DOUBLES_FIELD("Watched", DemandRow, watched),
              DOUBLES_FIELD("VCPUsChange", DemandRow, vcpus_change),
              DOUBLES_FIELD("VCPUsPeak", DemandRow, vcpus_peak),
              DOUBLES_FIELD("GiBChange", DemandRow, gib_change),
              DOUBLES_FIELD("GiBPeak", DemandRow, gib_peak));

DemandHistory *demand_history_new(void) {
        DemandHistory *history = new0(DemandHistory, 1);

        history->periods = g_array_new(false, true, sizeof(DemandPeriod));
        return history;
}

void demand_history_free(DemandHistory *history) {
        g_array_unref(history->periods);
        free(history);
}

static DemandPeriod *period_at(const DemandHistory *history, size_t index) {
        return &g_array_index(history->periods, DemandPeriod, index);
}

static double amount_of(Resources size, DemandKind kind) {
        return kind == DEMAND_VCPUS ? (double) size.vcpus : (double) size.memory_bytes / GIB;
}

/* --- Sampling and storing --- */

/* Returns the period of that number, for which the list grows at either end. It stays within PERIODS_MAX if
 * the number is later than any so far, and the caller sees to that otherwise. */
static DemandPeriod *ensure_period(DemandHistory *history, uint64_t number) {
        GArray *periods = history->periods;

        if (periods->len == 0 || number >= history->first + periods->len + PERIODS_MAX) {
                g_array_set_size(periods, 0);
                history->first = number;
        }
        for (; history->first > number; history->first--)
                g_array_prepend_vals(periods, &(DemandPeriod){ 0 }, 1);
        if (number >= history->first + periods->len)
                g_array_set_size(periods, (unsigned) (number - history->first + 1));
        if (periods->len > PERIODS_MAX) {
                history->first += periods->len - PERIODS_MAX;
                g_array_remove_range(periods, 0, periods->len - PERIODS_MAX);
        }
        return period_at(history, number - history->first);
}

static void store_row(const Agent *agent, uint64_t row_number) {
        const DemandHistory *history = agent->demand_history;
        _cleanup_record_ DemandRow *row = record_new(&demand_row_schema);
        char key[16];

        row->begin_usec = row_number * DEMAND_ROW_PERIODS * DEMAND_PERIOD_USEC;
        for (size_t i = 0; i < DEMAND_ROW_PERIODS; i++) {
                uint64_t number = row_number * DEMAND_ROW_PERIODS + i;

                if (number < history->first || number + 1 >= history->first + history->periods->len)
                        continue;

                const DemandPeriod *period = period_at(history, number - history->first);
                row->watched[i] = period->watched;
                row->vcpus_change[i] = period->change[DEMAND_VCPUS];
                row->vcpus_peak[i] = period->peak[DEMAND_VCPUS];
                row->gib_change[i] = period->change[DEMAND_GIB];
                row->gib_peak[i] = period->peak[DEMAND_GIB];
        }
        (void) snprintf(key, sizeof(key), "%u", (unsigned) (row_number % ROW_KEYS));
        actions_store(agent->actions, TABLE_DEMAND, key, row, false, 0);
}

static bool change_is_sane(double change, double peak) {
        return fabs(change) <= SANE_CHANGE_MAX && peak >= 0 && peak <= SANE_CHANGE_MAX;
}

void demand_history_restore(Agent *agent, const DemandRow *row) {
        uint64_t present = agent->now_usec / DEMAND_PERIOD_USEC;
        /* The clock may have been set a little since. */
        uint64_t first = usec_add(row->begin_usec, DEMAND_PERIOD_USEC / 2) / DEMAND_PERIOD_USEC;

        for (size_t i = 0; i < DEMAND_ROW_PERIODS; i++)
                if (row->watched[i] == 1 && first + i < present && first + i + PERIODS_MAX > present &&
                    change_is_sane(row->vcpus_change[i], row->vcpus_peak[i]) &&
                    change_is_sane(row->gib_change[i], row->gib_peak[i]))
                        *ensure_period(agent->demand_history, first + i) =
                                (DemandPeriod){ true,
                                                { (float) row->vcpus_change[i], (float) row->gib_change[i] },
                                                { (float) row->vcpus_peak[i], (float) row->gib_peak[i] } };
}

static bool is_quiet(const DemandPeriod *period) {
        for (DemandKind kind = 0; kind < DEMAND_KIND_COUNT; kind++)
                if (period->change[kind] != 0 || period->peak[kind] != 0)
                        return false;
        return true;
}

/* Returns the present period. Those that have passed without a notice saw no change, if the fleet could be
 * seen. Quiet ones are stored only when their row is full, so that an idle host seldom writes. */
static DemandPeriod *advance(const Agent *agent) {
        DemandHistory *history = agent->demand_history;
        uint64_t present = agent->now_usec / DEMAND_PERIOD_USEC;
        uint64_t next = history->first + history->periods->len;

        if (present < next)
                return period_at(history, history->periods->len - 1);

        if (!history->watching)
                return ensure_period(history, present);

        bool quiet = is_quiet(period_at(history, history->periods->len - 1));
        DemandPeriod *period = ensure_period(history, present);
        uint64_t last_row = (next - 1) / DEMAND_ROW_PERIODS;

        for (uint64_t number = MAX(next, history->first); number <= present; number++)
                period_at(history, number - history->first)->watched = true;
        for (uint64_t row = MAX(last_row, history->first / DEMAND_ROW_PERIODS);
             row < present / DEMAND_ROW_PERIODS;
             row++)
                store_row(agent, row);
        if (!quiet && last_row == present / DEMAND_ROW_PERIODS)
                store_row(agent, last_row);
        return period;
}

/* A host whose peers all sleep has the whole fleet's demand before it. */
static bool sees_fleet(const Agent *agent) {
        return !agent->status.sleeping &&
               (agent->summaries->len > 0 || (agent->started && list_length(agent->sleepers) > 0));
}

void demand_history_update(Agent *agent) {
        DemandPeriod *period = advance(agent);

        agent->demand_history->watching = sees_fleet(agent);
        if (period->watched && !agent->demand_history->watching) {
                period->watched = false;
                store_row(agent, agent->now_usec / DEMAND_PERIOD_USEC / DEMAND_ROW_PERIODS);
        }
}

static Resources believable(const Agent *agent, Resources used) {
        return (Resources){ MIN(used.vcpus, PEER_HOSTS_MAX * agent->room.vcpus),
                            MIN(used.memory_bytes, PEER_HOSTS_MAX * agent->room.memory_bytes) };
}

bool demand_change_in(const Agent *agent, const Notice *notice, Resources *ret_from, Resources *ret_to) {
        Resources from = { 0 }, to = { 0 };

        if (notice->kind == NOTICE_VM_ADDED)
                to = notice->vm->life.size;
        else if (notice->kind == NOTICE_VM_REMOVED)
                from = notice->vm->life.size;
        else if (notice->kind == NOTICE_PEER_SUMMARY && notice->old_summary && notice->new_summary) {
                from = notice->old_summary->used;
                to = notice->new_summary->used;
        } else
                return false;

        *ret_from = believable(agent, from);
        *ret_to = believable(agent, to);
        return true;
}

void demand_history_on_notice(Agent *agent, const Notice *notice) {
        Resources from, to;

        demand_history_update(agent);

        DemandPeriod *period = period_at(agent->demand_history, agent->demand_history->periods->len - 1);
        if (!period->watched || !demand_change_in(agent, notice, &from, &to))
                return;

        for (DemandKind kind = 0; kind < DEMAND_KIND_COUNT; kind++) {
                period->change[kind] += (float) (amount_of(to, kind) - amount_of(from, kind));
                period->peak[kind] = MAX(period->peak[kind], period->change[kind]);
        }
}

/* --- Forecasting --- */

/* 1 at each multiple of `cycle`, and 0 some hours away from it. */
static double nearness(size_t lag, size_t cycle) {
        double distance = (double) MIN(lag % cycle, cycle - lag % cycle);

        return lag < cycle / 2 ? 0 : fmax(1 - distance / SAME_HOUR_PERIODS, 0);
}

static double likeness(size_t lag) {
        return 1 + SAME_HOUR_WEIGHT * nearness(lag, DAY_PERIODS) +
               SAME_WEEKDAY_WEIGHT * nearness(lag, WEEK_PERIODS);
}

/* The weight of the moment that lies so many periods back. */
static double weight_of_lag(size_t lag) {
        return likeness(lag) * exp(-(double) lag / WEEK_PERIODS);
}

/* Days fade by whole weeks, or the five working days since would outvote the last Saturday. */
static double weight_of_day(size_t lag) {
        size_t n_weeks = (lag - 1) / WEEK_PERIODS;

        return likeness(lag) * exp(-(double) n_weeks);
}

/* The start of a past period, with what followed it. */
typedef struct PastMoment {
        double excess; /* of demand over its recent mean, in hosts */
        size_t lasted; /* whole periods, before demand had risen by the spare room or wasn't watched */
        bool used_up;  /* the first of those */
} PastMoment;

/* Sets each moment's excess, and returns the present one. */
static double find_excesses(const Agent *agent, PastMoment *moments) {
        const DemandHistory *history = agent->demand_history;
        double per_host[DEMAND_KIND_COUNT], excess = 0;

        for (DemandKind kind = 0; kind < DEMAND_KIND_COUNT; kind++)
                per_host[kind] = 1 / fmax(amount_of(agent->room, kind), 1e-3) / DEMAND_KIND_COUNT;
        for (size_t i = 0; i < history->periods->len; i++) {
                moments[i].excess = excess;
                excess *= 1 - 1 / MEAN_PERIODS;
                for (DemandKind kind = 0; kind < DEMAND_KIND_COUNT; kind++)
                        excess += period_at(history, i)->change[kind] * per_host[kind];
        }
        return excess;
}

/* Shortens how long each moment's room lasted to the time that this much of one kind did. It goes back in
 * time with a stack of the peaks ahead that are higher than all before them, the nearest on top. */
static void find_rises(const DemandHistory *history, DemandKind kind, double spare, PastMoment *moments) {
        typedef struct {
                size_t index;
                double level;
        } Peak;
        size_t end = history->periods->len - 1, n_peaks = 0;
        g_autofree Peak *peaks = g_new(Peak, end + 1);
        double level = 0;

        for (size_t i = end; i-- > 0;) {
                const DemandPeriod *period = period_at(history, i);

                if (!period->watched)
                        n_peaks = 0;
                level -= period->change[kind];
                while (n_peaks > 0 && peaks[n_peaks - 1].level <= level + period->peak[kind])
                        n_peaks--;
                peaks[n_peaks++] = (Peak){ i, level + period->peak[kind] };

                size_t n_above = 0;
                for (size_t high = n_peaks; n_above < high;) {
                        size_t middle = (n_above + high) / 2;

                        if (peaks[middle].level > level + spare)
                                n_above = middle + 1;
                        else
                                high = middle;
                }
                if (n_above > 0 && peaks[n_above - 1].index - i < moments[i].lasted) {
                        moments[i].lasted = peaks[n_above - 1].index - i;
                        moments[i].used_up = true;
                }
        }
}

/* A fleet's habits change. Those that have been watched for a time have even odds of holding as long again.
 */
static void doubt_far_future(const Agent *agent, const TimeGrid *grid, double curve[static GRID_POINTS]) {
        double known_seconds = KNOWN_COSTS * agent_migration_cost_seconds(agent);

        ARRAY_FOREACH(const DemandPeriod, period, agent->demand_history->periods)
                known_seconds += period->watched ? usec_to_seconds(DEMAND_PERIOD_USEC) : 0;
        for (size_t step = 1; step < GRID_POINTS; step++)
                curve[step] *= known_seconds / (known_seconds + grid->at[step]);
}

void demand_history_refine(const Agent *agent,
                           Resources spare,
                           const TimeGrid *grid,
                           double curve[static GRID_POINTS]) {
        const DemandHistory *history = agent->demand_history;
        double used_up[GRID_POINTS + 1] = { 0 }, watched[GRID_POINTS + 1] = { 0 }, variance = 1e-6;

        doubt_far_future(agent, grid, curve);
        if (history->periods->len < 2)
                return;

        size_t count = history->periods->len - 1;
        g_autofree PastMoment *moments = g_new0(PastMoment, count + 1);
        double excess = find_excesses(agent, moments);

        for (size_t i = count; i-- > 0;) {
                moments[i].lasted = period_at(history, i)->watched ? moments[i + 1].lasted + 1 : 0;
                variance += moments[i].excess * moments[i].excess / (double) count;
        }
        for (DemandKind kind = 0; kind < DEMAND_KIND_COUNT; kind++)
                find_rises(history, kind, amount_of(spare, kind), moments);

        /* A life table of spare room, whose bins are the steps of the grid. */
        for (size_t i = 0, step = 1; i < count; i++) {
                const PastMoment *moment = &moments[i];
                double distance = moment->excess - excess;
                /* When in a period the room ran out isn't known, so the moments spread that evenly. */
                double part = moment->used_up ? ((double) (i * 5 % 16) + 0.5) / 16 : 0;
                double seconds = ((double) moment->lasted + part) * usec_to_seconds(DEMAND_PERIOD_USEC);
                double weight = weight_of_lag(count - i) * exp(-2 * distance * distance / variance);

                while (step > 1 && grid->at[step - 1] > seconds)
                        step--;
                while (step < GRID_POINTS && grid->at[step] <= seconds)
                        step++;
                watched[moment->used_up ? step : step - 1] += weight;
                used_up[step] += moment->used_up ? weight : 0;
        }

        for (size_t step = GRID_POINTS - 1; step > 0; step--) {
                double assumed = curve[step - 1] > 0 ? curve[step] / curve[step - 1] : 0;

                watched[step] += watched[step + 1];
                curve[step] = (watched[step] - used_up[step] + PRIOR_MOMENTS * assumed) /
                              (watched[step] + PRIOR_MOMENTS);
        }
        for (size_t step = 1; step < GRID_POINTS; step++)
                curve[step] *= curve[step - 1];
}

typedef struct PastRise {
        double amount;
        double weight;
} PastRise;

static int compare_rises(const void *a, const void *b) {
        double left = ((const PastRise *) a)->amount, right = ((const PastRise *) b)->amount;

        return (left > right) - (left < right);
}

/* The weighted median, over the past days, of the largest rise within the periods from this time on. */
static double usual_rise(const Agent *agent, DemandKind kind, size_t n_periods) {
        const DemandHistory *history = agent->demand_history;
        uint64_t present = agent->now_usec / DEMAND_PERIOD_USEC,
                 end = history->first + history->periods->len;
        PastRise rises[PERIODS_MAX / DAY_PERIODS];
        size_t n_days = 0;
        double half = 0;

        for (size_t lag = DAY_PERIODS; lag <= PERIODS_MAX && history->first + lag <= present;
             lag += DAY_PERIODS) {
                PastRise rise = { 0, weight_of_day(lag) };
                bool watched = present - lag + n_periods <= end;
                double level = 0;

                for (size_t i = 0; watched && i < n_periods; i++) {
                        const DemandPeriod *period = period_at(history, present - lag + i - history->first);

                        watched = period->watched;
                        rise.amount = fmax(rise.amount, level + period->peak[kind]);
                        level += period->change[kind];
                }
                if (watched) {
                        rises[n_days++] = rise;
                        half += rise.weight / 2;
                }
        }
        if (n_days < USUAL_DAYS_MIN)
                return 0;

        size_t day = 0;
        qsort(rises, n_days, sizeof(PastRise), compare_rises);
        for (; day + 1 < n_days && rises[day].weight < half; day++)
                half -= rises[day].weight;

        /* The part of it that has come already is no longer ahead. */
        double come = present + 1 == end ? period_at(history, history->periods->len - 1)->change[kind] : 0;
        return fmax(rises[day].amount - fmax(come, 0), 0);
}

Resources demand_history_usual_rise(const Agent *agent, usec_t ahead_usec) {
        size_t n_periods = (agent->now_usec % DEMAND_PERIOD_USEC + ahead_usec) / DEMAND_PERIOD_USEC + 1;

        return (Resources){ (uint64_t) usual_rise(agent, DEMAND_VCPUS, n_periods),
                            (uint64_t) (usual_rise(agent, DEMAND_GIB, n_periods) * GIB) };
}
