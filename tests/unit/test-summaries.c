/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* What larsd says in plain words about a host, a VM and a decision, in each kind of situation. */

#include "base/alloc.h"
#include "base/words.h"
#include "policy/explain/refusal-remedy.h"
#include "policy/explain/situation.h"
#include "policy/host/annotations.h"
#include "policy/lifetime/lifetimes.h"
#include "policy/reasons/decision.h"
#include "tests/fleet/daemon.h"
#include "tests/unit/drains.h"
#include "tests/unit/last-decision.h"

#define ADVISE "Agent.Mode=advise"
#define DOWN_TO_ONE "Policy.MinBusyHosts=1"

static void assert_plain(const char *text, const char *words) {
        assert_contains(text, words);
        if (strstr(text, "host time") || strstr(text, "probability") || strstr(text, "risk") ||
            strstr(text, "(null)"))
                fail_msg("\"%s\" isn't plain", text);
}

static void assert_host_says(const TestFleet *fleet, const char *host, const char *words) {
        const Agent *agent = scenario_agent(fleet, host);
        _cleanup_free_ char *text = situation_of_host(agent, fleet->now_usec);

        assert_plain(text, words);
}

static void assert_vm_says(const TestFleet *fleet, const char *name, const char *words) {
        const Agent *agent = scenario_agent(fleet, scenario_where(fleet, name));
        _cleanup_record_ Drain *plan = drain_describe(agent, fleet->now_usec);
        _cleanup_free_ char *text =
                situation_of_vm(agent, agent_vm_by_name(agent, name), plan, fleet->now_usec);

        assert_plain(text, words);
}

/* Host "a" has one small VM, and so is the one that the fleet can do without. */
static void make_a_spare(TestFleet *fleet) {
        scenario_start(fleet, "a", "web", 1, 1);
        scenario_start(fleet, "b", "db-1", 2, 4);
        scenario_start(fleet, "b", "db-2", 2, 4);
        scenario_start(fleet, "b", "db-3", 2, 4);
}

TEST(durations_are_rounded_and_in_words) {
        assert_string_equal(FORMAT_ROUGHLY(0), "a few seconds");
        assert_string_equal(FORMAT_ROUGHLY(SECONDS(42)), "about 40 seconds");
        assert_string_equal(FORMAT_ROUGHLY(SECONDS(58)), "about 1 minute");
        assert_string_equal(FORMAT_ROUGHLY(MINUTES(7) + SECONDS(29)), "about 7 minutes");
        assert_string_equal(FORMAT_ROUGHLY(MINUTES(22)), "about 20 minutes");
        assert_string_equal(FORMAT_ROUGHLY(MINUTES(59)), "about 1 hour");
        assert_string_equal(FORMAT_ROUGHLY(MINUTES(80)), "about 1.5 hours");
        assert_string_equal(FORMAT_ROUGHLY(HOURS(7 * 24)), "about 7 days");
        assert_string_equal(FORMAT_ROUGHLY(HOURS(90 * 24)), "about 3 months");
        assert_string_equal(FORMAT_ROUGHLY(USEC_INFINITY), "many years");
}

TEST(only_one_of_a_thing_is_singular) {
        assert_string_equal(FORMAT_QUANTITY(0, "VM"), "0 VMs");
        assert_string_equal(FORMAT_QUANTITY(1, "vCPU"), "1 vCPU");
        assert_string_equal(FORMAT_QUANTITY(21, "host"), "21 hosts");
}

TEST(every_obstacle_has_a_remedy) {
        for (Refusal refusal = 0; refusal < refusal_names.count; refusal++)
                assert_int_equal(isempty(refusal_remedy(refusal)), refusal == REFUSAL_NONE);
}

TEST(a_lone_host_has_nowhere_to_move_to) {
        SCENARIO(1, "");

        assert_host_says(fleet, "a", "a runs no VMs");
        scenario_start(fleet, "a", "web", 1, 1);
        scenario_run(fleet, MINUTES(5));
        assert_host_says(fleet, "a", "a hears from no other host");
        assert_vm_says(fleet, "web", "Stays: a hears from no other host");
}

