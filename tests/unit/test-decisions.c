/* SPDX-License-Identifier: LGPL-2.1-or-later */

/* Consolidation on small simulated fleets. Each test sets up hosts and VMs, and checks what closes and
 * moves. */

#include <math.h>

#include "base/alloc.h"
#include "policy/lifetime/lifetimes.h"
#include "policy/reasons/placement.h"
#include "policy/records/summary.h"
#include "sim/fleet/scheduler.h"
#include "tests/unit/last-decision.h"
#include "tests/unit/test.h"

#define SEC USEC_PER_SEC
#define MINUTE USEC_PER_MINUTE
#define HOUR USEC_PER_HOUR
#define DAY USEC_PER_DAY

#define HOST_VCPUS 16
#define VCPU_BYTES (64 * MIB)

typedef struct DecisionScenario {
        Fleet *fleet;
        GPtrArray *vms; /* TraceVm */
        GStringChunk *strings;
} DecisionScenario;

static void scenario_done(DecisionScenario *scenario) {
        fleet_free(scenario->fleet);
        g_ptr_array_unref(scenario->vms);
        g_string_chunk_free(scenario->strings);
}
#define _cleanup_scenario_ _cleanup_(scenario_done)

/* `keys` are those of [Policy], as "Key=value Key=value". */
static DecisionScenario begin(size_t n_hosts, SimPolicy policy, const char *keys) {
        _cleanup_record_ Settings *settings = settings_new();
        g_auto(GStrv) words = g_strsplit_set(keys, " =", -1);
        Error error;

        settings->room = (Resources){ HOST_VCPUS, HOST_VCPUS * VCPU_BYTES };
        for (char **word = words; *word; word += 2)
                assert_int_equal(settings_set(settings, "Policy", word[0], word[1], &error), 0);

        DecisionScenario scenario = { fleet_new(&(FleetOptions){
                                              .settings = settings, .policy = policy, .seed = 1 }),
                                      g_ptr_array_new_with_free_func(free),
                                      g_string_chunk_new(256) };
        if (n_hosts > 0)
                fleet_add_hosts(scenario.fleet, NULL, n_hosts);
        fleet_run_until(scenario.fleet, SEC);
        return scenario;
}

static SimHost *host(const DecisionScenario *scenario, size_t index) {
        return scenario->fleet->hosts->pdata[index];
}

static TraceVm *make_vm(DecisionScenario *scenario, const char *group, uint64_t vcpus) {
        _cleanup_free_ char *id = xasprintf("%s-%u", group, scenario->vms->len);
        TraceVm *vm = new0(TraceVm, 1);

        *vm = (TraceVm){ .id = g_string_chunk_insert(scenario->strings, id),
                         .group = group,
                         .size = { vcpus, vcpus * VCPU_BYTES },
                         .age_known = true,
                         .start_usec = fleet_now(scenario->fleet),
                         .end_usec = USEC_INFINITY };
        g_ptr_array_add(scenario->vms, vm);
        return vm;
}

static TraceVm *start(DecisionScenario *scenario, size_t index, const char *group, uint64_t vcpus) {
        TraceVm *vm = make_vm(scenario, group, vcpus);

        fleet_start_vm(scenario->fleet, host(scenario, index), vm);
        return vm;
}

/* A VM that was there before larsd. */
static TraceVm *find(DecisionScenario *scenario, size_t index, uint64_t vcpus) {
        TraceVm *vm = make_vm(scenario, "old", vcpus);

        vm->age_known = false;
        fleet_start_vm(scenario->fleet, host(scenario, index), vm);
        return vm;
}

static void pass(const DecisionScenario *scenario, usec_t usec) {
        fleet_run_until(scenario->fleet, fleet_now(scenario->fleet) + usec);
}

static uint64_t moves(const DecisionScenario *scenario) {
        return scenario->fleet->accounting.score.migrations;
}

static size_t busy_hosts(const DecisionScenario *scenario) {
        return scenario->fleet->accounting.n_busy;
}

