/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* The selector of targets: every reason, "place" and "why" must agree on which hosts can take a VM. */

#include "base/alloc.h"
#include "policy/fleet/targets.h"
#include "policy/move/message.h"
#include "policy/reasons/consolidate/consolidate.h"
#include "policy/reasons/drain.h"
#include "policy/reasons/placement.h"
#include "policy/reasons/room-search.h"
#include "policy/reasons/why.h"
#include "tests/unit/scenario.h"

/* With this goal no VM moves for consolidation or balance. */
#define STILL "Policy.Goal=maintenance"

static uint64_t ask(TestFleet *fleet, const char *host, Request request, RequestOptions options) {
        return scenario_ask(fleet, host, request, NULL, NULL, options);
}

/* What host a says of moving its VM to the peer. */
static TargetExplanation why(const TestFleet *fleet, const char *vm, const char *peer) {
        const Agent *agent = scenario_agent(fleet, "a");

        return why_target(agent, agent_vm_by_name(agent, vm), agent_peer(agent, peer));
}

/* What a drain of host a would do with the VM. The caller releases it. */
static DrainStep *drain_step(const TestFleet *fleet, const char *vm) {
        _cleanup_record_ Drain *drain =
                drain_preview(scenario_agent(fleet, "a"), fleet->now_usec, &(RequestOptions){ 0 });

        LIST_FOREACH(const DrainStep, step, drain->steps)
                if (streq(step->vm_name, vm))
                        return record_ref(step);
        abort();
}

TEST(a_plan_is_a_value_that_neither_the_agent_nor_another_plan_sees) {
        SCENARIO(2, STILL);

        scenario_start(fleet, "a", "web", 4, 40);
        scenario_run(fleet, MINUTES(1));

        const Agent *agent = scenario_agent(fleet, "a");
        const Vm *vm = agent_vm_by_name(agent, "web");
        Peer *b = agent_peer(agent, "b");
        Agent agent_before = *agent;
        Vm vm_before = *vm;
        _cleanup_plan_ Plan *plan = plan_new(agent, REASON_DRAIN);

        plan_assign(plan, vm, b);
        assert_int_equal(plan_target(plan, b)->free.memory_bytes, 24 * GIB);

        _cleanup_plan_ Plan *other = plan_new(agent, REASON_DRAIN);
        _cleanup_record_ DrainStep *step = drain_step(fleet, "web");
        assert_int_equal(plan_target(other, b)->free.memory_bytes, 64 * GIB);
        assert_null(plan_assigned(other, vm));
        assert_string_equal(step->target, "b");
        record_unref(consolidate_describe(agent));
        assert_ptr_equal(plan_assigned(plan, vm), b);
        assert_memory_equal(agent, &agent_before, sizeof(Agent));
        assert_memory_equal(vm, &vm_before, sizeof(Vm));

        plan_assign(plan, vm, NULL);
        assert_int_equal(plan_target(plan, b)->free.memory_bytes, 64 * GIB);
}

TEST(why_promises_no_move_to_a_host_in_maintenance) {
        SCENARIO(2, STILL);

        scenario_start(fleet, "a", "web", 1, 1);
        ask(fleet, "b", REQUEST_DRAIN, (RequestOptions){ 0 });
        scenario_run(fleet, MINUTES(1));
        assert_int_equal(why(fleet, "web", "b").refusal, REFUSAL_NOT_TAKING);
        scenario_refused(fleet, "web", "b", "maintenance");

        ask(fleet, "b", REQUEST_UNDRAIN, (RequestOptions){ 0 });
        scenario_run(fleet, MINUTES(1));
        assert_int_equal(why(fleet, "web", "b").refusal, REFUSAL_NONE);
}

