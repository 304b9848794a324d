/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* What the operator is told of a move: its stages, their progress, and its downtime. */

#include <math.h>

#include "policy/move/stage.h"
#include "policy/rules/estimate.h"
#include "tests/fleet/domain.h"
#include "tests/unit/scenario.h"

#define STEP_USEC USEC_PER_MSEC

typedef struct WatchedMove {
        TestFleet *fleet;
        const Move *move;
        GString *stages;   /* each that lasted at least a tenth of a second, with a space after it */
        usec_t still_usec; /* for which the guest ran on no host */
} WatchedMove;

static void watched_move_done(WatchedMove *watched) {
        g_string_free(watched->stages, true);
        test_fleet_free(watched->fleet);
}

#define WATCHED(...) _cleanup_(watched_move_done) WatchedMove watched = begin_move(__VA_ARGS__)

static WatchedMove begin_move(const char *mechanism, uint64_t gib, bool paused) {
        TestFleet *fleet = scenario_new(2, "Agent.Mode=advise; Migration.SaveDirectory=/saved");

        scenario_configure(fleet, NULL, mechanism);
        scenario_start(fleet, "a", "web", 1, gib);
        if (paused)
                scenario_set_paused(fleet, "web", true);
        scenario_run(fleet, MINUTES(1));

        uint64_t id = scenario_ask(fleet, "a", REQUEST_MOVE, "web", "b", (RequestOptions){ 0 });
        return (WatchedMove){ fleet, agent_move(scenario_agent(fleet, "a"), id), g_string_new(NULL) };
}

static bool runs_on(const TestFleet *fleet, const char *host) {
        return test_domain(scenario_host(fleet, host), scenario_vm(fleet, "web"))->executing;
}

/* Lets a moment pass, and tells the agents of pauses as libvirt's events do. */
static void step(WatchedMove *watched) {
        static const char *const hosts[] = { "a", "b" };
        TestFleet *fleet = watched->fleet;
        bool ran[] = { runs_on(fleet, "a"), runs_on(fleet, "b") };

        scenario_run(fleet, STEP_USEC);
        watched->still_usec += ran[0] || ran[1] ? 0 : STEP_USEC;
        for (size_t i = 0; i < ELEMENTSOF(hosts); i++) {
                Event event = { ran[i] ? EVENT_VM_PAUSED : EVENT_VM_RESUMED,
                                watched->move->vm_id,
                                .at_usec =
                                        test_host_clock(scenario_host(fleet, hosts[i]), fleet->now_usec) };

                if (ran[i] != runs_on(fleet, hosts[i]))
                        (void) scenario_step(fleet, hosts[i], &event, NULL);
        }
}

/* Runs until the move enters that stage. Within a stage, progress must never fall. */
static void run_until_stage(WatchedMove *watched, const char *name) {
        MoveStage last = move_stage(watched->move);

        for (usec_t usec = 0, lasted_usec = 0; !streq(last.name, name); usec += STEP_USEC) {
                assert_true(usec < MINUTES(2));
                step(watched);

                MoveStage stage = move_stage(watched->move);
                lasted_usec = streq(stage.name, last.name) ? lasted_usec + STEP_USEC : 0;
                if (lasted_usec == 100 * USEC_PER_MSEC)
                        g_string_append_printf(watched->stages, "%s ", stage.name);
                assert_true(stage.progress <= 1 && (lasted_usec == 0 || stage.progress >= last.progress));
                last = stage;
        }
}

/* The hosts hear from libvirt and from each other some milliseconds late. */
static void assert_downtime_is_true(const WatchedMove *watched) {
        usec_t slack_usec = 20 * USEC_PER_MSEC;

        assert_true(watched->still_usec > 10 * slack_usec || !move_is_live(watched->move));
        assert_true(watched->move->downtime_usec > 0);
        assert_in_range(watched->move->downtime_usec,
                        usec_sub(watched->still_usec, slack_usec),
                        watched->still_usec + slack_usec);
}