TEST(a_cause_that_the_fleet_has_outgrown_is_not_given) {
        SCENARIO(3, "");

        make_a_spare(fleet);
        scenario_run(fleet, MINUTES(30));
        assert_vm_says(fleet, "web", "only 2 busy hosts (MinBusyHosts=2)");
        assert_plain(last_decision(scenario_agent(fleet, "a"))->summary, "The VMs stay");

        scenario_start(fleet, "c", "third", 1, 1);
        while (host_status(scenario_agent(fleet, "a"), agent_peer(scenario_agent(fleet, "a"), "c")).state ==
               HOST_EMPTY)
                scenario_run(fleet, USEC_PER_MSEC);

        _cleanup_free_ char *text = situation_of_host(scenario_agent(fleet, "a"), fleet->now_usec);
        assert_null(strstr(text, "only 2 busy hosts"));
}

TEST(a_full_fleet_needs_its_hosts) {
        SCENARIO(2, DOWN_TO_ONE);

        scenario_start(fleet, "a", "one", 14, 60);
        scenario_start(fleet, "b", "two", 14, 60);
        scenario_run(fleet, HOURS(1));
        assert_vm_says(fleet, "one", "too little room to do without a");
}

TEST(advice_is_worded_as_what_would_happen) {
        SCENARIO(2, ADVISE ";" DOWN_TO_ONE);

        make_a_spare(fleet);
        scenario_run(fleet, HOURS(6));
        assert_vm_says(fleet, "web", "Would move to b");
        assert_vm_says(fleet, "web", "Mode=advise");
        assert_host_says(fleet, "a", "larsd would empty a by moving 1 VM,");
        assert_host_says(fleet, "a", "(a guess)");
        assert_plain(last_decision(scenario_agent(fleet, "a"))->summary, "larsd would empty a");
        assert_vm_says(fleet, "db-1", "Stays: ");
}

TEST(a_move_under_way_is_named_on_both_hosts) {
        SCENARIO(2, STILL);

        scenario_start(fleet, "a", "web", 1, 32);
        scenario_run(fleet, MINUTES(1));
        scenario_ask(fleet, "a", REQUEST_MOVE, "web", "b", (RequestOptions){ 0 });
        assert_vm_says(fleet, "web", "About to move to b at an operator's request.");
        while (!test_vm_target(scenario_vm(fleet, "web")))
                scenario_run(fleet, 100 * USEC_PER_MSEC);
        assert_vm_says(fleet, "web", "Moving to b");
        assert_host_says(fleet, "a", "larsd is moving web from a to b");
        assert_host_says(fleet, "b", "larsd is moving web from a to b");
}

TEST(vms_that_will_soon_end_are_waited_for) {
        SCENARIO(2, DOWN_TO_ONE "; Policy.MigrationCost=1h; VM ci-*.Lifetime=40min");

        scenario_start(fleet, "b", "db-1", 2, 4);
        scenario_start(fleet, "b", "db-2", 2, 4);
        scenario_start(fleet, "b", "db-3", 2, 4);
        scenario_run(fleet, HOURS(12));
        scenario_start_aged(fleet, "a", "ci-1", 1, 1, 0);
        scenario_start_aged(fleet, "a", "ci-2", 1, 1, 0);
        scenario_run(fleet, MINUTES(20));
        assert_vm_says(fleet,
                       "ci-1",
                       "Stays for now: it and its 1 neighbour will probably end within about 20 minutes, "
                       "and a then empties by itself.");
        assert_host_says(fleet, "a", "the 2 VMs on a will probably end within about 20 minutes");

        scenario_start(fleet, "a", "web", 1, 1);
        scenario_run(fleet, MINUTES(5));
        assert_vm_says(fleet, "web", "2 of the 3 VMs on a will probably end within");
        assert_vm_says(fleet, "web", "That is a guess");

        /* A declared life is no guess, and a life that nothing is known of is one. */
        const Agent *a = scenario_agent(fleet, "a"), *b = scenario_agent(fleet, "b");
        assert_false(lifetime_is_guess(agent_vm_by_name(a, "ci-1"), fleet->now_usec));
        assert_true(lifetime_is_guess(agent_vm_by_name(a, "ci-1"), fleet->now_usec + HOURS(1)));
        assert_true(lifetime_is_guess(agent_vm_by_name(b, "db-1"), fleet->now_usec));
}

TEST(a_permanent_life_is_a_guess_until_such_lives_have_been_seen) {
        SCENARIO(1, "VM db.Lifetime=permanent");

        scenario_start(fleet, "a", "db", 1, 1);
        scenario_run(fleet, MINUTES(5));
        assert_true(lifetime_is_guess(agent_vm_by_name(scenario_agent(fleet, "a"), "db"), fleet->now_usec));
}