TEST(why_says_what_keeps_larsd_from_choosing_a_possible_target) {
        SCENARIO(4, "Policy.MinBusyHosts=4");

        scenario_configure(fleet, "c", "Agent.Mode=advise");
        scenario_start(fleet, "a", "web", 1, 1);
        scenario_start(fleet, "c", "db", 1, 1);
        scenario_start(fleet, "d", "mail", 1, 1);
        scenario_run(fleet, MINUTES(1));

        TargetExplanation empty = why(fleet, "web", "b"), advising = why(fleet, "web", "c"),
                          open = why(fleet, "web", "d");
        assert_int_equal(empty.refusal, REFUSAL_NONE);
        assert_contains(empty.detail.message, "It is empty");
        assert_int_equal(advising.refusal, REFUSAL_NONE);
        assert_contains(advising.detail.message, "Mode=advise");
        assert_string_equal(open.detail.message, "");

        /* An empty host is just what balancing looks for. */
        scenario_configure(fleet, "a", "Policy.Goal=balance");
        empty = why(fleet, "web", "b");
        assert_string_equal(empty.detail.message, "");
}

TEST(room_that_was_offered_is_taken_for_everyone_who_asks) {
        SCENARIO(2, STILL);

        scenario_start(fleet, "a", "first", 1, 30);
        scenario_start(fleet, "a", "second", 1, 30);
        scenario_start(fleet, "b", "db", 1, 20);
        scenario_run(fleet, MINUTES(1));

        const Agent *agent = scenario_agent(fleet, "a");
        Resources size = { 1, 30 * GIB };
        assert_string_equal(placement_best_host(agent, fleet->now_usec, size, ""), "b");

        /* Of b's 44 GiB that leaves 14, and b hasn't heard of it yet. */
        scenario_ask(fleet, "a", REQUEST_MOVE, "first", "b", (RequestOptions){ 0 });
        for (Reason reason = 0; reason < REASON_COUNT; reason++) {
                _cleanup_plan_ Plan *plan = plan_new(agent, reason);

                assert_int_equal(plan_check_host(plan, agent_peer(agent, "b"), size, NULL), REFUSAL_NO_ROOM);
        }
        assert_null(placement_best_host(agent, fleet->now_usec, size, ""));
        assert_int_equal(why(fleet, "second", "b").refusal, REFUSAL_NO_ROOM);

        /* A VM isn't in its own way. */
        assert_int_equal(why(fleet, "first", "b").refusal, REFUSAL_NONE);
}

TEST(a_group_needs_room_beside_the_rest_of_the_plan) {
        SCENARIO(3, "Policy.MinBusyHosts=3; VM pair-*.PreferWith=pair");

        scenario_start(fleet, "a", "large", 1, 30);
        scenario_start(fleet, "a", "pair-1", 1, 10);
        scenario_start(fleet, "a", "pair-2", 1, 10);
        scenario_start(fleet, "b", "db", 8, 20);
        scenario_start(fleet, "c", "mail", 1, 1);
        scenario_run(fleet, MINUTES(1));

        /* The large one takes b, which leaves room there for only one of the pair. */
        _cleanup_record_ DrainStep *large = drain_step(fleet, "large"), *one = drain_step(fleet, "pair-1"),
                                   *two = drain_step(fleet, "pair-2");
        assert_string_equal(large->target, "b");
        assert_string_equal(one->target, "c");
        assert_string_equal(two->target, "c");
}

TEST(a_paused_peer_is_passed_over_except_by_the_operator_and_for_new_vms) {
        SCENARIO(3, "Policy.MinBusyHosts=3");

        /* b is the tighter fit. */
        scenario_start(fleet, "a", "web", 1, 4);
        scenario_start(fleet, "b", "db", 8, 50);
        scenario_start(fleet, "c", "mail", 1, 1);
        ask(fleet, "b", REQUEST_PAUSE, (RequestOptions){ 0 });
        scenario_run(fleet, MINUTES(1));

        const Agent *agent = scenario_agent(fleet, "a");
        for (Reason reason = 0; reason < REASON_COUNT; reason++) {
                _cleanup_plan_ Plan *plan = plan_new(agent, reason);

                assert_int_equal(plan_target(plan, agent_peer(agent, "b"))->eligibility,
                                 reason == REASON_OPERATOR || reason == REASON_START ? ELIGIBLE
                                                                                     : INELIGIBLE_PAUSED);
        }
        assert_string_equal(placement_best_host(agent, fleet->now_usec, (Resources){ 1, GIB }, ""), "b");

        _cleanup_record_ DrainStep *step = drain_step(fleet, "web");
        assert_string_equal(step->target, "c");
        ask(fleet, "a", REQUEST_DRAIN, (RequestOptions){ 0 });
        scenario_run(fleet, MINUTES(1));
        assert_string_equal(scenario_where(fleet, "web"), "c");
        assert_int_equal(scenario_host(fleet, "b")->offers, 0);
}

