/* SPDX-License-Identifier: LGPL-2.1-or-later */
#include <math.h>

#include "base/alloc.h"
#include "sim/history.h"
#include "sim/replay.h"
#include "sim/survival.h"
#include "sim/workload.h"
#include "tests/unit/test.h"

#define HOUR 3600.0
#define BEGIN_USEC (55 * USEC_PER_YEAR)
#define ROOM ((Resources){ 8, 8 * GIB })

#define _cleanup_chronicle_ _cleanup_(chronicle_freep)

static usec_t at(double hours) {
        return BEGIN_USEC + usec_from_seconds(hours * HOUR);
}

/* Of a VM that takes a quarter of a host. A negative birth is unknown. */
static void stay(HostLog *host, const char *id, double born, double arrived, double left, Ending ending) {
        host_log_add_life(host,
                          &(Life){ .vm_id = (char *) id,
                                   .size = { 2, GIB },
                                   .age_known = born >= 0,
                                   .born_usec = at(born >= 0 ? born : arrived),
                                   .arrived_usec = at(arrived),
                                   .left_usec = ending == ENDING_NONE ? 0 : at(left),
                                   .ending = ending });
}

static void decide(HostLog *host, uint64_t id, double hours, Verdict verdict, const char *outcome) {
        host_log_add_decision(host,
                              &(Decision){ .id = id,
                                           .time_usec = at(hours),
                                           .verdict = verdict,
                                           .benefit_seconds = (double) id * HOUR,
                                           .outcome = (char *) outcome });
}

static void
move(Chronicle *chronicle, const HostLog *source, const char *id, double hours, uint64_t decision) {
        chronicle_add_move(chronicle,
                           (PastMove){ .time_usec = at(hours),
                                       .source = source,
                                       .vm_id = id,
                                       .outcome = "moved",
                                       .decision_id = decision });
}

static void assert_saved(const Chronicle *chronicle, size_t index, double hours, bool saving) {
        const Emptying *emptying = chronicle->emptyings->pdata[index];

        assert_near(emptying->saved_seconds, hours * HOUR, 1e-3);
        assert_int_equal(emptying->saving, saving);
}

TEST(a_move_saves_until_its_vm_ends_or_its_host_is_used_again) {
        _cleanup_chronicle_ Chronicle *chronicle = chronicle_new();
        HostLog *a = chronicle_add_host(chronicle, "a", ROOM), *b = chronicle_add_host(chronicle, "b", ROOM);

        /* Both are gone by 4, so the hours from 4 to 6 would have been empty anyway. */
        stay(a, "short", 0, 0, 1, ENDING_MIGRATED);
        stay(b, "short", 0, 1, 3, ENDING_EXITED);
        stay(a, "longer", 0, 0, 1, ENDING_MIGRATED);
        stay(b, "longer", 0, 1, 4, ENDING_EXITED);
        decide(a, 5, 0.9, VERDICT_MOVE, "moving");
        move(chronicle, a, "short", 0.95, 5);
        move(chronicle, a, "longer", 0.96, 5);
        /* The host is needed again at 9. */
        stay(a, "early", 6, 6, 7, ENDING_MIGRATED);
        stay(b, "early", 6, 7, 0, ENDING_NONE);
        move(chronicle, a, "early", 6.9, 6);
        /* The first of these leaves a VM behind. */
        stay(a, "first", 9, 9, 10, ENDING_MIGRATED);
        stay(a, "second", 9, 9, 11, ENDING_MIGRATED);
        move(chronicle, a, "first", 9.9, 0);
        move(chronicle, a, "second", 10.9, 0);
        chronicle_finish(chronicle, at(0), at(12));

        assert_int_equal(chronicle->emptyings->len, 4);
        assert_near(((Emptying *) chronicle->emptyings->pdata[0])->promise->benefit_seconds, 5 * HOUR, 0);
        assert_saved(chronicle, 0, 3, false);
        assert_saved(chronicle, 1, 2, false);
        assert_saved(chronicle, 2, 0, false);
        assert_saved(chronicle, 3, 1, true);
        assert_near(chronicle_busy_seconds(chronicle), (1 + 1 + 2 + 3 + 5) * HOUR, 1e-3);
}

TEST(a_host_is_closed_until_it_stays_or_is_empty) {
        _cleanup_chronicle_ Chronicle *chronicle = chronicle_new();
        HostLog *host = chronicle_add_host(chronicle, "a", ROOM);

        decide(host, 1, 0, VERDICT_STAY, "stayed");
        decide(host, 2, 1, VERDICT_WAIT, "closed");
        host_log_add_decision(host, &(Decision){ .reason = REASON_REPAIR, .outcome = (char *) "stayed" });
        decide(host, 3, 2, VERDICT_MOVE, "moved");
        decide(host, 4, 3, VERDICT_STAY, "emptied");
        decide(host, 5, 4, VERDICT_MOVE, "advised");

        Span expected[] = { { at(1), at(3) }, { at(4), USEC_INFINITY } };
        assert_int_equal(host->closings->len, 2);
        assert_memory_equal(host->closings->data, expected, sizeof(expected));
}

