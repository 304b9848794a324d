/* SPDX-License-Identifier: LGPL-2.1-or-later */

/* The operator's bus: its objects, queries to other hosts, and what it allows each user. */

#include <arpa/inet.h>
#include <errno.h>
#include <unistd.h>

#include "cli/client/locate.h"
#include "dbus/loop/budget.h"
#include "policy/move/guard.h"
#include "policy/move/message.h"
#include "policy/records/annotations.h"
#include "tests/unit/bus-chain.h"
#include "tests/unit/caps.h"

TEST(a_vm_with_an_odd_name_is_an_object_that_comes_and_goes) {
        _cleanup_message_ sd_bus_message *added = NULL, *removed = NULL;
        _cleanup_(sd_bus_slot_unrefp) sd_bus_slot *one = NULL, *other = NULL;
        const char *path = "";

        assert_true(sd_bus_add_match(client,
                                     &one,
                                     "member='InterfacesAdded',arg0path='" BUS_PATH "/vm/'",
                                     keep_message,
                                     &added) >= 0);
        assert_true(sd_bus_add_match(client, &other, "member='InterfacesRemoved'", keep_message, &removed) >=
                    0);
        start_vm(&a, "é \"/");
        run_until(event, added);
        assert_true(sd_bus_message_rewind(added, true) >= 0 && sd_bus_message_read(added, "o", &path) > 0);
        assert_string_equal(path, BUS_PATH "/vm/_c3_a9_20_22_2f");
        assert_string_equal(call(client, "GetVM", "s", "é \"/"), "");

        _cleanup_free_ char *id = xstrdup(agent_vm_by_name(a.agent, "é \"/")->info->id);
        step(&a, &(Event){ .kind = EVENT_VM_GONE, .name = id, .ending = ENDING_EXITED }, NULL);
        run_until(event, removed);
        assert_string_equal(call(client, "GetVM", "s", "é \"/"), BUS_ERROR_NOT_FOUND);
}

static int count_message(_unused_ sd_bus_message *message, void *count, _unused_ sd_bus_error *error) {
        ++*(unsigned *) count;
        return 0;
}

/* Returns how many messages the host has sent since the last call. It sends a probe, and compares the serial
 * numbers. */
static uint64_t sent_since(const BusHost *host, uint64_t *cookie) {
        _cleanup_message_ sd_bus_message *probe = NULL;
        uint64_t before = *cookie;

        assert_true(sd_bus_message_new_signal(
                            operator_bus_connection(host->bus), &probe, "/", "a.b", "Probe") >= 0);
        assert_true(sd_bus_send(operator_bus_connection(host->bus), probe, cookie) >= 0);
        return *cookie - before - 1;
}

TEST(many_new_vms_are_announced_over_several_turns_of_the_loop) {
        static const char match[] = "member='InterfacesAdded',arg0path='" BUS_PATH "/vm/'";
        _cleanup_(sd_bus_slot_unrefp) sd_bus_slot *slot = NULL;
        uint64_t cookie = 0, most = 0;
        unsigned added = 0;

        assert_true(sd_bus_add_match(client, &slot, match, count_message, &added) >= 0);
        for (unsigned i = 0; i < 350; i++) {
                _cleanup_free_ char *name = xasprintf("web-%u", i);

                start_vm(&a, name);
        }

        (void) sent_since(&a, &cookie);
        run_until(event, ({
                          uint64_t sent = sent_since(&a, &cookie);

                          most = MAX(most, sent);
                          added == 350;
                  }));
        assert_in_range(most, 1, 120);
}

TEST(a_survival_curve_falls_from_near_one_to_near_zero) {
        start_vm(&a, "web");
        assert_string_equal(call(client, "GetSurvival", "s", "web"), "");

        _cleanup_list_ GPtrArray *points = records_of(&shown_survival_point_schema);
        const ShownSurvivalPoint *first = points->pdata[0], *before = first;
        LIST_FOREACH(const ShownSurvivalPoint, point, points) {
                assert_true(point->ahead_usec >= before->ahead_usec &&
                            point->probability <= before->probability);
                before = point;
        }
        assert_true(first->probability > 0.9 && before->probability < 0.1);
}