static const Decision *decision_of(const DecisionScenario *scenario, size_t index) {
        return last_decision(host(scenario, index)->agent);
}

static const Decision *await_move(const DecisionScenario *scenario, size_t index, usec_t limit_usec) {
        for (usec_t waited = 0; decision_of(scenario, index)->verdict != VERDICT_MOVE; waited += SEC / 20) {
                if (waited > limit_usec)
                        fail_msg("No move: %s", decision_of(scenario, index)->explanation);
                pass(scenario, SEC / 20);
        }
        return decision_of(scenario, index);
}

static double median_seconds(const DecisionScenario *scenario, const TraceVm *vm) {
        const Agent *agent = fleet_guest(scenario->fleet, vm->id)->host->agent;

        return usec_to_seconds(lifetime_remaining(agent,
                                                  agent_vm(agent, vm->id),
                                                  fleet_clock(scenario->fleet, fleet_now(scenario->fleet)),
                                                  0.5));
}

TEST(three_idle_guests_come_to_two_hosts_by_one_move) {
        static const usec_t gaps_usec[] = { 0, SEC / 10, SEC, 5 * SEC, 30 * SEC };

        for (size_t i = 0; i < ELEMENTSOF(gaps_usec); i++) {
                _cleanup_scenario_ DecisionScenario scenario = begin(3, POLICY_LARS, "MigrationCost=1s");

                for (size_t index = 0; index < 3; index++) {
                        pass(&scenario, gaps_usec[i]);
                        start(&scenario, index, "guest", 1);
                }
                pass(&scenario, 3 * MINUTE);
                assert_int_equal(busy_hosts(&scenario), 2);
                assert_int_equal(moves(&scenario), 1);

                pass(&scenario, HOUR);
                assert_int_equal(busy_hosts(&scenario), 2);
                assert_int_equal(moves(&scenario), 1);
        }
}

#define CI_LIFE_USEC (6 * SEC)

/* Hosts 0 and 1 hold db guests, and see a dozen ci guests come and go. Host 2 stays empty. */
static DecisionScenario begin_with_lessons(void) {
        DecisionScenario scenario = begin(3, POLICY_LARS, "MigrationCost=10s");

        for (size_t i = 0; i < 4; i++)
                start(&scenario, i % 2, "db", 2);
        for (size_t round = 0; round < 6; round++) {
                const TraceVm *first = start(&scenario, 0, "ci", 1), *second = start(&scenario, 1, "ci", 1);

                pass(&scenario, CI_LIFE_USEC);
                fleet_end_vm(scenario.fleet, first);
                fleet_end_vm(scenario.fleet, second);
                pass(&scenario, 2 * SEC);
        }
        return scenario;
}

TEST(a_host_learns_from_its_peers_that_ci_guests_end_and_db_guests_stay) {
        _cleanup_scenario_ DecisionScenario scenario = begin_with_lessons();

        assert_near(median_seconds(&scenario, start(&scenario, 2, "ci", 1)), 6, 2);
        assert_true(median_seconds(&scenario, start(&scenario, 2, "db", 1)) > 48);
}

TEST(a_host_of_ci_guests_closes_and_empties_by_itself) {
        _cleanup_scenario_ DecisionScenario scenario = begin_with_lessons();
        const TraceVm *first = start(&scenario, 2, "ci", 1), *second = start(&scenario, 2, "ci", 1);

        pass(&scenario, CI_LIFE_USEC);
        assert_true(host(&scenario, 2)->closed);
        assert_int_equal(decision_of(&scenario, 2)->verdict, VERDICT_WAIT);
        assert_int_equal(decision_of(&scenario, 2)->trigger, TRIGGER_VM_CAME);
        assert_contains(decision_of(&scenario, 2)->explanation, "by themselves");

        fleet_end_vm(scenario.fleet, first);
        fleet_end_vm(scenario.fleet, second);
        pass(&scenario, MINUTE);
        assert_string_equal(decision_of(&scenario, 2)->outcome, "emptied");
        assert_int_equal(moves(&scenario), 0);
}