TEST(a_drain_that_has_only_a_paused_peer_says_so_and_goes_on_when_it_resumes) {
        SCENARIO(2, STILL);

        scenario_start(fleet, "a", "web", 1, 4);
        ask(fleet, "b", REQUEST_PAUSE, (RequestOptions){ 0 });
        scenario_run(fleet, MINUTES(1));

        _cleanup_record_ DrainStep *step = drain_step(fleet, "web");
        assert_int_equal(step->fate, FATE_BLOCKED);
        assert_int_equal(step->refusal, REFUSAL_NOT_TAKING);
        assert_contains(step->detail, "b has room for it, but is paused");

        ask(fleet, "a", REQUEST_DRAIN, (RequestOptions){ 0 });
        scenario_run(fleet, MINUTES(5));
        ask(fleet, "b", REQUEST_RESUME, (RequestOptions){ 0 });
        scenario_run(fleet, SECONDS(15));
        assert_string_equal(scenario_where(fleet, "web"), "b");
}

TEST(the_room_of_a_paused_peer_does_not_keep_a_drain_from_waking_a_host) {
        SCENARIO(3, STILL "; Power.Sleep=poweroff; Power.WakeMAC=00:00:5e:00:53:01; Power.MinHosts=1");

        scenario_start(fleet, "a", "web", 1, 4);
        scenario_start(fleet, "b", "db", 1, 4);
        scenario_run(fleet, HOURS(2));
        assert_false(scenario_host(fleet, "c")->powered);

        ask(fleet, "b", REQUEST_PAUSE, (RequestOptions){ 0 });
        scenario_run(fleet, MINUTES(1));
        ask(fleet, "a", REQUEST_DRAIN, (RequestOptions){ 0 });
        scenario_run(fleet, MINUTES(10));
        assert_string_equal(scenario_where(fleet, "web"), "c");
}

TEST(a_closing_that_is_only_advice_steers_no_request_for_room) {
        SCENARIO(2, "Agent.Mode=advise; Policy.MinBusyHosts=1");

        /* a would close, and is the tighter fit. */
        scenario_configure(fleet, "a", "Host.VCPUs=4; Host.Memory=16G");
        scenario_start(fleet, "a", "web", 2, 8);
        scenario_start(fleet, "b", "db-1", 1, 8);
        scenario_start(fleet, "b", "db-2", 1, 8);
        scenario_run(fleet, HOURS(1));
        assert_int_equal(host_status(scenario_agent(fleet, "a"), NULL).state, HOST_CLOSED);

        uint64_t id =
                ask(fleet, "b", REQUEST_ROOM, (RequestOptions){ .size = { 2, 8 * GIB }, .dry_run = true });
        scenario_run(fleet, SECONDS(5));
        assert_string_equal(room_search(scenario_agent(fleet, "b"), id)->host, "a");
}

static void set_link(TestFleet *fleet, const char *peer, uint64_t bytes_per_sec) {
        scenario_step(fleet,
                      "a",
                      &(Event){ EVENT_PEER_LINK, .peer = peer, .link = { true, bytes_per_sec } },
                      NULL);
}

TEST(one_slow_peer_keeps_a_busy_vm_from_no_other) {
        static const char *const peers[] = { "b", "c" };

        for (size_t slow = 0; slow < 2; slow++) {
                SCENARIO(3, STILL);

                scenario_start(fleet, "a", "busy", 1, 8);
                scenario_run(fleet, MINUTES(1));
                agent_vm_by_name(scenario_agent(fleet, "a"), "busy")->dirty_bytes_per_sec = 100 * MIB;
                set_link(fleet, peers[slow], 10 * MIB);

                _cleanup_record_ DrainStep *step = drain_step(fleet, "busy");
                assert_int_equal(why(fleet, "busy", peers[slow]).refusal, REFUSAL_TOO_BUSY);
                assert_int_equal(step->fate, FATE_MOVE);
                assert_string_equal(step->target, peers[!slow]);
        }
}

