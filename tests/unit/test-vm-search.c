/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* Whom a search for a VM asks, and how long it waits, in a fleet of 100 in which an agent has 64 neighbours.
 * The hosts' answers are made up from a table. */

#include "base/alloc.h"
#include "policy/fleet/neighbours.h"
#include "policy/fleet/vm-search.h"
#include "tests/unit/test.h"

#define N_HOSTS 100
#define ANSWER_USEC USEC_PER_MSEC

typedef struct TableHost {
        PresenceState copy; /* of the VM "web"; PRESENCE_UNKNOWN for none */
        bool unlisted;      /* the rosters don't have that yet */
        bool mute;          /* though the map doesn't know */
        bool old;
} TableHost;

typedef struct TableFleet {
        HostMap *map;
        TableHost hosts[N_HOSTS];

        /* Of the last search */
        unsigned n_questions;
        usec_t took_usec;
        const MappedHost *result;
} TableFleet;

static TableFleet fleet_new(void) {
        TableFleet fleet = { host_map_new() };
        const char *names[N_HOSTS];

        for (size_t i = 0; i < N_HOSTS; i++) {
                _cleanup_free_ char *name = xasprintf("kvm%zu", i);

                names[i] = host_map_add(fleet.map, name)->name;
        }
        LIST_FOREACH(MappedHost, host, fleet.map->hosts) {
                size_t chosen[NEIGHBOURS_MAX], count = neighbours_of(names, N_HOSTS, host->name, chosen);

                for (size_t i = 0; i < count; i++)
                        g_ptr_array_add(host->neighbours, fleet.map->hosts->pdata[chosen[i]]);
        }
        host_map_find_routes(fleet.map);
        return fleet;
}

static void fleet_done(TableFleet *fleet) {
        host_map_unref(fleet->map);
}

#define FLEET _cleanup_(fleet_done) TableFleet fleet = fleet_new()

static MappedHost *host_at(const TableFleet *fleet, size_t index) {
        return fleet->map->hosts->pdata[index];
}

/* Returns the index of the last host that is, or isn't, a peer of the local one. */
static size_t last_host(const TableFleet *fleet, bool near) {
        size_t i = N_HOSTS - 1;

        while (mapped_host_has_neighbour(host_at(fleet, 0), host_at(fleet, i)) != near)
                i--;
        return i;
}

static void add_copy(GPtrArray **list, const TableFleet *fleet, const MappedHost *host, bool first_hand) {
        const TableHost *row = &fleet->hosts[host->index];
        bool active = row->copy == PRESENCE_ACTIVE;

        if (row->copy != PRESENCE_UNKNOWN && (first_hand ? active || !row->old : !row->unlisted))
                list_append(list,
                            record_from(&presence_schema,
                                        &(Presence){ host->name,
                                                     (char *) "1234",
                                                     (char *) "web",
                                                     row->copy,
                                                     active,
                                                     true,
                                                     first_hand }));
}

static void answer(const TableFleet *fleet, VmSearch *search, usec_t now_usec, const MappedHost *host) {
        _cleanup_list_ GPtrArray *presences = NULL;
        bool old = fleet->hosts[host->index].old;

        add_copy(&presences, fleet, host, true);
        LIST_FOREACH(const MappedHost, neighbour, old ? NULL : host->neighbours)
                add_copy(&presences, fleet, neighbour, false);
        vm_search_answered(search, now_usec, host, presences, old);
}