TEST(an_ordinary_user_changes_nothing) {
        assert_string_equal(call(client, "Pause", ""), SD_BUS_ERROR_ACCESS_DENIED);
        assert_string_equal(call(client, "MoveVM", "ss", "web", "b"), SD_BUS_ERROR_ACCESS_DENIED);
        assert_string_equal(ask(client, "", "Pause"), SD_BUS_ERROR_UNKNOWN_METHOD);
        assert_string_equal(ask(client, "b", "Pause"), SD_BUS_ERROR_UNKNOWN_METHOD);
        assert_string_equal(call(client, "AskHost", "ssa{sv}", "b", "Pause", 1, "Authorized", "b", true),
                            SD_BUS_ERROR_UNKNOWN_METHOD);
        assert_string_equal(call(client, "PauseHost", "s", "b"), SD_BUS_ERROR_ACCESS_DENIED);
        assert_string_equal(call(client, "Undrain", "b", false), SD_BUS_ERROR_ACCESS_DENIED);
        assert_string_equal(call(client, "ReleaseVM", "ss", "web", "backup"), SD_BUS_ERROR_ACCESS_DENIED);
        assert_int_equal(a.requests + b.requests, 0);
}

TEST(copying_a_new_vms_media_takes_the_action_for_other_hosts) {
        for (int copies = 0; copies <= 1; copies++) {
                assert_string_equal(
                        call(client, "PlaceVM", "a{sv}tb", 1, "CopyMedia", "b", copies, (uint64_t) 0, false),
                        SD_BUS_ERROR_ACCESS_DENIED);
                assert_contains(sd_bus_message_get_error(last_reply)->message,
                                copies ? "org.larsd.Agent1.change-host" : "org.larsd.Agent1.place");
        }
}

TEST(a_drain_is_answered_only_once_it_is_stored) {
        static const char *const failures[] = { NULL, "The disk is full." };

        if (geteuid() != 0)
                skip();

        _cleanup_(sd_bus_close_unrefp) sd_bus *root = connect_client(0);
        for (size_t i = 0; i < ELEMENTSOF(failures); i++) {
                _cleanup_message_ sd_bus_message *reply = NULL;

                a.store_token = 0;
                begin_call(root, &reply, "Drain", "tb", (uint64_t) 0, false);
                run_until(event, a.store_token != 0);
                /* The bus keeps replies in order, so one sent at once would be here before this one. */
                assert_string_equal(call(root, "ListVMs", ""), "");
                assert_null(reply);

                operator_bus_finish(a.bus, a.store_token, failures[i]);
                run_until(event, reply);
                assert_string_equal(error_of(reply), failures[i] ? SD_BUS_ERROR_FAILED : "");
        }
}

TEST(an_error_whose_text_dbus_cannot_carry_still_reaches_the_caller) {
        if (geteuid() != 0)
                skip();

        _cleanup_(sd_bus_close_unrefp) sd_bus *root = connect_client(0);
        assert_string_equal(call(root, "PlaceVM", "a{sv}tb", 1, "Definition", "s", "<", (uint64_t) 0, false),
                            SD_BUS_ERROR_INVALID_ARGS);
        assert_string_equal(sd_bus_message_get_error(last_reply)->message, "Bad ??? in caf?");
}

#define assert_time_from_now(at_usec, seconds) \
        assert_near(usec_to_seconds(at_usec) - usec_to_seconds(clock_usec(CLOCK_REALTIME)), seconds, 120)