/* At age 1 one of three ends, since the old VM isn't watched until 2. At 3 one of three does again. */
TEST(survival_counts_a_vm_only_at_the_ages_at_which_it_was_watched) {
        _cleanup_chronicle_ Chronicle *chronicle = chronicle_new();
        HostLog *a = chronicle_add_host(chronicle, "a", ROOM), *b = chronicle_add_host(chronicle, "b", ROOM);

        stay(a, "brief", 2, 2, 3, ENDING_EXITED);
        stay(a, "moved", 2, 2, 3, ENDING_MIGRATED);
        stay(b, "moved", 2, 3, 5, ENDING_EXITED);
        stay(a, "running", 2, 2, 0, ENDING_NONE);
        stay(a, "old", 0, 2, 0, ENDING_NONE);
        stay(a, "ageless", -1, 2, 2.5, ENDING_EXITED);
        chronicle_finish(chronicle, at(2), at(10));

        g_autoptr(GPtrArray) curves = survival_curves(chronicle, 1);
        const SurvivalCurve *all = curves->pdata[0];
        assert_int_equal(all->n_vms, 4);
        assert_int_equal(all->points->len, 2);
        assert_near(g_array_index(all->points, SurvivalPoint, 0).share, 2.0 / 3, 1e-9);
        assert_near(g_array_index(all->points, SurvivalPoint, 1).share, 4.0 / 9, 1e-9);
        assert_near(survival_median_seconds(all), 3 * HOUR, 1e-3);
}

static Score replay_record(const Chronicle *chronicle, Policy policy, bool ignore_closed) {
        _cleanup_(trace_freep) Trace *trace = history_trace(chronicle);
        _cleanup_record_ Settings *settings = settings_new();

        settings->room = chronicle_largest_room(chronicle);
        return replay(trace,
                      &(ReplayOptions){ .fleet = { settings, policy, .ignore_closed = ignore_closed },
                                        .scheduler = SCHEDULER_RECORDED })
                .score;
}

/* Three hosts with an old VM each, for 100 hours. */
static Chronicle *thin_fleet(bool blocked) {
        static const char *const names[] = { "a", "b", "c" };
        Chronicle *chronicle = chronicle_new();

        for (size_t i = 0; i < ELEMENTSOF(names); i++) {
                HostLog *host = chronicle_add_host(chronicle, names[i], ROOM);
                g_autoptr(GPtrArray) choices = g_ptr_array_new();
                Choice choice = { .vm_id = (char *) names[i], .blocker = (char *) "It has a GPU." };

                stay(host, names[i], -1, 0, 0, ENDING_NONE);
                g_ptr_array_add(choices, &choice);
                host_log_set_blockers(host, blocked ? &(Decision){ .choices = choices } : NULL);
        }
        chronicle_finish(chronicle, at(0), at(100));
        return chronicle;
}

TEST(advice_that_stands_for_days_is_one_move_in_a_replay) {
        _cleanup_chronicle_ Chronicle *chronicle = thin_fleet(false);
        Score score = replay_record(chronicle, POLICY_LARS, false);

        assert_int_equal(score.migrations, 1);
        assert_near(score.host_seconds, 200 * HOUR, HOUR);
}

TEST(a_replay_leaves_blocked_vms_where_they_are) {
        _cleanup_chronicle_ Chronicle *chronicle = thin_fleet(true);
        Score score = replay_record(chronicle, POLICY_LARS, false);

        assert_int_equal(score.migrations, 0);
        assert_near(score.host_seconds, 300 * HOUR, 1e-3);
}

static ReplayResult simulate(Chronicle *chronicle, Policy policy) {
        _cleanup_(trace_freep) Trace *trace = workload_generate(1, USEC_PER_DAY);
        _cleanup_record_ Settings *settings = settings_new();

        settings->room = (Resources){ 64, 256 * GIB };
        return replay(trace, &(ReplayOptions){ .fleet = { settings, policy, .chronicle = chronicle } });
}

/* A VM is paused for some milliseconds between its two stays, and the ledger counts it twice before that. */
TEST(the_agents_records_agree_with_the_ledger) {
        _cleanup_chronicle_ Chronicle *chronicle = chronicle_new();
        ReplayResult result = simulate(chronicle, POLICY_LARS);
        double mean_bound;

        chronicle_lower_bound(chronicle, &mean_bound, 1);
        assert_true(result.score.migrations > 0);
        assert_int_equal(chronicle->moves->len, result.score.migrations);
        assert_near(chronicle_busy_seconds(chronicle), result.score.host_seconds, 60);
        assert_near(mean_bound * span_seconds(chronicle_span(chronicle)), result.lower_bound_seconds, 60);
}

TEST(a_replay_with_no_moves_repeats_the_record) {
        _cleanup_chronicle_ Chronicle *chronicle = chronicle_new();
        ReplayResult result = simulate(chronicle, POLICY_NONE);

        assert_near(
                replay_record(chronicle, POLICY_NONE, true).host_seconds, result.score.host_seconds, 1e-3);
}

int main(void) {
        const struct CMUnitTest tests[] = {
                cmocka_unit_test(a_move_saves_until_its_vm_ends_or_its_host_is_used_again),
                cmocka_unit_test(a_host_is_closed_until_it_stays_or_is_empty),
                cmocka_unit_test(survival_counts_a_vm_only_at_the_ages_at_which_it_was_watched),
                cmocka_unit_test(advice_that_stands_for_days_is_one_move_in_a_replay),
                cmocka_unit_test(a_replay_leaves_blocked_vms_where_they_are),
                cmocka_unit_test(the_agents_records_agree_with_the_ledger),
                cmocka_unit_test(a_replay_with_no_moves_repeats_the_record),
        };

        return cmocka_run_group_tests(tests, NULL, NULL);
}
