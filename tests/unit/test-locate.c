/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* Looks for VMs in a fleet of real agents while they move, start and fail. Time passes between a search's
 * questions, so its answers are of different moments. The search is made on the last host. */

#include "base/alloc.h"
#include "policy/fleet/vm-search.h"
#include "policy/reasons/start.h"
#include "policy/recovery/recover.h"
#include "policy/whereabouts.h"
#include "tests/fleet/daemon.h"
#include "tests/fleet/domain.h"
#include "tests/fleet/links.h"
#include "tests/fleet/power.h"
#include "tests/fleet/reports.h"
#include "tests/unit/drains.h"

#define MSEC(count) ((count) *USEC_PER_MSEC)
#define HOST(name) scenario_host(fleet, name)
#define FLEET(n_hosts, settings) \
        _cleanup_(test_fleet_freep) TestFleet *fleet = scenario_new_with_rosters(n_hosts, STILL settings)

static TestHost *local_host(const TestFleet *fleet) {
        return fleet->hosts->pdata[fleet->hosts->len - 1];
}

static HostMap *map_of(const TestFleet *fleet) {
        HostMap *map = host_map_new();

        (void) host_map_add(map, local_host(fleet)->name);
        LIST_FOREACH(const TestHost, host, fleet->hosts) {
                const Peer *peer = agent_peer(local_host(fleet)->agent, host->name);

                host_map_add(map, host->name)->agent_down = peer && !peer->up;
        }
        LIST_FOREACH(MappedHost, host, map->hosts)
                host_map_set_neighbours(map, host, "a b c d");
        host_map_find_routes(map);
        return map;
}

static GPtrArray *answer_of(const TestHost *host, const char *vm) {
        g_autoptr(GArray) rosters = g_array_new(false, false, sizeof(PeerVm));

        LIST_FOREACH(const TestHost, other, host->fleet->hosts) {
                const Roster *roster = other == host ? host->roster : host->links[other->index].roster;

                LIST_FOREACH(const RosterEntry, entry, roster ? roster->entries : NULL)
                        if (streq(entry->name, vm))
                                g_array_append_vals(rosters, &(PeerVm){ other->name, entry }, 1);
        }
        return whereabouts_of(host->agent, test_host_clock(host, host->fleet->now_usec), vm, rosters);
}

static bool answers(const TestFleet *fleet, const MappedHost *host) {
        return HOST(host->name)->agent && test_link_passes(local_host(fleet), HOST(host->name));
}

/* The hosts answer in random order, each up to `gap_usec` after the one before. */
static Location search_slowly(TestFleet *fleet, const char *vm, const char *hint, usec_t gap_usec) {
        _cleanup_host_map_ HostMap *map = map_of(fleet);
        _cleanup_vm_search_ VmSearch *search = vm_search_new(map, &(VmQuery){ vm, .hint = hint });
        g_autoptr(GPtrArray) asked = g_ptr_array_new();

        while (vm_search_advance(search, fleet->now_usec, asked) > 0) {
                const MappedHost *host = NULL;

                for (size_t i = 0, first = random_below(&fleet->random, 16); i < asked->len && !host; i++)
                        if (answers(fleet, asked->pdata[(first + i) % asked->len]))
                                host = g_ptr_array_steal_index(asked, (first + i) % asked->len);
                scenario_run(fleet, host ? random_below(&fleet->random, gap_usec) : MSEC(10));

                if (host && answers(fleet, host)) {
                        _cleanup_list_ GPtrArray *presences = answer_of(HOST(host->name), vm);

                        vm_search_answered(search, fleet->now_usec, host, presences, false);
                }
        }
        return vm_search_result(search);
}

static Presence *found(TestFleet *fleet, const char *vm, const char *hint, usec_t gap_usec) {
        Location location = search_slowly(fleet, vm, hint, gap_usec);
        _cleanup_list_ GPtrArray *presences = location.presences;

        assert_int_equal(location.kind, LOCATION_FOUND);
        return record_ref(presences->pdata[0]);
}

static void assert_located(TestFleet *fleet, const char *vm, LocationKind kind, const char *host) {
        Location location = search_slowly(fleet, vm, NULL, 0);
        _cleanup_list_ GPtrArray *presences = location.presences;

        assert_int_equal(location.kind, kind);
        if (host)
                assert_string_equal(((const Presence *) presences->pdata[0])->host, host);
}