TEST(times_are_shown_on_the_wall_clock_and_ages_stay) {
        _cleanup_record_ ShownJob *preview = NULL;

        /* The agent starts again, so that its clock doesn't go back. */
        host_stop(&a);
        a.wall_offset_usec = 3 * USEC_PER_DAY;
        host_start(&a, &b, &c);
        start_vm(&a, "web");

        assert_string_equal(call(client, "PreviewDrain", "tb", USEC_PER_HOUR, false), "");
        assert_true(unmarshal_record(last_reply, &shown_job_schema, &preview) >= 0);
        assert_time_from_now(preview->deadline_usec, 3600);

        RequestOptions hold = { .for_usec = 2 * USEC_PER_HOUR,
                                .cost_name = "hold",
                                .cost_usec = USEC_INFINITY };
        assert_int_equal(
                step(&a, &(Event){ EVENT_REQUEST, "web", .options = &hold, .request = REQUEST_COST }, NULL),
                0);
        assert_string_equal(ask(client, "", "ListVMs"), "");
        _cleanup_list_ GPtrArray *vms = records_of(&shown_vm_schema);
        const ShownVm *vm = vms->pdata[0];
        assert_true(vm->age_usec < USEC_PER_HOUR);
        assert_time_from_now(((const Cost *) vm->costs->pdata[0])->expires_usec, 7200);

        assert_int_equal(step(&a,
                              &(Event){ EVENT_REQUEST,
                                        .options = &(RequestOptions){ USEC_PER_HOUR },
                                        .request = REQUEST_DRAIN },
                              NULL),
                         0);
        assert_string_equal(ask(client, "", "ListJobs"), "");
        _cleanup_list_ GPtrArray *jobs = records_of(&shown_job_schema);
        assert_time_from_now(((const ShownJob *) jobs->pdata[0])->started_usec, 0);
        assert_time_from_now(((const ShownJob *) jobs->pdata[0])->deadline_usec, 3600);
}

TEST(a_query_reaches_a_peer_of_a_peer) {
        start_vm(&c, "far");
        assert_string_equal(ask(client, "c", "ListVMs"), BUS_ERROR_UNREACHABLE);
        assert_string_equal(ask(client, "b/c", "ListVMs"), "");

        _cleanup_list_ GPtrArray *vms = records_of(&shown_vm_schema);
        assert_int_equal(list_length(vms), 1);
        assert_string_equal(((ShownVm *) vms->pdata[0])->name, "far");
}

TEST(a_route_that_goes_in_circles_ends) {
        g_autoptr(GString) route = g_string_new("b");

        for (int i = 0; i < 100; i++)
                g_string_append(route, "/c/b");
        assert_string_equal(ask(client, route->str, "GetHost"), SD_BUS_ERROR_LIMITS_EXCEEDED);
        assert_string_equal(ask(client, "b/c", "GetHost"), "");
}

TEST(a_page_too_large_for_the_link_is_made_smaller) {
        uint64_t next = 0;

        /* Four entries of 1 MiB are just over the limit of a message, so the page is halved. */
        assert_string_equal(call(client, "AskHost", "ssa{sv}", "b", "ListHoldings", 1, "Limit", "u", 4), "");
        _cleanup_list_ GPtrArray *entries = records_of(&shown_holding_schema);
        assert_int_equal(list_length(entries), 2);
        assert_true(sd_bus_message_read(last_reply, "t", &next) > 0);
        assert_int_equal(next, 2);
}

TEST(only_four_queries_wait_for_a_peer_and_they_fail_when_it_dies) {
        sd_bus_message *replies[4] = { 0 };

        b.store_hangs = true;
        for (size_t i = 0; i < ELEMENTSOF(replies); i++)
                begin_call(client, &replies[i], "AskHost", "ssa{sv}", "b", "ListMoves", 0);
        run_until(event, b.queries->len == ELEMENTSOF(replies));
        assert_string_equal(ask(client, "b", "GetHost"), SD_BUS_ERROR_LIMITS_EXCEEDED);
        assert_string_equal(ask(client, "", "GetHost"), "");

        host_stop(&b);
        for (size_t i = 0; i < ELEMENTSOF(replies); i++) {
                run_until(event, replies[i]);
                assert_string_equal(error_of(replies[i]), BUS_ERROR_UNREACHABLE);
                sd_bus_message_unref(replies[i]);
        }
}

