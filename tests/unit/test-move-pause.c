/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* What becomes of an operator's pause when a migration fails, and libvirt resumes the guest. */

#include "tests/fleet/daemon.h"
#include "tests/fleet/transfer.h"
#include "tests/unit/scenario.h"

/* Returns the source's copy, early in a migration that would take 16 seconds. */
static TestDomain *begin_migration(TestFleet *fleet) {
        TestVm *vm = scenario_start(fleet, "a", "web", 1, 16);

        scenario_run(fleet, MINUTES(1));
        (void) scenario_ask(fleet, "a", REQUEST_MOVE, "web", "b", (RequestOptions){ 0 });
        scenario_run(fleet, SECONDS(4));
        assert_non_null(test_vm_target(vm));
        return test_domain(scenario_host(fleet, "a"), vm);
}

/* The same, and the agent has seen that somebody paused it. */
static TestDomain *begin_paused_migration(TestFleet *fleet) {
        TestDomain *source = begin_migration(fleet);

        test_domain_pause(source);
        scenario_run(fleet, SECONDS(3));
        return source;
}

static void assert_ends_on_source(TestFleet *fleet, const TestDomain *source, CopyState state) {
        scenario_run(fleet, MINUTES(1));
        LIST_FOREACH(const Move, move, scenario_agent(fleet, "a")->moves)
                assert_int_equal(move->state, MOVE_DONE);
        assert_int_equal(source->state, state);
}

TEST(a_guest_that_was_paused_on_its_way_is_paused_again) {
        SCENARIO(2, "Agent.Mode=advise");
        TestDomain *source = begin_paused_migration(fleet);

        test_transfer_cancel(source);
        assert_ends_on_source(fleet, source, COPY_PAUSED);
}

TEST(a_guest_that_nobody_paused_runs_on) {
        SCENARIO(2, "Agent.Mode=advise");
        TestDomain *source = begin_migration(fleet);

        test_transfer_cancel(source);
        assert_ends_on_source(fleet, source, COPY_RUNNING);
}

TEST(an_agent_that_restarts_during_the_migration_remembers_the_pause) {
        SCENARIO(2, "Agent.Mode=advise");
        TestDomain *source = begin_paused_migration(fleet);

        scenario_restart_agent(fleet, "a");
        scenario_run(fleet, SECONDS(3));
        test_transfer_cancel(source);
        assert_ends_on_source(fleet, source, COPY_PAUSED);
}

TEST(an_agent_that_missed_the_failure_leaves_the_guest_running) {
        SCENARIO(2, "Agent.Mode=advise");
        TestDomain *source = begin_paused_migration(fleet);

        test_daemon_stop(source->host);
        test_transfer_cancel(source);
        scenario_run(fleet, HOURS(1));
        test_daemon_start(source->host);
        assert_ends_on_source(fleet, source, COPY_RUNNING);
}

int main(void) {
        const struct CMUnitTest tests[] = {
                cmocka_unit_test(a_guest_that_was_paused_on_its_way_is_paused_again),
                cmocka_unit_test(a_guest_that_nobody_paused_runs_on),
                cmocka_unit_test(an_agent_that_restarts_during_the_migration_remembers_the_pause),
                cmocka_unit_test(an_agent_that_missed_the_failure_leaves_the_guest_running),
        };

        return cmocka_run_group_tests(tests, NULL, NULL);
}