static void settle(TestFleet *fleet) {
        LIST_FOREACH(TestHost, host, fleet->hosts)
                if (host->agent)
                        test_report_now(host);
        scenario_run(fleet, SECONDS(2));
}

static bool has_domain(const TestFleet *fleet, const char *host, const TestVm *vm) {
        const TestDomain *domain = test_domain(HOST(host), vm);

        return test_domain_is_active(domain) || domain->definition.exists;
}

TEST(a_vm_is_found_before_any_roster_has_it_and_is_absent_while_they_still_do) {
        FLEET(3, "");

        settle(fleet);
        assert_located(fleet, "web", LOCATION_ABSENT, NULL);
        scenario_start(fleet, "a", "web", 1, 1);
        assert_located(fleet, "web", LOCATION_FOUND, "a");

        settle(fleet);
        scenario_end(fleet, "web");
        test_report_now(HOST("a"));
        assert_located(fleet, "web", LOCATION_ABSENT, NULL);
}

/* Follows a move from a to b, with answers that are all of one moment. */
static void assert_marked_throughout(const char *settings, bool persistent) {
        FLEET(3, "");
        scenario_configure(fleet, NULL, settings);
        TestVm *vm = scenario_start(fleet, "a", "web", 1, 1);
        bool was_moving = false, arrived = false;

        test_domain(HOST("a"), vm)->definition.exists = persistent;
        scenario_report(fleet, vm);
        settle(fleet);
        scenario_ask(fleet, "a", REQUEST_MOVE, "web", "b", (RequestOptions){ 0 });
        for (int i = 0; i < 30000; i++) {
                _cleanup_record_ Presence *presence = found(fleet, "web", i % 2 ? "a" : "b", 0);
                bool on_b = streq(presence->host, "b");

                assert_true(on_b || !arrived);
                assert_int_equal(presence->persistent, persistent);
                arrived = on_b;
                was_moving |= presence->moving_to != NULL;
                if (presence->moving_to)
                        assert_string_equal(presence->moving_to, "b");
                else {
                        assert_true(test_domain(HOST(presence->host), vm)->executing);
                        assert_int_equal(test_vm_move_id(vm), 0);
                        assert_false(has_domain(fleet, on_b ? "a" : "b", vm));
                        assert_int_equal(on_b, was_moving);
                }
                scenario_run(fleet, MSEC(1));
        }
        assert_true(arrived);
}

TEST(a_vm_that_is_not_marked_as_moving_runs_untouched_on_that_host_alone) {
        assert_marked_throughout("VM.Mechanisms=live", true);
        assert_marked_throughout("VM.Mechanisms=suspend; Migration.SaveDirectory=/images", true);
        assert_marked_throughout("VM.Mechanisms=suspend; Migration.SaveDirectory=/images", false);
}

TEST(a_trial_marks_nothing) {
        FLEET(3, "");

        scenario_start(fleet, "a", "web", 1, 1);
        settle(fleet);
        scenario_ask(fleet, "a", REQUEST_TRIAL, "web", "b", (RequestOptions){ 0 });
        for (int i = 0; i < 100; i++) {
                _cleanup_record_ Presence *presence = found(fleet, "web", "b", MSEC(1));

                assert_string_equal(presence->host, "a");
                assert_null(presence->moving_to);
        }
}

TEST(a_vm_that_moves_between_the_questions_is_found_once) {
        for (uint64_t seed = 1; seed <= 40; seed++) {
                FLEET(4, "; Migration.SaveDirectory=/images");
                scenario_configure(fleet, NULL, seed % 2 ? "VM.Mechanisms=live" : "VM.Mechanisms=suspend");
                TestVm *vm = scenario_start(fleet, "a", "web", 1, 1);

                vm->touched_bytes = MIB;
                test_domain(HOST("a"), vm)->definition.exists = seed % 4 < 2;
                scenario_report(fleet, vm);
                settle(fleet);
                fleet->random = (Random){ seed };
                fleet->random_delays = true;

                for (int i = 0; i < 200; i++) {
                        const char *host = scenario_where(fleet, "web");

                        (void) scenario_step(fleet,
                                             isempty(host) ? "a" : host,
                                             &(Event){ EVENT_REQUEST,
                                                       .request = REQUEST_MOVE,
                                                       .name = "web",
                                                       .peer = streq(host, "a")   ? "b"
                                                               : streq(host, "b") ? "c"
                                                                                  : "a",
                                                       .options = &(RequestOptions){ 0 } },
                                             NULL);
                        record_unref(found(fleet, "web", i % 2 ? "a" : NULL, MSEC(200)));
                }
                assert_true(vm->moves >= 3);
        }
}