TEST(each_mechanism_shows_its_stages_and_counts_the_time_in_which_the_guest_did_not_run) {
        static const struct {
                const char *mechanism, *stages;
        } rows[] = {
                { "VM.Mechanisms=live", "copying-memory copying-changes " },
                { "VM.Mechanisms=suspend", "saving " },
                { "VM.Mechanisms=restart", "shutting-down " },
        };

        for (size_t i = 0; i < ELEMENTSOF(rows); i++) {
                WATCHED(rows[i].mechanism, 8, false);

                run_until_stage(&watched, "done");
                assert_contains(watched.stages->str, rows[i].stages);
                assert_string_equal(move_stage(watched.move).summary.message, "Moved to b");
                assert_downtime_is_true(&watched);
                assert_int_equal(
                        agent_move(scenario_agent(watched.fleet, "b"), watched.move->id)->downtime_usec,
                        watched.move->downtime_usec);
        }
}

/* The link carries 1 GiB a second, and the source looks once a second. */
TEST(the_first_pass_shows_the_share_of_memory_that_has_been_sent) {
        WATCHED("VM.Mechanisms=live", 20, false);

        run_until_stage(&watched, "copying-memory");
        scenario_run(watched.fleet, SECONDS(11));
        assert_in_range(lround(100 * move_stage(watched.move).progress), 45, 55);

        run_until_stage(&watched, "copying-changes");
        assert_true(move_stage(watched.move).progress < 0);
        assert_contains(move_stage(watched.move).summary.message, "pass 2");
}

TEST(a_restart_is_not_predicted_to_stand_still_while_it_shuts_down) {
        WATCHED("VM.Mechanisms=restart", 1, false);

        run_until_stage(&watched, "shutting-down");
        assert_true(estimate_standstill_usec(&watched.move->estimate) * 10 <
                    watched.move->estimate.duration_usec);
}

TEST(a_move_that_is_rolled_back_counts_its_downtime_too) {
        WATCHED("VM.Mechanisms=suspend", 1, false);

        run_until_stage(&watched, "loading");
        assert_true(move_stage(watched.move).cancellable);
        scenario_ask(watched.fleet, "a", REQUEST_CANCEL, "web", NULL, (RequestOptions){ 0 });
        assert_string_equal(move_stage(watched.move).name, "rolling-back");
        assert_false(move_stage(watched.move).cancellable);

        run_until_stage(&watched, "done");
        assert_int_equal(watched.move->outcome, OUTCOME_CANCELLED);
        assert_downtime_is_true(&watched);
}

TEST(a_move_cannot_be_cancelled_on_its_target_or_once_it_is_handed_over) {
        WATCHED("VM.Mechanisms=live", 1, false);

        run_until_stage(&watched, "copying-memory");
        MoveStage incoming = move_stage(agent_move(scenario_agent(watched.fleet, "b"), watched.move->id));
        assert_string_equal(incoming.summary.message, "Receiving it from a");
        assert_false(incoming.cancellable);
        assert_true(move_stage(watched.move).cancellable);

        run_until_stage(&watched, "handing-over");
        assert_false(move_stage(watched.move).cancellable);
}

TEST(a_guest_that_was_paused_anyway_has_no_downtime) {
        WATCHED("VM.Mechanisms=suspend", 1, true);

        run_until_stage(&watched, "done");
        assert_int_equal(watched.move->outcome, OUTCOME_MOVED);
        assert_int_equal(watched.move->downtime_usec, 0);
}

int main(void) {
        const struct CMUnitTest tests[] = {
                cmocka_unit_test(
                        each_mechanism_shows_its_stages_and_counts_the_time_in_which_the_guest_did_not_run),
                cmocka_unit_test(the_first_pass_shows_the_share_of_memory_that_has_been_sent),
                cmocka_unit_test(a_restart_is_not_predicted_to_stand_still_while_it_shuts_down),
                cmocka_unit_test(a_move_that_is_rolled_back_counts_its_downtime_too),
                cmocka_unit_test(a_move_cannot_be_cancelled_on_its_target_or_once_it_is_handed_over),
                cmocka_unit_test(a_guest_that_was_paused_anyway_has_no_downtime),
        };

        return cmocka_run_group_tests(tests, NULL, NULL);
}