TEST(each_user_has_a_share_of_the_waiting_queries_and_four_shares_are_all) {
        sd_bus_message *replies[4][4] = { 0 };
        sd_bus *users[4];

        (void) other_user(ELEMENTSOF(users) - 1);
        a.store_hangs = true;
        for (unsigned i = 0; i < ELEMENTSOF(users); i++) {
                users[i] = connect_client(other_user(i));
                for (size_t j = 0; j < ELEMENTSOF(replies[i]); j++)
                        begin_call(users[i], &replies[i][j], "ListMoves", "tu", (uint64_t) 0, 0);
                run_until(event, a.queries->len == 4 * (i + 1));
                assert_string_equal(ask(users[i], "", "ListMoves"), SD_BUS_ERROR_LIMITS_EXCEEDED);
        }
        assert_string_equal(ask(client, "", "ListMoves"), SD_BUS_ERROR_LIMITS_EXCEEDED);

        for (size_t i = 0; i < ELEMENTSOF(users); i++)
                sd_bus_close_unref(users[i]);
}

TEST(another_users_slow_queries_leave_a_peer_within_reach) {
        sd_bus_message *replies[4] = { 0 };
        _cleanup_(sd_bus_close_unrefp) sd_bus *other = connect_client(other_user(0));

        b.store_hangs = true;
        for (size_t i = 0; i < ELEMENTSOF(replies); i++)
                begin_call(other, &replies[i], "AskHost", "ssa{sv}", "b", "ListMoves", 0);
        run_until(event, b.queries->len == ELEMENTSOF(replies));
        assert_string_equal(ask(client, "b", "GetHost"), "");
}

TEST(sixty_four_lookups_at_once_are_answered_though_slow_queries_wait) {
        sd_bus_message *slow[4] = { 0 }, *replies[64] = { 0 };

        c.store_hangs = true;
        for (size_t i = 0; i < ELEMENTSOF(slow); i++)
                begin_call(client, &slow[i], "AskHost", "ssa{sv}", "b/c", "ListMoves", 0);
        run_until(event, c.queries->len == ELEMENTSOF(slow));

        for (size_t i = 0; i < ELEMENTSOF(replies); i++)
                begin_call(client,
                           &replies[i],
                           "AskHost",
                           "ssa{sv}",
                           "b/c",
                           i % 2 ? "LocateVM" : "ListLeftovers",
                           0);
        for (size_t i = 0; i < ELEMENTSOF(replies); i++) {
                run_until(event, replies[i]);
                assert_string_equal(error_of(replies[i]), "");
                sd_bus_message_unref(replies[i]);
        }
}

TEST(lookups_pass_when_costly_queries_have_spent_their_half_of_a_peers_budget) {
        *peer_link_budget(a.link, "b") = *peer_link_budget(b.link, "a") = (Budget){ 0 };
        budget_spend(peer_link_budget(a.link, "b"), BUDGET_BURST_USEC * 2 / 3);
        budget_spend(peer_link_budget(b.link, "a"), BUDGET_BURST_USEC * 2 / 3);
        assert_string_equal(ask(client, "b", "LocateVM"), "");
}

typedef struct RosterOutcome {
        GPtrArray *keepers;
        GPtrArray *presences;
        int result;
        int done;
} RosterOutcome;

/* The client blocks, so it can't share the agents' thread. */
static void *read_roster(void *userdata) {
        _cleanup_(sd_bus_close_unrefp) sd_bus *bus = NULL;
        RosterOutcome *reading = userdata;

        reading->result = sd_bus_open_system(&bus);
        if (reading->result >= 0)
                reading->result = locate_read_roster(bus,
                                                     reading->keepers,
                                                     &(MappedHost){ .name = (char *) "x" },
                                                     &reading->presences,
                                                     NULL);
        g_atomic_int_set(&reading->done, true);
        return NULL;
}

/* The keepers' routes have commas between them. `expected` is the VM, "" for none, or "failed". */
static void assert_roster(const char *routes, const char *expected) {
        g_auto(GStrv) each = g_strsplit(routes, ",", -1);
        g_autoptr(GPtrArray) keepers = g_ptr_array_new_with_free_func(free);
        RosterOutcome reading = { keepers };

        for (char **route = each; *route; route++) {
                MappedHost *keeper = new0(MappedHost, 1);

                keeper->name = keeper->route = *route;
                g_ptr_array_add(keepers, keeper);
        }
        GThread *thread = g_thread_new("client", read_roster, &reading);
        run_until(event, g_atomic_int_get(&reading.done));
        g_thread_join(thread);

        _cleanup_list_ GPtrArray *presences = reading.presences;
        const char *vm = presences ? ((const Presence *) presences->pdata[0])->name : "";
        assert_string_equal(reading.result < 0 ? "failed" : vm, expected);
}