TEST(a_move_does_not_hide_the_vm_when_either_end_falls_silent_at_any_stage) {
        for (int i = 0; i < 2 * (MOVE_COMMITTING - MOVE_OFFERED + 1); i++) {
                FLEET(3, "; Migration.SaveDirectory=/images; VM.Mechanisms=suspend");
                TestVm *vm = scenario_start(fleet, "a", "web", 1, 1);
                MoveState stage = MOVE_OFFERED + i / 2;
                const char *silent = i % 2 ? "a" : "b";

                test_domain(HOST("a"), vm)->definition.exists = false;
                scenario_report(fleet, vm);
                settle(fleet);
                uint64_t id = scenario_ask(fleet, "a", REQUEST_MOVE, "web", "b", (RequestOptions){ 0 });
                while (agent_move(HOST("a")->agent, id)->state < stage)
                        scenario_run(fleet, MSEC(1));
                test_daemon_kill(HOST(silent));

                if (stage < MOVE_COMMITTING)
                        assert_located(fleet, "web", i % 2 ? LOCATION_SILENT : LOCATION_FOUND, "a");
                else if (streq(silent, "b"))
                        assert_located(fleet, "web", LOCATION_SILENT, "b");

                for (int j = 0; j < 3; j++) {
                        Location location = search_slowly(fleet, "web", NULL, 0);

                        list_clear(&location.presences);
                        assert_true(location.kind == LOCATION_FOUND || location.kind == LOCATION_SILENT);
                        scenario_run(fleet, MINUTES(2));
                }
        }
}

TEST(a_start_marks_the_vm_until_it_runs) {
        FLEET(3, "");
        TestVm *vm = scenario_start(fleet, "a", "web", 1, 1);

        scenario_shut_off(fleet, "web", false);
        settle(fleet);
        uint64_t id = scenario_ask(fleet, "a", REQUEST_START, "web", "b", (RequestOptions){ 0 });
        while (!start_has_ended(start_find(HOST("a")->agent, id))) {
                _cleanup_record_ Presence *presence = found(fleet, "web", NULL, 0);
                _cleanup_list_ GPtrArray *moving = whereabouts_of_moving(HOST("a")->agent);

                assert_non_null(presence->moving_to);
                assert_int_equal(list_length(moving), 2);
                assert_string_equal(((const Presence *) moving->pdata[1])->name, "web");
                scenario_run(fleet, MSEC(1));
        }

        settle(fleet);
        _cleanup_record_ Presence *presence = found(fleet, "web", "a", 0);
        assert_true(test_domain(HOST("b"), vm)->executing);
        assert_string_equal(presence->host, "b");
        assert_null(presence->moving_to);
}

TEST(an_active_copy_beats_a_definition_and_two_definitions_are_equal) {
        FLEET(3, "");
        TestVm *vm = scenario_start(fleet, "a", "web", 1, 1);

        test_domain(HOST("c"), vm)->definition.exists = true;
        settle(fleet);
        assert_located(fleet, "web", LOCATION_FOUND, "a");

        scenario_shut_off(fleet, "web", false);
        settle(fleet);
        assert_located(fleet, "web", LOCATION_AMBIGUOUS, NULL);
}

static void assert_only_its_vms_are_in_doubt(TestFleet *fleet) {
        assert_located(fleet, "web", LOCATION_SILENT, "a");
        assert_located(fleet, "off", LOCATION_SILENT, "a");
        assert_located(fleet, "db", LOCATION_FOUND, "b");
        assert_located(fleet, "new", LOCATION_ABSENT, NULL);
}

static void populate(TestFleet *fleet) {
        scenario_start(fleet, "a", "web", 1, 1);
        scenario_start(fleet, "a", "off", 1, 1);
        scenario_start(fleet, "b", "db", 1, 1);
        scenario_shut_off(fleet, "off", false);
        settle(fleet);
}

