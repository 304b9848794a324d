/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* Joining up free room: when a host asks its peers to move VMs aside, and when they do. Hosts have 16 vCPUs,
 * and the VMs are there to stay. */

#include <math.h>

#include "policy/reasons/decision.h"
#include "policy/reasons/defragment.h"
#include "tests/fleet/store.h"
#include "tests/unit/scenario.h"

#define STILL "Policy.Goal=maintenance"
#define CONSOLIDATE "Policy.Goal=consolidate"
/* A 32nd of MigrationCost=. */
#define PACE_USEC (MINUTES(15) / 32)

/* That a has sent. */
static unsigned n_requests;

static void count_requests(TestHost *host, const Action *action) {
        if (action->kind == ACTION_SEND && record_schema(action->record) == &defragment_request_schema)
                n_requests += host->index == 0;
}

/* `vcpus` has the sizes of a's VMs, then after a bar those of b's, and so on. The VMs are named "a0", "a1",
 * "b0" and so on. The agents start afresh, so that they know of no swing in demand. */
static TestFleet *fleet_of(const char *vcpus) {
        g_auto(GStrv) hosts = g_strsplit(vcpus, "|", -1);
        TestFleet *fleet = scenario_new(g_strv_length(hosts), STILL);

        for (size_t i = 0; hosts[i]; i++) {
                g_auto(GStrv) sizes = g_strsplit(hosts[i], " ", -1);
                char host[] = { (char) ('a' + i), 0 };

                for (size_t j = 0; sizes[j]; j++) {
                        uint64_t size = g_ascii_strtoull(sizes[j], NULL, 10);

                        scenario_start(fleet, host, (char[]){ host[0], (char) ('0' + j), 0 }, size, size);
                }
        }
        scenario_run(fleet, MINUTES(1));
        LIST_FOREACH(TestHost, host, fleet->hosts) {
                g_hash_table_remove_all(test_store_rows(host, TABLE_CONSOLIDATION));
                scenario_restart_agent(fleet, host->name);
        }
        scenario_run(fleet, HOURS(12));
        n_requests = 0;
        fleet->hooks.before_action = count_requests;
        return fleet;
}
#define FLEET_OF(vcpus) _cleanup_(test_fleet_freep) TestFleet *fleet = fleet_of(vcpus)

/* No host's VMs fit on the others. If b and c each move 4 vCPUs to d or e, they have room for a's. */
#define IN_PIECES "6 5|9 4 1|9 4 1|12|12|11 1 1"

static unsigned moves_of(const TestFleet *fleet, const char *vm) {
        return scenario_vm(fleet, vm)->moves;
}

static bool is_joining(const TestFleet *fleet) {
        return scenario_agent(fleet, "a")->status.joining;
}

/* --- The host that asks --- */

TEST(a_short_chain_of_moves_empties_a_host_of_a_fleet_in_pieces) {
        FLEET_OF(IN_PIECES);

        scenario_configure(fleet, NULL, CONSOLIDATE);
        scenario_run(fleet, HOURS(1));
        assert_int_equal(scenario_count(fleet, "a"), 0);
        assert_int_equal(moves_of(fleet, "b1") + moves_of(fleet, "c1"), 2);
        assert_false(is_joining(fleet));

        scenario_run(fleet, HOURS(24));
        assert_int_equal(fleet->moves, 4);
        assert_int_equal(n_requests, 2);
}

TEST(nobody_is_asked_in_advise_mode_or_with_a_threshold_of_zero_or_outside_the_window) {
        static const char *const settings[] = {
                "Agent.Mode=advise", "Policy.Threshold=0%", "Rules.MoveWindows=22:00-23:00", "VM a0.Pin=yes"
        };

        for (size_t i = 0; i < ELEMENTSOF(settings); i++) {
                FLEET_OF(IN_PIECES);

                scenario_configure(fleet, "a", settings[i]);
                scenario_configure(fleet, NULL, CONSOLIDATE);
                scenario_run(fleet, HOURS(2));
                assert_int_equal(n_requests, 0);
                assert_int_equal(fleet->moves, 0);
        }
}

/* A peer of the first release is as silent. */
TEST(a_host_whose_peers_do_not_move_opens_again_and_asks_ever_more_seldom) {
        FLEET_OF(IN_PIECES);

        scenario_configure(fleet, "b", "VM b1.Hosts=b f");
        scenario_set_cost(fleet, "c1", "dear", HOURS(1000), 0);
        scenario_configure(fleet, NULL, CONSOLIDATE);
        scenario_run(fleet, PACE_USEC);
        assert_true(is_joining(fleet));
        scenario_run(fleet, 6 * PACE_USEC);
        assert_false(is_joining(fleet));
        assert_int_equal(scenario_agent(fleet, "a")->status.state, HOST_OPEN);

        /* The waits are at least 15 min, 30 min, 1 h and so on, so it asks at most 7 times in a day. */
        scenario_run(fleet, HOURS(24));
        assert_in_range(n_requests, 2 * 3, 2 * 7);
        assert_int_equal(fleet->moves, 0);
}