TEST(a_drain_times_a_move_by_the_link_that_it_will_take) {
        SCENARIO(3, STILL);

        /* Only c has room, and 8 GiB take 128 s to get there, after a second's setup. */
        scenario_start(fleet, "a", "web", 1, 8);
        scenario_start(fleet, "b", "db", 1, 60);
        scenario_run(fleet, MINUTES(1));
        set_link(fleet, "c", 64 * MIB);

        _cleanup_record_ DrainStep *step = drain_step(fleet, "web");
        assert_string_equal(step->target, "c");
        assert_int_equal(step->duration_usec, SECONDS(129));
}

TEST(releasing_room_wakes_no_host) {
        SCENARIO(3,
                 STILL "; Power.Sleep=poweroff; Power.WakeMAC=00:00:5e:00:53:01; Power.MinHosts=1; "
                       "Power.SpareRoom=0");

        scenario_start(fleet, "a", "web", 1, 4);
        scenario_start(fleet, "b", "db", 1, 40);
        scenario_run(fleet, HOURS(2));
        assert_false(scenario_host(fleet, "c")->powered);

        /* Only a has that much, and while it is held no host does. */
        uint64_t id = ask(fleet, "a", REQUEST_ROOM, (RequestOptions){ .size = { 1, 25 * GIB } });
        scenario_run(fleet, SECONDS(1));
        assert_int_equal(room_search(scenario_agent(fleet, "a"), id)->state, SEARCH_HELD);
        scenario_start(fleet, "a", "other", 1, 26);

        assert_int_equal(
                scenario_step(
                        fleet, "a", &(Event){ EVENT_REQUEST, .id = id, .request = REQUEST_RELEASE }, NULL),
                0);
        scenario_run(fleet, SECONDS(1));
        assert_int_equal(scenario_host(fleet, "c")->wake_calls, 0);
}

/* Has the empty host b hear an offer from a, and returns b's record of the move, or NULL. */
static const Move *offer(TestFleet *fleet, uint64_t id, Reason reason, Mechanism mechanism) {
        _cleanup_record_ Order *order = record_new(&order_schema);
        Agent *agent = scenario_agent(fleet, "b");

        *order = (Order){ id, STEP_OFFER, record_new(&offer_schema) };
        *order->offer = (Offer){ record_new(&manifest_schema),
                                 vm_settings_resolve(agent->settings, "web", NULL, &(Error){ "" }),
                                 reason,
                                 mechanism,
                                 .trial = true };
        *order->offer->manifest = (VmManifest){ xstrdup("web"), xstrdup("web"), .size = { 1, GIB } };
        scenario_step(fleet, "b", &(Event){ EVENT_MESSAGE, .peer = "a", .record = order }, NULL);
        return agent_move(agent, id);
}

TEST(an_offer_for_an_unknown_reason_counts_as_automatic_and_one_by_an_unknown_mechanism_is_refused) {
        SCENARIO(2, STILL);

        scenario_run(fleet, MINUTES(1));
        assert_int_equal(offer(fleet, 1, REASON_CONSOLIDATE, MECHANISM_LIVE)->outcome, OUTCOME_REFUSED);
        assert_int_equal(offer(fleet, 2, REASON_UNKNOWN, MECHANISM_LIVE)->state, MOVE_PROBING);
        assert_null(offer(fleet, 3, REASON_OPERATOR, MECHANISM_COUNT));

        scenario_configure(fleet, "b", "Agent.Mode=advise");
        assert_contains(offer(fleet, 4, REASON_UNKNOWN, MECHANISM_LIVE)->detail, "Mode=advise");
}