TEST(a_prediction_from_enough_history_is_no_guess) {
        SCENARIO(1, "");

        for (int i = 0; i < 15; i++) {
                _cleanup_free_ char *name = xasprintf("ci-%d", i);

                scenario_start_aged(fleet, "a", name, 1, 1, 0);
                if (i < 9)
                        assert_true(lifetime_is_guess(agent_vm_by_name(scenario_agent(fleet, "a"), name),
                                                      fleet->now_usec));
                scenario_run(fleet, MINUTES(30));
                scenario_end(fleet, name);
        }
        scenario_start_aged(fleet, "a", "ci-99", 1, 1, 0);
        scenario_run(fleet, MINUTES(5));
        assert_false(
                lifetime_is_guess(agent_vm_by_name(scenario_agent(fleet, "a"), "ci-99"), fleet->now_usec));
}

TEST(what_ties_a_vm_down_comes_before_the_verdict) {
        SCENARIO(2,
                 STILL "; VM pinned.Pin=yes; VM pinned.KeepWith=pair; VM partner.KeepWith=pair; VM "
                       "fixed.Mechanisms=none");

        scenario_start(fleet, "a", "pinned", 1, 1);
        scenario_start(fleet, "a", "partner", 1, 1);
        scenario_start(fleet, "a", "fixed", 1, 1);
        scenario_start(fleet, "a", "held", 1, 1);
        scenario_set_cost(fleet, "held", "hold:backup", COST_HOLD, MINUTES(10));
        scenario_run(fleet, MINUTES(5));
        assert_vm_says(fleet, "pinned", "Stays: it is pinned to a (Pin=yes).");
        assert_vm_says(fleet, "partner", "Stays: it is kept with pinned");
        assert_vm_says(fleet, "fixed", "larsd can't move it. It has Mechanisms=none.");
        assert_vm_says(fleet, "held", "Stays for now: it is held (hold:backup)");
        scenario_run(fleet, MINUTES(10));
        assert_vm_says(fleet, "held", "(Goal=maintenance)");
}

TEST(the_cost_of_a_vm_that_cannot_move_is_told_from_a_real_one) {
        SCENARIO(2, ADVISE ";" DOWN_TO_ONE);

        make_a_spare(fleet);
        scenario_run(fleet, HOURS(1));
        assert_null(decision_unmovable_choice(last_decision(scenario_agent(fleet, "a"))));

        scenario_configure(fleet, NULL, "VM web.Pin=yes; VM db-1.Pin=yes");
        scenario_run(fleet, HOURS(1));
        const Decision *decision = last_decision(scenario_agent(fleet, "a"));
        assert_near(decision->cost_seconds, 7 * 86400, 1);
        assert_string_equal(decision_unmovable_choice(decision)->vm_name, "web");
}

TEST(a_pause_and_a_silent_libvirt_are_the_whole_answer) {
        SCENARIO(2, ADVISE ";" DOWN_TO_ONE);

        make_a_spare(fleet);
        scenario_run(fleet, HOURS(6));
        scenario_ask(fleet, "a", REQUEST_PAUSE, NULL, NULL, (RequestOptions){ 0 });
        assert_host_says(fleet, "a", "moves are paused on a");
        assert_vm_says(fleet, "web", "Stays: moves are paused on a.");

        test_daemon_tell(scenario_host(fleet, "a"), (Event){ EVENT_HOST_DOWN });
        assert_host_says(fleet, "a", "libvirt doesn't answer");
        assert_vm_says(fleet, "web", "libvirt doesn't answer on a");
}

TEST(a_drain_says_when_each_vm_goes_and_what_blocks_it) {
        SCENARIO(2, STILL "; VM pinned.Pin=yes");

        scenario_start(fleet, "a", "web", 1, 1);
        scenario_start(fleet, "a", "pinned", 1, 1);
        scenario_run(fleet, MINUTES(1));
        drain(fleet, "a", (RequestOptions){ HOURS(4) });
        scenario_run(fleet, MINUTES(1));
        assert_host_says(fleet, "a", "draining a, with 2 running VMs left and about 4 hours to go");
        assert_vm_says(fleet, "web", "Moves to b in about 4 hours");
        assert_vm_says(fleet, "pinned", "Blocks the drain of a, since it can't move. It has Pin=yes.");

        scenario_run(fleet, HOURS(5));
        assert_host_says(fleet, "a", "The drain of a is blocked, with 1 running VM left.");
        scenario_end(fleet, "pinned");
        scenario_run(fleet, MINUTES(1));
        assert_host_says(fleet, "a", "a is drained and in maintenance");

        scenario_start(fleet, "a", "late", 1, 1);
        scenario_run(fleet, MINUTES(1));
        assert_host_says(fleet, "a", "but has 1 running VM");
        assert_vm_says(fleet, "late", "its drain has ended");
}