/* Each of b, c and d could make the gap, with a move of 4 vCPUs to e. The one that can asks a for a gap at
 * the same moment, and gives way. */
TEST(the_host_that_is_asked_is_one_whose_vm_can_move) {
        static const char *const pins[][3] = { { "VM b1.Pin=yes; VM c1.Pin=yes", "d1" },
                                               { "VM b1.Pin=yes; VM d1.Pin=yes", "c1" },
                                               { "VM c1.Pin=yes; VM d1.Pin=yes", "b1" } };

        for (size_t i = 0; i < ELEMENTSOF(pins); i++) {
                FLEET_OF("6 1|10 4|10 4|10 4|11 1");

                for (char name[] = "b0"; name[0] <= 'e'; name[0]++)
                        scenario_set_cost(fleet, name, "dear", HOURS(10), 0);
                scenario_configure(fleet, NULL, pins[i][0]);
                scenario_run(fleet, MINUTES(5));
                scenario_configure(fleet, NULL, CONSOLIDATE);
                scenario_run(fleet, MINUTES(10));
                assert_int_equal(moves_of(fleet, pins[i][1]), 1);
                assert_int_equal(scenario_count(fleet, "a"), 0);
        }
}

TEST(a_restart_ends_the_wait_for_a_gap) {
        FLEET_OF(IN_PIECES);

        scenario_configure(fleet, "a", CONSOLIDATE);
        scenario_run(fleet, PACE_USEC);
        assert_true(is_joining(fleet));
        scenario_restart_agent(fleet, "a");
        scenario_run(fleet, 8 * PACE_USEC);
        assert_false(is_joining(fleet));
}

/* Emptying a takes two moves and one of b's. Emptying b takes two, and this charge. */
static bool asks_beside(usec_t charge_usec) {
        FLEET_OF("5 1|9 3|11 1 1|11 1 1");

        scenario_set_cost(fleet, "b0", "dear", charge_usec, 0);
        scenario_run(fleet, MINUTES(5));
        scenario_configure(fleet, "a", CONSOLIDATE);
        scenario_run(fleet, MINUTES(10));
        return n_requests > 0;
}

TEST(nobody_is_asked_if_another_host_is_cheaper_to_empty) {
        assert_false(asks_beside(MINUTES(8)));
        assert_true(asks_beside(MINUTES(30)));
}

/* --- The host that is asked --- */

static void ask_b(TestFleet *fleet, uint64_t size, const char *target, double worth_seconds) {
        DefragmentRequest values = { { size, size * GIB }, (char *) target, worth_seconds };
        _cleanup_record_ DefragmentRequest *request = record_from(&defragment_request_schema, &values);

        scenario_step(fleet, "b", &(Event){ EVENT_MESSAGE, .peer = "a", .record = request }, NULL);
}

/* Only b consolidates, and its VMs fit nowhere. */
static TestFleet *fleet_to_ask(void) {
        TestFleet *fleet = fleet_of(IN_PIECES);

        scenario_configure(fleet, "b", CONSOLIDATE);
        return fleet;
}
#define FLEET_TO_ASK() _cleanup_(test_fleet_freep) TestFleet *fleet = fleet_to_ask()

static bool obeys(TestFleet *fleet) {
        unsigned before = moves_of(fleet, "b1");

        ask_b(fleet, 4, "d", 86400);
        scenario_run(fleet, MINUTES(5));
        return moves_of(fleet, "b1") > before;
}

TEST(a_request_overrides_no_setting) {
        static const char *const settings[] = { "Agent.Mode=advise",
                                                "Policy.Threshold=0%",
                                                STILL,
                                                "Rules.MoveWindows=22:00-23:00",
                                                "VM b1.Pin=yes",
                                                "VM b1.Hosts=b",
                                                "VM b?.KeepWith=pair" };

        for (size_t i = 0; i < ELEMENTSOF(settings); i++) {
                FLEET_TO_ASK();

                scenario_configure(fleet, "b", settings[i]);
                if (obeys(fleet))
                        fail_msg("It moved in spite of %s.", settings[i]);
        }
}

static unsigned n_declined;

static void count_declines(_unused_ TestHost *host, const Action *action) {
        const Decision *decision = action->record;

        if (action->kind == ACTION_STORE && action->table == TABLE_DECISIONS)
                n_declined += decision->reason == REASON_DEFRAGMENT && decision->verdict == VERDICT_STAY &&
                              g_str_has_prefix(decision->explanation, "a asked");
}

TEST(a_host_that_declines_records_who_asked_at_most_once_a_pace) {
        FLEET_TO_ASK();

        fleet->hooks.before_action = count_declines;
        scenario_configure(fleet, "b", "VM b1.Hosts=b f");
        ask_b(fleet, 4, "d", 86400);
        assert_false(obeys(fleet));
        assert_int_equal(n_declined, 1);
        assert_false(obeys(fleet));
        assert_int_equal(n_declined, 2);
}

