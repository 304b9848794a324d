/* SPDX-License-Identifier: LGPL-2.1-or-later */

/* What is worked out from a fleet's records: savings, closings, survival curves and replays. */

#include <math.h>

#include "base/alloc.h"
#include "sim/history/export.h"
#include "sim/history/survival.h"
#include "sim/history/totals.h"
#include "sim/replay/replay.h"
#include "sim/trace/example.h"
#include "tests/unit/test.h"

#define HOUR 3600.0
#define BEGIN_USEC (55 * USEC_PER_YEAR)
#define ROOM ((Resources){ 8, 8 * GIB })

#define _cleanup_fleet_history_ _cleanup_(fleet_history_freep)

static usec_t at(double hours) {
        return BEGIN_USEC + usec_from_seconds(hours * HOUR);
}

/* Of a VM that takes a quarter of a host. A negative birth is unknown. */
static void
stay(HostHistory *host, const char *id, double born, double arrived, double left, Ending ending) {
        host_history_add_life(host,
                              &(Life){ .vm_id = (char *) id,
                                       .size = { 2, GIB },
                                       .age_known = born >= 0,
                                       .born_usec = at(born >= 0 ? born : arrived),
                                       .arrived_usec = at(arrived),
                                       .left_usec = ending == ENDING_NONE ? 0 : at(left),
                                       .ending = ending });
}

static void decide(HostHistory *host, uint64_t id, double hours, Verdict verdict, const char *outcome) {
        host_history_add_decision(host,
                                  &(Decision){ .id = id,
                                               .time_usec = at(hours),
                                               .verdict = verdict,
                                               .benefit_seconds = (double) id * HOUR,
                                               .outcome = (char *) outcome });
}

static void
move(FleetHistory *history, const HostHistory *source, const char *id, double hours, uint64_t decision) {
        fleet_history_add_move(history,
                               (PastMove){ .time_usec = at(hours),
                                           .source = source,
                                           .vm_id = id,
                                           .outcome = "moved",
                                           .decision_id = decision });
}

static void assert_saved(const FleetHistory *history, size_t index, double hours, bool saving) {
        const MoveBatch *batch = history->batches->pdata[index];

        assert_near(batch->saved_seconds, hours * HOUR, 1e-3);
        assert_int_equal(batch->saving, saving);
}

TEST(a_move_saves_until_its_vm_ends_or_its_host_is_used_again) {
        _cleanup_fleet_history_ FleetHistory *history = fleet_history_new();
        HostHistory *a = fleet_history_add_host(history, "a", ROOM),
                    *b = fleet_history_add_host(history, "b", ROOM);

        /* Both are gone by 4, so the hours from 4 to 6 would have been empty anyway. */
        stay(a, "short", 0, 0, 1, ENDING_MIGRATED);
        stay(b, "short", 0, 1, 3, ENDING_EXITED);
        stay(a, "longer", 0, 0, 1, ENDING_MIGRATED);
        stay(b, "longer", 0, 1, 4, ENDING_EXITED);
        decide(a, 5, 0.9, VERDICT_MOVE, "moving");
        move(history, a, "short", 0.95, 5);
        move(history, a, "longer", 0.96, 5);
        /* The host is needed again at 9. */
        stay(a, "early", 6, 6, 7, ENDING_MIGRATED);
        stay(b, "early", 6, 7, 0, ENDING_NONE);
        move(history, a, "early", 6.9, 6);
        /* The first of these leaves a VM behind. */
        stay(a, "first", 9, 9, 10, ENDING_MIGRATED);
        stay(a, "second", 9, 9, 11, ENDING_MIGRATED);
        move(history, a, "first", 9.9, 0);
        move(history, a, "second", 10.9, 0);
        fleet_history_finish(history, at(0), at(12));

        assert_int_equal(history->batches->len, 4);
        assert_near(((MoveBatch *) history->batches->pdata[0])->expected->benefit_seconds, 5 * HOUR, 0);
        assert_saved(history, 0, 3, false);
        assert_saved(history, 1, 2, false);
        assert_saved(history, 2, 0, false);
        assert_saved(history, 3, 1, true);
        assert_near(fleet_history_totals(history).times.busy_seconds, (1 + 1 + 2 + 3 + 5) * HOUR, 1e-3);
}

TEST(a_host_is_closed_until_it_stays_or_is_empty) {
        _cleanup_fleet_history_ FleetHistory *history = fleet_history_new();
        HostHistory *host = fleet_history_add_host(history, "a", ROOM);

        decide(host, 1, 0, VERDICT_STAY, "stayed");
        decide(host, 2, 1, VERDICT_WAIT, "closed");
        host_history_add_decision(host,
                                  &(Decision){ .reason = REASON_REPAIR, .outcome = (char *) "stayed" });
        decide(host, 3, 2, VERDICT_MOVE, "moved");
        decide(host, 4, 3, VERDICT_STAY, "emptied");
        decide(host, 5, 4, VERDICT_MOVE, "advised");

        TimeSpan expected[] = { { at(1), at(3) }, { at(4), USEC_INFINITY } };
        assert_int_equal(host->closings->len, 2);
        assert_memory_equal(host->closings->data, expected, sizeof(expected));
}