#define SLEEPING STILL "; Power.Sleep=poweroff; Power.WakeMAC=00:00:5e:00:53:01; Power.SpareRoom=0"

/* Leaves b, c and d with 9 vCPUs free each, which is room enough in sum, and e asleep. */
static void fragment(TestFleet *fleet) {
        scenario_start(fleet, "b", "db", 7, 1);
        scenario_start(fleet, "c", "mail", 7, 1);
        scenario_start(fleet, "d", "dns", 7, 1);
        scenario_run(fleet, HOURS(12));
        assert_false(scenario_host(fleet, "e")->powered);
}

TEST(a_drain_wakes_a_host_if_its_peers_are_paused_and_too_full_anyway) {
        SCENARIO(5, SLEEPING);

        scenario_start(fleet, "a", "wide", 10, 1);
        fragment(fleet);
        ask(fleet, "b", REQUEST_PAUSE, (RequestOptions){ 0 });
        ask(fleet, "c", REQUEST_PAUSE, (RequestOptions){ 0 });
        ask(fleet, "d", REQUEST_PAUSE, (RequestOptions){ 0 });
        scenario_run(fleet, MINUTES(1));

        ask(fleet, "a", REQUEST_DRAIN, (RequestOptions){ 0 });
        scenario_run(fleet, MINUTES(10));
        assert_string_equal(scenario_where(fleet, "wide"), "e");
}

TEST(a_drain_wakes_a_host_for_vms_that_fit_elsewhere_only_one_by_one) {
        SCENARIO(5, SLEEPING "; VM pair-*.KeepWith=pair");

        scenario_start(fleet, "a", "pair-1", 5, 1);
        scenario_start(fleet, "a", "pair-2", 5, 1);
        fragment(fleet);

        ask(fleet, "a", REQUEST_DRAIN, (RequestOptions){ 0 });
        scenario_run(fleet, MINUTES(10));
        assert_string_equal(scenario_where(fleet, "pair-1"), "e");
        assert_string_equal(scenario_where(fleet, "pair-2"), "e");
}

TEST(why_and_a_trial_answer_for_all_the_vms_that_would_move_together) {
        SCENARIO(3, STILL "; VM pair-*.KeepWith=pair");
        Event trial = { EVENT_REQUEST, "pair-1", "b", .request = REQUEST_TRIAL };
        Answer answer = { 0 };

        scenario_start(fleet, "a", "pair-1", 1, 10);
        scenario_start(fleet, "a", "pair-2", 1, 10);
        scenario_start(fleet, "c", "db", 1, 50);
        scenario_run(fleet, MINUTES(1));
        assert_int_equal(why(fleet, "pair-1", "b").refusal, REFUSAL_NONE);
        assert_int_equal(why(fleet, "pair-1", "c").refusal, REFUSAL_NO_ROOM);

        scenario_configure(fleet, "a", "VM pair-2.Pin=yes");
        TargetExplanation pinned = why(fleet, "pair-1", "b");
        assert_contains(pinned.detail.message, "It is kept with pair-2: It has Pin=yes.");
        assert_true(scenario_step(fleet, "a", &trial, &answer) < 0);
        assert_string_equal(answer.error.message, pinned.detail.message);
        scenario_refused(fleet, "pair-1", "b", pinned.detail.message);
}

TEST(a_vm_is_not_in_its_own_way_once_its_target_has_reported_the_booking) {
        SCENARIO(2, STILL);

        scenario_start(fleet, "a", "large", 1, 40);
        scenario_run(fleet, MINUTES(1));
        scenario_ask(fleet, "a", REQUEST_MOVE, "large", "b", (RequestOptions){ 0 });
        scenario_run(fleet, SECONDS(35));

        const Agent *agent = scenario_agent(fleet, "a");
        assert_int_equal(host_status(agent, agent_peer(agent, "b")).used.memory_bytes, 40 * GIB);
        assert_int_equal(why(fleet, "large", "b").refusal, REFUSAL_NONE);
}