TEST(a_request_overrides_no_hold_or_pause) {
        FLEET_TO_ASK();

        scenario_set_cost(fleet, "b1", "backup", COST_HOLD, MINUTES(4));
        assert_false(obeys(fleet));
        for (const char *const *host = (const char *const[]){ "b", "d", NULL }; *host; host++) {
                scenario_ask(fleet, *host, REQUEST_PAUSE, NULL, NULL, (RequestOptions){ 0 });
                scenario_run(fleet, MINUTES(1));
                assert_false(obeys(fleet));
                scenario_ask(fleet, *host, REQUEST_RESUME, NULL, NULL, (RequestOptions){ 0 });
        }
        scenario_run(fleet, MINUTES(1));
        assert_true(obeys(fleet));
        assert_string_equal(scenario_where(fleet, "b1"), "d");
}

TEST(a_request_sends_no_vm_to_a_host_that_is_to_be_drained) {
        FLEET_TO_ASK();

        scenario_ask(fleet, "d", REQUEST_DRAIN, NULL, NULL, (RequestOptions){ HOURS(10) });
        scenario_run(fleet, MINUTES(1));
        assert_false(obeys(fleet));
}

TEST(a_vm_that_has_just_moved_rests) {
        FLEET_TO_ASK();

        assert_true(obeys(fleet));
        scenario_ask(fleet, "d", REQUEST_MOVE, "b1", "b", (RequestOptions){ 0 });
        scenario_run(fleet, MINUTES(5));
        assert_string_equal(scenario_where(fleet, "b1"), "b");
        assert_false(obeys(fleet));
        scenario_run(fleet, HOURS(1));
        assert_true(obeys(fleet));
}

TEST(a_request_that_is_worth_too_little_or_makes_no_sense_moves_nothing) {
        FLEET_TO_ASK();

        ask_b(fleet, 4, "d", 600);
        ask_b(fleet, 4, "d", NAN);
        ask_b(fleet, 4, "d", INFINITY);
        ask_b(fleet, 4, "b", 86400);
        ask_b(fleet, 4, "made-up", 86400);
        ask_b(fleet, 4, NULL, 86400);
        ask_b(fleet, 3, "d", 86400);
        ask_b(fleet, 9, "d", 86400);
        scenario_run(fleet, MINUTES(5));
        assert_int_equal(fleet->moves, 0);
}

TEST(two_moves_for_one_gap_share_a_decision) {
        FLEET_TO_ASK();

        ask_b(fleet, 4, "d", 86400);
        ask_b(fleet, 1, "e", 86400);

        const Agent *agent = scenario_agent(fleet, "b");
        const Decision *decision = decision_in_force(agent, REASON_DEFRAGMENT);
        assert_int_equal(list_length(decision->choices), 2);
        assert_int_equal(agent_vm(agent, "b1")->move->decision_id, decision->id);
        assert_int_equal(agent_vm(agent, "b2")->move->decision_id, decision->id);

        scenario_run(fleet, MINUTES(5));
        assert_int_equal(fleet->moves, 2);
        assert_null(decision_in_force(agent, REASON_DEFRAGMENT));
}

TEST(a_move_that_the_hourly_limit_has_held_up_is_dropped) {
        FLEET_TO_ASK();

        scenario_configure(fleet, "b", "Rules.MaxMovesPerHour=1");
        ask_b(fleet, 4, "d", 86400);
        ask_b(fleet, 1, "e", 86400);
        scenario_run(fleet, HOURS(2));
        assert_int_equal(fleet->moves, 1);
}

int main(void) {
        const struct CMUnitTest tests[] = {
                cmocka_unit_test(a_short_chain_of_moves_empties_a_host_of_a_fleet_in_pieces),
                cmocka_unit_test(
                        nobody_is_asked_in_advise_mode_or_with_a_threshold_of_zero_or_outside_the_window),
                cmocka_unit_test(a_host_whose_peers_do_not_move_opens_again_and_asks_ever_more_seldom),
                cmocka_unit_test(the_host_that_is_asked_is_one_whose_vm_can_move),
                cmocka_unit_test(a_host_that_declines_records_who_asked_at_most_once_a_pace),
                cmocka_unit_test(a_restart_ends_the_wait_for_a_gap),
                cmocka_unit_test(nobody_is_asked_if_another_host_is_cheaper_to_empty),
                cmocka_unit_test(a_request_overrides_no_setting),
                cmocka_unit_test(a_request_overrides_no_hold_or_pause),
                cmocka_unit_test(a_request_sends_no_vm_to_a_host_that_is_to_be_drained),
                cmocka_unit_test(a_vm_that_has_just_moved_rests),
                cmocka_unit_test(a_request_that_is_worth_too_little_or_makes_no_sense_moves_nothing),
                cmocka_unit_test(two_moves_for_one_gap_share_a_decision),
                cmocka_unit_test(a_move_that_the_hourly_limit_has_held_up_is_dropped),
        };

        return cmocka_run_group_tests(tests, NULL, NULL);
}