static bool says_it_is_closed(TestFleet *fleet, const char *host, const char *vm) {
        _cleanup_list_ GPtrArray *presences = answer_of(HOST(host), vm);

        LIST_FOREACH(const Presence, presence, presences)
                if (presence->first_hand && presence->host_closed)
                        return true;
        return false;
}

TEST(a_host_is_closed_once_it_is_drained_or_asks_to_sleep) {
        FLEET(3, "");

        populate(fleet);
        assert_false(says_it_is_closed(fleet, "a", "off"));
        scenario_ask(fleet, "a", REQUEST_DRAIN, NULL, NULL, (RequestOptions){ 0 });
        assert_true(says_it_is_closed(fleet, "a", "off"));

        assert_false(host_asks_for_no_vms(HOST_EMPTY, false, POWER_AWAKE));
        assert_true(host_asks_for_no_vms(HOST_EMPTY, false, POWER_ASKING));
}

TEST(the_keepers_of_a_roster_are_the_neighbours_that_are_up_and_late_ones_come_last) {
        FLEET(4, "");
        _cleanup_host_map_ HostMap *map = map_of(fleet);

        host_map_find(map, "a")->agent_down = host_map_find(map, "b")->agent_down = true;
        host_map_find(map, "d")->late = true;

        g_autoptr(GPtrArray) keepers = host_map_roster_keepers(map, host_map_find(map, "a"));
        assert_int_equal(keepers->len, 2);
        assert_ptr_equal(keepers->pdata[0], host_map_find(map, "c"));
        assert_ptr_equal(keepers->pdata[1], host_map_find(map, "d"));
}

TEST(a_host_whose_libvirt_is_silent_is_judged_by_its_roster) {
        FLEET(3, "");

        populate(fleet);
        test_daemon_tell(HOST("a"), (Event){ EVENT_HOST_DOWN });
        assert_only_its_vms_are_in_doubt(fleet);
}

TEST(so_is_a_dead_host_until_its_vms_are_recovered) {
        FLEET(3, "");

        populate(fleet);
        test_power_cut(HOST("a"));
        assert_only_its_vms_are_in_doubt(fleet);
        scenario_run(fleet, SECONDS(20));
        assert_only_its_vms_are_in_doubt(fleet);

        scenario_ask(fleet, "b", REQUEST_RECOVER, "a", NULL, (RequestOptions){ .powered_off = true });
        scenario_run(fleet, MINUTES(2));
        const char *host = test_domain(HOST("b"), scenario_vm(fleet, "web"))->executing ? "b" : "c";
        assert_located(fleet, "web", LOCATION_FOUND, host);

        /* The dead host's roster still lists it as active, which would outrank a VM that is shut off. */
        scenario_shut_off(fleet, "web", false);
        settle(fleet);
        assert_located(fleet, "web", LOCATION_FOUND, host);
        assert_located(fleet, "off", LOCATION_SILENT, "a");
}

int main(void) {
        const struct CMUnitTest tests[] = {
                cmocka_unit_test(a_vm_is_found_before_any_roster_has_it_and_is_absent_while_they_still_do),
                cmocka_unit_test(a_vm_that_is_not_marked_as_moving_runs_untouched_on_that_host_alone),
                cmocka_unit_test(a_trial_marks_nothing),
                cmocka_unit_test(a_vm_that_moves_between_the_questions_is_found_once),
                cmocka_unit_test(a_move_does_not_hide_the_vm_when_either_end_falls_silent_at_any_stage),
                cmocka_unit_test(a_start_marks_the_vm_until_it_runs),
                cmocka_unit_test(an_active_copy_beats_a_definition_and_two_definitions_are_equal),
                cmocka_unit_test(a_host_is_closed_once_it_is_drained_or_asks_to_sleep),
                cmocka_unit_test(
                        the_keepers_of_a_roster_are_the_neighbours_that_are_up_and_late_ones_come_last),
                cmocka_unit_test(a_host_whose_libvirt_is_silent_is_judged_by_its_roster),
                cmocka_unit_test(so_is_a_dead_host_until_its_vms_are_recovered),
        };

        return cmocka_run_group_tests(tests, NULL, NULL);
}