/* The hint is a host's index, or 0 for none. */
static LocationKind look(TableFleet *fleet, size_t hint) {
        VmQuery query = { "web", .hint = hint > 0 ? host_at(fleet, hint)->name : NULL };
        _cleanup_vm_search_ VmSearch *search = vm_search_new(fleet->map, &query);
        usec_t now_usec = USEC_PER_SEC;

        for (fleet->n_questions = 0;;) {
                g_autoptr(GPtrArray) asked = g_ptr_array_new();
                usec_t next_usec = vm_search_advance(search, now_usec, asked);

                if (next_usec == 0)
                        break;
                fleet->n_questions += asked->len;
                LIST_FOREACH(const MappedHost, host, asked)
                        if (!fleet->hosts[host->index].mute) {
                                next_usec = now_usec + ANSWER_USEC;
                                answer(fleet, search, next_usec, host);
                        }
                assert_true(next_usec > now_usec && next_usec != USEC_INFINITY);
                now_usec = next_usec;
        }

        LIST_FOREACH(const MappedHost, host, fleet->map->hosts)
                if (vm_search_roster_keeper(search, host)) {
                        _cleanup_list_ GPtrArray *roster = NULL;

                        add_copy(&roster, fleet, host, false);
                        vm_search_add_roster(search, host, roster);
                }

        Location location = vm_search_result(search);
        _cleanup_list_ GPtrArray *presences = location.presences;
        fleet->took_usec = now_usec - USEC_PER_SEC;
        fleet->result =
                presences ? host_map_find(fleet->map, ((Presence *) presences->pdata[0])->host) : NULL;
        return location.kind;
}

static void assert_finds(TableFleet *fleet, size_t hint, LocationKind kind, size_t host) {
        assert_int_equal(look(fleet, hint), kind);
        assert_ptr_equal(fleet->result, host_at(fleet, host));
}

TEST(two_hosts_lead_to_all_that_are_not_peers_and_each_of_those_has_a_detour) {
        FLEET;
        g_autoptr(GHashTable) forwarders = g_hash_table_new(NULL, NULL);

        LIST_FOREACH(const MappedHost, host, fleet.map->hosts) {
                assert_non_null(host->route);
                if (!host->via || host->via->index == 0)
                        continue;
                g_hash_table_add(forwarders, (void *) host->via);
                assert_true(mapped_host_has_neighbour(host->via, host));
                assert_non_null(host->detour);
                assert_string_not_equal(host->detour, host->route);
        }

        /* A host has 32 neighbours on either side, and 35 hosts are left. */
        assert_int_equal(g_hash_table_size(forwarders), 2);
}

TEST(an_active_vm_takes_two_questions_with_a_hint_or_on_a_peer_and_otherwise_four_at_most) {
        FLEET;

        for (size_t i = 1; i < N_HOSTS; i++) {
                fleet.hosts[i].copy = PRESENCE_ACTIVE;
                assert_finds(&fleet, i, LOCATION_FOUND, i);
                assert_int_equal(fleet.n_questions, 2);

                assert_finds(&fleet, 0, LOCATION_FOUND, i);
                assert_in_range(fleet.n_questions, 2, host_at(&fleet, i)->via->index == 0 ? 2 : 4);
                fleet.hosts[i].copy = PRESENCE_UNKNOWN;
        }
}

TEST(a_definition_gives_way_to_an_active_copy_that_its_host_has_no_link_to) {
        FLEET;
        size_t far = last_host(&fleet, false);

        fleet.hosts[0].copy = PRESENCE_DORMANT;
        assert_finds(&fleet, 0, LOCATION_FOUND, 0);
        assert_int_equal(fleet.n_questions, 2);

        fleet.hosts[far].copy = PRESENCE_ACTIVE;
        assert_finds(&fleet, 0, LOCATION_FOUND, far);
}

TEST(a_vm_is_absent_only_when_every_host_has_said_so) {
        FLEET;
        size_t far = last_host(&fleet, false);

        assert_int_equal(look(&fleet, 0), LOCATION_ABSENT);
        assert_int_equal(fleet.n_questions, N_HOSTS);

        fleet.hosts[far] = (TableHost){ PRESENCE_DORMANT, .unlisted = true };
        assert_finds(&fleet, 0, LOCATION_FOUND, far);
}