TEST(a_repair_is_advised_delayed_or_impossible) {
        SCENARIO(2, STILL ";" ADVISE "; VM web.Hosts=b; VM lost.Hosts=nowhere");

        scenario_start(fleet, "a", "web", 1, 1);
        scenario_start(fleet, "b", "lost", 1, 1);
        scenario_run(fleet, MINUTES(5));
        assert_vm_says(fleet, "web", "Would move to b to repair a broken rule.");
        assert_host_says(fleet, "a", "Moving web to b repairs that. Nothing moves");
        assert_vm_says(fleet, "lost", "Breaks a rule. lost has Hosts=nowhere");

        /* The scenario starts at midnight. */
        scenario_configure(fleet, NULL, "Agent.Mode=act; Rules.MoveWindows=03:00-04:00");
        scenario_run(fleet, MINUTES(5));
        assert_vm_says(fleet,
                       "web",
                       "Should move to b to repair a broken rule, but MoveWindows= allows no move for about "
                       "3 hours.");
}

TEST(balancing_is_worded_without_its_figures) {
        SCENARIO(2, ADVISE "; Policy.Goal=balance");

        scenario_start(fleet, "a", "one", 1, 24);
        scenario_start(fleet, "a", "two", 1, 24);
        scenario_start(fleet, "b", "small", 1, 1);
        scenario_run(fleet, MINUTES(5));
        assert_host_says(fleet, "a", "to b levels their load. Nothing moves");
        assert_contains(decision_in_force(scenario_agent(fleet, "a"), REASON_BALANCE)->explanation,
                        "of host time");
        assert_vm_says(fleet, "small", "Stays: no move would level");
}

TEST(a_summary_that_changes_stores_no_decision) {
        SCENARIO(3, "Policy.MinBusyHosts=3");

        scenario_start(fleet, "a", "web", 1, 1);
        scenario_run(fleet, HOURS(1));
        const Decision *before = last_decision(scenario_agent(fleet, "a"));

        scenario_start(fleet, "b", "db", 1, 1);
        scenario_run(fleet, HOURS(1));
        const Decision *after = last_decision(scenario_agent(fleet, "a"));
        assert_string_not_equal(before->summary, after->summary);
        assert_int_equal(before->id, after->id);
}

int main(void) {
        const struct CMUnitTest tests[] = {
                cmocka_unit_test(durations_are_rounded_and_in_words),
                cmocka_unit_test(only_one_of_a_thing_is_singular),
                cmocka_unit_test(every_obstacle_has_a_remedy),
                cmocka_unit_test(a_lone_host_has_nowhere_to_move_to),
                cmocka_unit_test(a_cause_that_the_fleet_has_outgrown_is_not_given),
                cmocka_unit_test(a_full_fleet_needs_its_hosts),
                cmocka_unit_test(advice_is_worded_as_what_would_happen),
                cmocka_unit_test(a_move_under_way_is_named_on_both_hosts),
                cmocka_unit_test(vms_that_will_soon_end_are_waited_for),
                cmocka_unit_test(a_permanent_life_is_a_guess_until_such_lives_have_been_seen),
                cmocka_unit_test(a_prediction_from_enough_history_is_no_guess),
                cmocka_unit_test(what_ties_a_vm_down_comes_before_the_verdict),
                cmocka_unit_test(the_cost_of_a_vm_that_cannot_move_is_told_from_a_real_one),
                cmocka_unit_test(a_pause_and_a_silent_libvirt_are_the_whole_answer),
                cmocka_unit_test(a_drain_says_when_each_vm_goes_and_what_blocks_it),
                cmocka_unit_test(a_repair_is_advised_delayed_or_impossible),
                cmocka_unit_test(balancing_is_worded_without_its_figures),
                cmocka_unit_test(a_summary_that_changes_stores_no_decision),
        };

        return cmocka_run_group_tests(tests, NULL, NULL);
}