TEST(a_host_with_a_db_guest_is_emptied_by_a_move_that_pays) {
        _cleanup_scenario_ DecisionScenario scenario = begin_with_lessons();

        start(&scenario, 2, "db", 1);
        const Decision *decision = await_move(&scenario, 2, 20 * SEC);
        assert_int_equal(decision->trigger, TRIGGER_VM_CAME);
        assert_true(decision->benefit_seconds > decision->cost_seconds + decision->risk_seconds);
        assert_true(decision->probability < scenario.fleet->settings->threshold);

        pass(&scenario, MINUTE);
        assert_int_equal(host(&scenario, 2)->n_vms, 0);
        assert_int_equal(moves(&scenario), 1);
}

TEST(a_ci_guest_that_outlives_its_kind_is_moved_for_its_new_prediction) {
        _cleanup_scenario_ DecisionScenario scenario = begin_with_lessons();
        const TraceVm *vm = start(&scenario, 2, "ci", 1);

        pass(&scenario, CI_LIFE_USEC);
        assert_int_equal(decision_of(&scenario, 2)->verdict, VERDICT_WAIT);

        const Decision *decision = await_move(&scenario, 2, MINUTE);
        assert_int_equal(decision->trigger, TRIGGER_PREDICTION);
        assert_string_equal(decision->trigger_detail, vm->id);
        assert_true(median_seconds(&scenario, vm) > usec_to_seconds(CI_LIFE_USEC));

        pass(&scenario, MINUTE);
        assert_int_equal(host(&scenario, 2)->n_vms, 0);
        assert_int_equal(moves(&scenario), 1);
}

static void find_three(DecisionScenario *scenario) {
        find(scenario, 0, 8);
        find(scenario, 0, 2);
        find(scenario, 1, 8);
        find(scenario, 2, 1);
}

TEST(advice_names_a_target_and_changes_nothing) {
        _cleanup_scenario_ DecisionScenario scenario = begin(3, POLICY_NONE, "");

        find_three(&scenario);
        const Decision *decision = await_move(&scenario, 2, 10 * MINUTE);
        uint64_t id = decision->id;
        assert_string_equal(decision->outcome, "advised");
        assert_string_equal(((const Choice *) decision->choices->pdata[0])->target, "h0");
        assert_contains(decision->remedy, "Mode=act");

        pass(&scenario, DAY);
        assert_int_equal(decision_of(&scenario, 2)->id, id);
        assert_int_equal(moves(&scenario), 0);
        assert_int_equal(scenario.fleet->accounting.score.closings, 0);
}

TEST(a_threshold_of_zero_holds_back_a_move_that_pays) {
        _cleanup_scenario_ DecisionScenario scenario = begin(3, POLICY_LARS, "Threshold=0%");

        find_three(&scenario);
        pass(&scenario, DAY);
        assert_contains(decision_of(&scenario, 2)->explanation, "too uncertain");
        assert_int_equal(moves(&scenario), 0);
}

TEST(a_host_with_a_vm_that_cannot_move_leaves_the_turn_to_another) {
        _cleanup_scenario_ DecisionScenario scenario = begin(3, POLICY_LARS, "");
        TraceVm *pinned = make_vm(&scenario, "pinned", 1);

        pinned->pinned = true;
        pinned->age_known = false;
        fleet_start_vm(scenario.fleet, host(&scenario, 0), pinned);
        find(&scenario, 1, 4);
        find(&scenario, 2, 2);
        pass(&scenario, DAY);
        assert_int_equal(host(&scenario, 2)->n_vms, 0);
        assert_int_equal(moves(&scenario), 1);
}

TEST(room_in_pieces_too_small_closes_no_host) {
        _cleanup_scenario_ DecisionScenario scenario = begin(4, POLICY_LARS, "");

        for (size_t index = 0; index < 4; index++)
                find(&scenario, index, 9);
        pass(&scenario, DAY);
        assert_contains(decision_of(&scenario, 0)->explanation, "pieces too small");
        assert_int_equal(scenario.fleet->accounting.score.closings, 0);
}