TEST(a_host_that_has_just_fallen_silent_does_not_hold_up_a_vm_on_another) {
        FLEET;
        size_t far = last_host(&fleet, false);

        for (size_t i = 1; i < N_HOSTS; i++) {
                if (i == far)
                        continue;
                fleet.hosts[i].mute = true;
                fleet.hosts[far].copy = i % 2 ? PRESENCE_ACTIVE : PRESENCE_DORMANT;
                assert_finds(&fleet, i, LOCATION_FOUND, far);
                assert_true(fleet.took_usec < 100 * USEC_PER_MSEC);
                fleet.hosts[i].mute = false;
        }
}

TEST(absence_waits_briefly_for_such_a_host_and_not_once_it_is_known_to_be_late) {
        FLEET;

        fleet.hosts[7].mute = true;
        assert_int_equal(look(&fleet, 0), LOCATION_ABSENT);
        assert_in_range(fleet.took_usec, BYSTANDER_PATIENCE_USEC, USEC_PER_SEC);

        host_at(&fleet, 7)->late = true;
        assert_int_equal(look(&fleet, 0), LOCATION_ABSENT);
        assert_true(fleet.took_usec < 10 * ANSWER_USEC);
}

TEST(a_silent_host_keeps_its_vm_even_if_it_is_not_a_peer) {
        FLEET;
        size_t far = last_host(&fleet, false);

        fleet.hosts[far] = (TableHost){ PRESENCE_DORMANT, .mute = true };
        assert_finds(&fleet, 0, LOCATION_SILENT, far);

        host_at(&fleet, far)->agent_down = true;
        assert_finds(&fleet, far, LOCATION_SILENT, far);
        assert_true(fleet.took_usec < 10 * ANSWER_USEC);
}

TEST(a_silent_host_whose_roster_nobody_can_show_may_have_any_vm) {
        FLEET;
        MappedHost *far = host_at(&fleet, last_host(&fleet, false));

        far->agent_down = true;
        LIST_FOREACH(MappedHost, neighbour, far->neighbours)
                neighbour->agent_down = true;
        assert_int_equal(look(&fleet, 0), LOCATION_UNCERTAIN);
}

TEST(hosts_of_the_first_release_are_known_by_their_rosters) {
        FLEET;

        for (size_t i = 1; i < N_HOSTS; i++)
                fleet.hosts[i].old = true;
        assert_int_equal(look(&fleet, 0), LOCATION_ABSENT);

        for (int near = 0; near < 2; near++) {
                size_t host = last_host(&fleet, near);

                for (int active = 0; active < 2; active++) {
                        fleet.hosts[host].copy = active ? PRESENCE_ACTIVE : PRESENCE_DORMANT;
                        assert_finds(&fleet, 0, LOCATION_FOUND, host);
                }
                fleet.hosts[host].mute = true;
                assert_finds(&fleet, 0, LOCATION_SILENT, host);
                fleet.hosts[host] = (TableHost){ .old = true };
        }
}

int main(void) {
        const struct CMUnitTest tests[] = {
                cmocka_unit_test(two_hosts_lead_to_all_that_are_not_peers_and_each_of_those_has_a_detour),
                cmocka_unit_test(
                        an_active_vm_takes_two_questions_with_a_hint_or_on_a_peer_and_otherwise_four_at_most),
                cmocka_unit_test(a_definition_gives_way_to_an_active_copy_that_its_host_has_no_link_to),
                cmocka_unit_test(a_vm_is_absent_only_when_every_host_has_said_so),
                cmocka_unit_test(a_host_that_has_just_fallen_silent_does_not_hold_up_a_vm_on_another),
                cmocka_unit_test(absence_waits_briefly_for_such_a_host_and_not_once_it_is_known_to_be_late),
                cmocka_unit_test(a_silent_host_keeps_its_vm_even_if_it_is_not_a_peer),
                cmocka_unit_test(a_silent_host_whose_roster_nobody_can_show_may_have_any_vm),
                cmocka_unit_test(hosts_of_the_first_release_are_known_by_their_rosters),
        };

        return cmocka_run_group_tests(tests, NULL, NULL);
}