TEST(a_roster_comes_from_the_next_keeper_if_one_fails_hangs_or_has_none) {
        a.only_vm = "";
        b.store_hangs = true;
        c.only_vm = "web";

        assert_roster("unknown,b/c", "web");
        assert_roster("b,b/c", "web");
        assert_roster("a,b/c", "web");
        assert_roster("a,b", "");
        assert_roster("", "");
        assert_roster("unknown,b", "failed");
}

TEST(a_user_who_hammers_the_bus_is_refused_on_every_connection_and_root_is_not) {
        _cleanup_(sd_bus_close_unrefp) sd_bus *second = connect_client(NOBODY);

        a.work_seconds = 60;
        assert_string_equal(ask(client, "", "GetHost"), "");
        assert_string_equal(call(client, "ListVMs", ""), SD_BUS_ERROR_LIMITS_EXCEEDED);
        assert_string_equal(call(second, "ListVMs", ""), SD_BUS_ERROR_LIMITS_EXCEEDED);

        if (geteuid() == 0) {
                _cleanup_(sd_bus_close_unrefp) sd_bus *root = connect_client(0);

                assert_string_equal(ask(root, "", "GetHost"), "");
                assert_string_equal(call(root, "Pause", ""), "");
                assert_true(a.agent->mover->paused);
        }
}

TEST(the_agent_returns_to_a_bus_that_restarts) {
        sd_bus_message *lost = NULL;

        a.store_hangs = true;
        begin_call(client, &lost, "ListMoves", "tu", (uint64_t) 0, 0);
        run_until(event, a.queries->len == 1);
        client = sd_bus_close_unref(client);
        host_stop(&b);
        host_stop(&c);

        stop_bus_daemon();
        run_until(event, operator_bus_error(a.bus));
        start_bus_daemon();
        run_until(event, !operator_bus_error(a.bus));
        client = connect_client(NOBODY);
        assert_string_equal(call(client, "ListVMs", ""), "");
}

int main(void) {
        const struct CMUnitTest tests[] = {
                BUS_TEST(a_vm_with_an_odd_name_is_an_object_that_comes_and_goes),
                BUS_TEST(many_new_vms_are_announced_over_several_turns_of_the_loop),
                BUS_TEST(a_survival_curve_falls_from_near_one_to_near_zero),
                BUS_TEST(an_ordinary_user_changes_nothing),
                BUS_TEST(copying_a_new_vms_media_takes_the_action_for_other_hosts),
                BUS_TEST(a_drain_is_answered_only_once_it_is_stored),
                BUS_TEST(an_error_whose_text_dbus_cannot_carry_still_reaches_the_caller),
                BUS_TEST(times_are_shown_on_the_wall_clock_and_ages_stay),
                BUS_TEST(a_query_reaches_a_peer_of_a_peer),
                BUS_TEST(a_route_that_goes_in_circles_ends),
                BUS_TEST(a_page_too_large_for_the_link_is_made_smaller),
                BUS_TEST(only_four_queries_wait_for_a_peer_and_they_fail_when_it_dies),
                BUS_TEST(each_user_has_a_share_of_the_waiting_queries_and_four_shares_are_all),
                BUS_TEST(another_users_slow_queries_leave_a_peer_within_reach),
                BUS_TEST(sixty_four_lookups_at_once_are_answered_though_slow_queries_wait),
                BUS_TEST(lookups_pass_when_costly_queries_have_spent_their_half_of_a_peers_budget),
                BUS_TEST(a_roster_comes_from_the_next_keeper_if_one_fails_hangs_or_has_none),
                BUS_TEST(a_user_who_hammers_the_bus_is_refused_on_every_connection_and_root_is_not),
                BUS_TEST(the_agent_returns_to_a_bus_that_restarts),
        };

        return cmocka_run_group_tests(tests, chain_group_setup, chain_group_teardown);
}