TEST(a_fleet_with_no_arrivals_comes_to_rest_near_the_fewest_hosts) {
        for (uint64_t seed = 0; seed < 12; seed++) {
                Random random = { seed };
                size_t n_hosts = 4 + random_below(&random, 12);
                _cleanup_scenario_ DecisionScenario scenario = begin(n_hosts, POLICY_LARS, "");
                uint64_t vcpus = 0;

                for (size_t index = 0; index < n_hosts; index++)
                        for (uint64_t n = 1 + random_below(&random, 4); n > 0; n--)
                                vcpus += find(&scenario, index, UINT64_C(1) << random_below(&random, 3))
                                                 ->size.vcpus;
                pass(&scenario, DAY);

                Score rested = scenario.fleet->accounting.score;
                assert_true(busy_hosts(&scenario) <= MAX(vcpus / HOST_VCPUS + 2, 2));
                assert_true(rested.migrations < scenario.vms->len);
                assert_int_equal(rested.repeated_moves, 0);

                pass(&scenario, 3 * DAY);
                assert_int_equal(moves(&scenario), rested.migrations);
                assert_int_equal(scenario.fleet->accounting.score.closings, rested.closings);
        }
}

/* Four hosts are needed, and the last is the cheapest. A VM of that size comes every hour, and soon ends. */
static Score spread_over_a_full_fleet(uint64_t vcpus, size_t *ret_on_last) {
        _cleanup_scenario_ DecisionScenario scenario = begin(4, POLICY_LARS, "");

        for (size_t i = 0; i < (size_t) 3 * 7; i++)
                find(&scenario, i % 3, 2);
        find(&scenario, 3, 8);

        *ret_on_last = 0;
        for (size_t i = 0; i < 100; i++) {
                const TraceVm *vm = make_vm(&scenario, "ci", vcpus);

                scheduler_start_vm(scenario.fleet, SCHEDULER_SPREAD, vm);
                *ret_on_last += fleet_guest(scenario.fleet, vm->id)->host == host(&scenario, 3);
                pass(&scenario, 10 * MINUTE);
                fleet_end_vm(scenario.fleet, vm);
                pass(&scenario, 50 * MINUTE);
        }
        return scenario.fleet->accounting.score;
}

TEST(the_host_that_is_next_in_line_turns_new_vms_to_the_gaps_of_others) {
        size_t on_last;

        assert_int_equal(spread_over_a_full_fleet(1, &on_last).forced_openings, 0);
        assert_true(on_last < 25);
}

TEST(it_stays_open_if_the_scheduler_keeps_needing_it) {
        size_t on_last;

        assert_true(spread_over_a_full_fleet(4, &on_last).forced_openings <= 15);
        assert_int_equal(on_last, 100);
}

/* A scheduler keeps putting long-lived VMs on host 2. Returns how many moves the last twenty of sixty bring.
 */
static uint64_t moves_against_a_scheduler(usec_t every_usec) {
        _cleanup_scenario_ DecisionScenario scenario = begin(0, POLICY_LARS, "");
        const Resources room = { 128, 128 * VCPU_BYTES };
        uint64_t early = 0;

        fleet_add_hosts(scenario.fleet, (Resources[]){ room, room, room }, 3);
        for (size_t i = 0; i < 128; i++)
                find(&scenario, i % 2, 1);
        for (size_t i = 0; i < 60; i++) {
                start(&scenario, 2, "web", 1);
                pass(&scenario, every_usec);
                if (i < 40)
                        early = moves(&scenario);
        }
        return moves(&scenario) - early;
}

TEST(a_host_that_is_refilled_at_once_is_no_longer_emptied) {
        assert_int_equal(moves_against_a_scheduler(5 * MINUTE), 0);
        assert_int_equal(moves_against_a_scheduler(4 * HOUR), 20);
}