TEST(a_move_to_the_best_host_takes_a_paused_one_only_as_a_last_resort) {
        SCENARIO(3, "Policy.MinBusyHosts=3");

        /* b is the tighter fit, and alone has room for the second VM. */
        scenario_start(fleet, "a", "small", 1, 4);
        scenario_start(fleet, "a", "large", 1, 30);
        scenario_start(fleet, "b", "db", 12, 30);
        scenario_start(fleet, "c", "mail", 1, 40);
        ask(fleet, "b", REQUEST_PAUSE, (RequestOptions){ 0 });
        scenario_run(fleet, MINUTES(1));

        scenario_ask(fleet, "a", REQUEST_MOVE, "small", NULL, (RequestOptions){ 0 });
        scenario_ask(fleet, "a", REQUEST_MOVE, "large", NULL, (RequestOptions){ 0 });
        scenario_run(fleet, MINUTES(2));
        assert_string_equal(scenario_where(fleet, "small"), "c");
        assert_string_equal(scenario_where(fleet, "large"), "b");
}

TEST(a_reservation_and_its_release_count_on_every_host_at_once) {
        SCENARIO(3, STILL);

        scenario_start(fleet, "a", "web", 1, 30);
        scenario_start(fleet, "c", "db", 1, 60);
        scenario_run(fleet, MINUTES(1));

        /* Only b has that much room. */
        uint64_t id = ask(fleet, "c", REQUEST_ROOM, (RequestOptions){ .size = { 1, 40 * GIB } });
        scenario_run(fleet, SECONDS(1));
        assert_string_equal(room_search(scenario_agent(fleet, "c"), id)->host, "b");
        assert_int_equal(why(fleet, "web", "b").refusal, REFUSAL_NO_ROOM);

        scenario_step(fleet, "c", &(Event){ EVENT_REQUEST, .id = id, .request = REQUEST_RELEASE }, NULL);
        scenario_run(fleet, SECONDS(1));
        assert_int_equal(why(fleet, "web", "b").refusal, REFUSAL_NONE);
}

int main(void) {
        const struct CMUnitTest tests[] = {
                cmocka_unit_test(a_plan_is_a_value_that_neither_the_agent_nor_another_plan_sees),
                cmocka_unit_test(why_promises_no_move_to_a_host_in_maintenance),
                cmocka_unit_test(why_says_what_keeps_larsd_from_choosing_a_possible_target),
                cmocka_unit_test(room_that_was_offered_is_taken_for_everyone_who_asks),
                cmocka_unit_test(a_group_needs_room_beside_the_rest_of_the_plan),
                cmocka_unit_test(a_paused_peer_is_passed_over_except_by_the_operator_and_for_new_vms),
                cmocka_unit_test(a_drain_that_has_only_a_paused_peer_says_so_and_goes_on_when_it_resumes),
                cmocka_unit_test(the_room_of_a_paused_peer_does_not_keep_a_drain_from_waking_a_host),
                cmocka_unit_test(a_closing_that_is_only_advice_steers_no_request_for_room),
                cmocka_unit_test(one_slow_peer_keeps_a_busy_vm_from_no_other),
                cmocka_unit_test(a_drain_times_a_move_by_the_link_that_it_will_take),
                cmocka_unit_test(releasing_room_wakes_no_host),
                cmocka_unit_test(
                        an_offer_for_an_unknown_reason_counts_as_automatic_and_one_by_an_unknown_mechanism_is_refused),
                cmocka_unit_test(a_drain_wakes_a_host_if_its_peers_are_paused_and_too_full_anyway),
                cmocka_unit_test(a_drain_wakes_a_host_for_vms_that_fit_elsewhere_only_one_by_one),
                cmocka_unit_test(why_and_a_trial_answer_for_all_the_vms_that_would_move_together),
                cmocka_unit_test(a_vm_is_not_in_its_own_way_once_its_target_has_reported_the_booking),
                cmocka_unit_test(a_move_to_the_best_host_takes_a_paused_one_only_as_a_last_resort),
                cmocka_unit_test(a_reservation_and_its_release_count_on_every_host_at_once),
        };

        return cmocka_run_group_tests(tests, NULL, NULL);
}