/* At age 1 one of three ends, since the old VM isn't watched until 2. At 3 one of three does again. */
TEST(survival_counts_a_vm_only_at_the_ages_at_which_it_was_watched) {
        _cleanup_fleet_history_ FleetHistory *history = fleet_history_new();
        HostHistory *a = fleet_history_add_host(history, "a", ROOM),
                    *b = fleet_history_add_host(history, "b", ROOM);

        stay(a, "brief", 2, 2, 3, ENDING_EXITED);
        stay(a, "moved", 2, 2, 3, ENDING_MIGRATED);
        stay(b, "moved", 2, 3, 5, ENDING_EXITED);
        stay(a, "running", 2, 2, 0, ENDING_NONE);
        stay(a, "old", 0, 2, 0, ENDING_NONE);
        stay(a, "ageless", -1, 2, 2.5, ENDING_EXITED);
        fleet_history_finish(history, at(2), at(10));

        g_autoptr(GPtrArray) curves = survival_curves(history, 1);
        const SurvivalCurve *all = curves->pdata[0];
        assert_int_equal(all->n_vms, 4);
        assert_int_equal(all->points->len, 2);
        assert_near(g_array_index(all->points, SurvivalStep, 0).share, 2.0 / 3, 1e-9);
        assert_near(g_array_index(all->points, SurvivalStep, 1).share, 4.0 / 9, 1e-9);
        assert_near(survival_median_seconds(all), 3 * HOUR, 1e-3);
}

static Score replay_record(const FleetHistory *history, SimPolicy policy, bool ignore_closed) {
        _cleanup_(trace_freep) Trace *trace = export_trace(history);
        _cleanup_record_ Settings *settings = settings_new();

        settings->room = fleet_history_largest_room(history);
        return replay(trace,
                      &(ReplayOptions){ .fleet = { settings, policy, .ignore_closed = ignore_closed },
                                        .scheduler = SCHEDULER_RECORDED })
                .score;
}

/* Three hosts with an old VM each, for 100 hours. */
static FleetHistory *thin_fleet(bool blocked) {
        static const char *const names[] = { "a", "b", "c" };
        FleetHistory *history = fleet_history_new();

        for (size_t i = 0; i < ELEMENTSOF(names); i++) {
                HostHistory *host = fleet_history_add_host(history, names[i], ROOM);
                g_autoptr(GPtrArray) choices = g_ptr_array_new();
                Choice choice = { .vm_id = (char *) names[i], .blocker = (char *) "It has a GPU." };

                stay(host, names[i], -1, 0, 0, ENDING_NONE);
                g_ptr_array_add(choices, &choice);
                host_history_set_blockers(host, blocked ? &(Decision){ .choices = choices } : NULL);
        }
        fleet_history_finish(history, at(0), at(100));
        return history;
}

TEST(advice_that_stands_for_days_is_one_move_in_a_replay) {
        _cleanup_fleet_history_ FleetHistory *history = thin_fleet(false);
        Score score = replay_record(history, POLICY_LARS, false);

        assert_int_equal(score.migrations, 1);
        assert_near(score.host_seconds, 200 * HOUR, HOUR);
}

TEST(a_replay_leaves_blocked_vms_where_they_are) {
        _cleanup_fleet_history_ FleetHistory *history = thin_fleet(true);
        Score score = replay_record(history, POLICY_LARS, false);

        assert_int_equal(score.migrations, 0);
        assert_near(score.host_seconds, 300 * HOUR, 1e-3);
}

static ReplayResult simulate(FleetHistory *history, SimPolicy policy) {
        _cleanup_(trace_freep) Trace *trace = example_trace_generate(1, USEC_PER_DAY);
        _cleanup_record_ Settings *settings = settings_new();

        settings->room = (Resources){ 64, 256 * GIB };
        return replay(trace, &(ReplayOptions){ .fleet = { settings, policy, .history = history } });
}

/* A VM is paused for some milliseconds between its two stays, and the accounting counts it twice before
 * that. */
TEST(the_agents_records_agree_with_the_accounting) {
        _cleanup_fleet_history_ FleetHistory *history = fleet_history_new();
        ReplayResult result = simulate(history, POLICY_LARS);
        double mean_bound;

        fleet_history_lower_bound(history, &mean_bound, 1);
        assert_true(result.score.migrations > 0);
        assert_int_equal(history->moves->len, result.score.migrations);
        assert_near(fleet_history_totals(history).times.busy_seconds, result.score.host_seconds, 60);
        assert_near(mean_bound * span_seconds(fleet_history_span(history)), result.lower_bound_seconds, 60);
}

TEST(a_replay_with_no_moves_repeats_the_record) {
        _cleanup_fleet_history_ FleetHistory *history = fleet_history_new();
        ReplayResult result = simulate(history, POLICY_NONE);

        assert_near(replay_record(history, POLICY_NONE, true).host_seconds, result.score.host_seconds, 1e-3);
}

int main(void) {
        const struct CMUnitTest tests[] = {
                cmocka_unit_test(a_move_saves_until_its_vm_ends_or_its_host_is_used_again),
                cmocka_unit_test(a_host_is_closed_until_it_stays_or_is_empty),
                cmocka_unit_test(survival_counts_a_vm_only_at_the_ages_at_which_it_was_watched),
                cmocka_unit_test(advice_that_stands_for_days_is_one_move_in_a_replay),
                cmocka_unit_test(a_replay_leaves_blocked_vms_where_they_are),
                cmocka_unit_test(the_agents_records_agree_with_the_accounting),
                cmocka_unit_test(a_replay_with_no_moves_repeats_the_record),
        };

        return cmocka_run_group_tests(tests, NULL, NULL);
}