TEST(a_peer_whose_summary_is_nonsense_counts_as_unknown) {
        _cleanup_scenario_ DecisionScenario scenario = begin(2, POLICY_LARS, "");
        _cleanup_record_ Summary *summary = record_new(&summary_schema);
        const Agent *agent = host(&scenario, 0)->agent;

        assert_int_equal(host_status(agent, agent_peer(agent, "h1")).state, HOST_EMPTY);
        *summary = (Summary){ .serial = 1000, .state = HOST_OPEN, .price_seconds = NAN };
        fleet_step(scenario.fleet,
                   host(&scenario, 0),
                   &(Event){ .kind = EVENT_MESSAGE, .peer = "h1", .record = summary });
        assert_int_equal(host_status(agent, agent_peer(agent, "h1")).state, HOST_UNKNOWN);
}

/* Host 0 is the fuller and holds a VM that will end within the hour; host 1 holds one that stays. */
static bool advises_the_lasting_host(const char *keys, const char *group) {
        _cleanup_scenario_ DecisionScenario scenario = begin(2, POLICY_LARS, keys);

        start(&scenario, 1, "db", 2);
        start(&scenario, 1, "db", 2);
        for (size_t i = 0; i < 24; i++) {
                const TraceVm *vm = start(&scenario, 0, "ci", 8);

                pass(&scenario, 20 * MINUTE);
                fleet_end_vm(scenario.fleet, vm);
                pass(&scenario, 40 * MINUTE);
        }
        start(&scenario, 0, "ci", 8);
        pass(&scenario, MINUTE);

        usec_t now_usec = fleet_clock(scenario.fleet, fleet_now(scenario.fleet));
        return streq(placement_best_host(
                             host(&scenario, 0)->agent, now_usec, (Resources){ 2, 2 * VCPU_BYTES }, group),
                     "h1");
}

TEST(a_long_lived_vm_is_kept_off_a_host_that_is_about_to_empty) {
        assert_true(advises_the_lasting_host("Placement=nilas", "db"));
        assert_true(advises_the_lasting_host("Placement=lava", "db"));
        assert_false(advises_the_lasting_host("Placement=pack", "db"));
        assert_false(advises_the_lasting_host("Placement=nilas", "ci"));
}

int main(void) {
        const struct CMUnitTest tests[] = {
                cmocka_unit_test(three_idle_guests_come_to_two_hosts_by_one_move),
                cmocka_unit_test(a_host_learns_from_its_peers_that_ci_guests_end_and_db_guests_stay),
                cmocka_unit_test(a_host_of_ci_guests_closes_and_empties_by_itself),
                cmocka_unit_test(a_host_with_a_db_guest_is_emptied_by_a_move_that_pays),
                cmocka_unit_test(a_ci_guest_that_outlives_its_kind_is_moved_for_its_new_prediction),
                cmocka_unit_test(advice_names_a_target_and_changes_nothing),
                cmocka_unit_test(a_threshold_of_zero_holds_back_a_move_that_pays),
                cmocka_unit_test(a_host_with_a_vm_that_cannot_move_leaves_the_turn_to_another),
                cmocka_unit_test(room_in_pieces_too_small_closes_no_host),
                cmocka_unit_test(a_fleet_with_no_arrivals_comes_to_rest_near_the_fewest_hosts),
                cmocka_unit_test(the_host_that_is_next_in_line_turns_new_vms_to_the_gaps_of_others),
                cmocka_unit_test(it_stays_open_if_the_scheduler_keeps_needing_it),
                cmocka_unit_test(a_host_that_is_refilled_at_once_is_no_longer_emptied),
                cmocka_unit_test(a_peer_whose_summary_is_nonsense_counts_as_unknown),
                cmocka_unit_test(a_long_lived_vm_is_kept_off_a_host_that_is_about_to_empty),
        };

        return cmocka_run_group_tests(tests, NULL, NULL);
}
