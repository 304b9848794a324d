/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* What needs attention: each kind, with its severity, the host that it is about, and its command. */

#include "base/alloc.h"
#include "dbus/operator/view/show.h"
#include "dbus/records/attention.h"
#include "policy/host/duplicates.h"
#include "tests/unit/drains.h"

#define NOW_USEC (1000 * USEC_PER_DAY)

/* Frees the list, whose first item must be as given. */
static void assert_first(GPtrArray *list, const char *heading, const char *words, const char *command) {
        _cleanup_list_ GPtrArray *items = list;

        assert_true(list_length(items) > 0);
        const ShownAttention *item = items->pdata[0];
        _cleanup_free_ char *found = xasprintf("%s %s %s", item->severity, item->kind, item->host);
        assert_string_equal(found, heading);
        assert_contains(item->message, words);
        assert_contains(item->message, item->host);
        if (command)
                assert_contains(item->command, command);
        else
                assert_true(isempty(item->command));
}

/* --- From an agent, as the bus shows it --- */

static void lack_nothing(_unused_ void *userdata, _unused_ GPtrArray **lacks) {
}

static usec_t hook_never_called(_unused_ void *userdata) {
        return 0;
}

static int64_t offset_of_scenario(void *userdata) {
        return g_get_real_time() - (int64_t) ((const TestFleet *) userdata)->now_usec;
}

static void *show_on_a(TestFleet *fleet, const char *vm) {
        _cleanup_(sd_event_unrefp) sd_event *event = NULL;
        ViewCache cache = { 0 };

        assert_true(sd_event_new(&event) >= 0);
        BusBackend backend = { scenario_agent(fleet, "a"),
                               peer_link_new(event, "a", &(PeerLinkCallbacks){ 0 }, NULL),
                               { .lacks = lack_nothing,
                                 .hook_called = hook_never_called,
                                 .wall_offset = offset_of_scenario },
                               fleet,
                               &cache };
        void *shown =
                vm ? (void *) show_vm(&backend, agent_vm_by_name(backend.agent, vm)) : show_host(&backend);

        peer_link_free(backend.link);
        record_unref(cache.drain);
        return shown;
}

static GPtrArray *attention_on_a(TestFleet *fleet) {
        _cleanup_record_ ShownHost *host = show_on_a(fleet, NULL);

        return list_copy(host->attention);
}

TEST(a_pause_needs_attention_until_it_ends) {
        SCENARIO(2, STILL);

        scenario_start(fleet, "a", "web", 1, 1);
        assert_null(attention_on_a(fleet));
        scenario_ask(fleet, "a", REQUEST_PAUSE, NULL, NULL, (RequestOptions){ 0 });
        assert_first(attention_on_a(fleet), "warning paused a", "are paused", "larsctl resume --host a");
        scenario_ask(fleet, "a", REQUEST_RESUME, NULL, NULL, (RequestOptions){ 0 });
        assert_null(attention_on_a(fleet));
}

TEST(a_drain_needs_a_person_only_if_it_is_blocked_or_undone) {
        SCENARIO(2, STILL "; VM pinned.Pin=yes");

        scenario_start(fleet, "a", "web", 1, 1);
        scenario_run(fleet, MINUTES(1));
        drain(fleet, "a", (RequestOptions){ HOURS(1) });
        assert_first(attention_on_a(fleet), "info maintenance a", "being drained", NULL);

        scenario_start(fleet, "a", "pinned", 1, 1);
        assert_first(attention_on_a(fleet),
                     "warning drain-blocked a",
                     "pinned can't move. It has Pin=yes.",
                     "--fallback");
        scenario_run(fleet, HOURS(2));
        assert_first(attention_on_a(fleet),
                     "error drain-blocked a",
                     "pinned can't move",
                     "larsctl undrain --host a");

        scenario_end(fleet, "pinned");
        scenario_run(fleet, MINUTES(1));
        assert_first(
                attention_on_a(fleet), "info maintenance a", "in maintenance", "larsctl undrain --host a");
        scenario_start(fleet, "a", "late", 1, 1);
        scenario_run(fleet, MINUTES(1));
        assert_first(attention_on_a(fleet), "warning maintenance a", "runs 1 VM.", "larsctl drain --host a");
}

TEST(a_vm_in_a_command_is_quoted_for_the_shell) {
        SCENARIO(2, STILL "; VM.Hosts=nowhere");

        scenario_start(fleet, "a", "it's $(x)", 1, 1);
        assert_first(attention_on_a(fleet),
                     "warning broken-rule a",
                     "it's $(x) has Hosts=nowhere",
                     "larsctl why --host a 'it'\\''s $(x)'");
        scenario_end(fleet, "it's $(x)");

        scenario_start(fleet, "a", "--json", 1, 1);
        assert_first(attention_on_a(fleet),
                     "warning broken-rule a",
                     "--json has",
                     agent_vm_id(scenario_agent(fleet, "a"), "--json"));
}

TEST(wrong_metadata_is_reported_as_that_and_not_as_a_rule) {
        SCENARIO(2, STILL);

        scenario_start(fleet, "a", "web", 1, 1);
        _cleanup_record_ VmInfo *info =
                record_copy(agent_vm_by_name(scenario_agent(fleet, "a"), "web")->info);
        list_append(&info->settings,
                    record_from(&setting_schema, &(Setting){ (char *) "Pin", (char *) "perhaps" }));
        (void) scenario_step(fleet, "a", &(Event){ EVENT_VM_SEEN, .record = info }, NULL);

        assert_first(attention_on_a(fleet), "warning vm-settings a", "perhaps", "larsctl why --host a web");
        _cleanup_record_ ShownVm *shown = show_on_a(fleet, "web");
        assert_int_equal(list_length(shown->rules), 0);
        assert_contains(shown->summary, "wrong setting");
}

/* --- From records, as larsctl has them of an earlier release --- */

static GPtrArray *attention_of(ShownHost host, AttentionFacts facts) {
        host.name = (char *) "a";
        facts.host = &host;
        facts.now_usec = NOW_USEC;
        return attention_list(&facts);
}

/* Returns a list with that one record. It only borrows it, and lasts for the next few calls. */
static GPtrArray *only(void *record) {
        static GPtrArray *kept[8];
        static size_t count;
        GPtrArray **slot = &kept[count++ % ELEMENTSOF(kept)];

        list_clear(slot);
        *slot = g_ptr_array_new();
        g_ptr_array_add(*slot, record);
        return *slot;
}

static GPtrArray *with_peer(ShownHost peer, const Roll *roll) {
        peer.name = (char *) "b";
        return attention_of((ShownHost){ 0 }, (AttentionFacts){ .peers = only(&peer), .roll = roll });
}

static GPtrArray *with_host(ShownHost host) {
        return attention_of(host, (AttentionFacts){ 0 });
}

TEST(a_peer_that_is_down_is_as_bad_as_the_way_it_left) {
        Roll roll = { .state = ROLL_RUNNING,
                      .runner_host = (char *) "a",
                      .turns = only(&(RollTurn){ (char *) "b", TURN_RESTARTING }) };

        assert_first(
                with_peer((ShownHost){ .absence = (char *) "silent", .error = (char *) "It fell silent." },
                          NULL),
                "error peer-down b",
                "b is down. It fell silent.",
                "larsctl recover b --dry-run");
        assert_first(with_peer((ShownHost){ .absence = (char *) "stopped" }, NULL),
                     "warning peer-down b",
                     "larsd was stopped on b",
                     "systemctl start larsd");
        assert_first(with_peer((ShownHost){ .error = (char *) "Refused." }, NULL),
                     "error peer-down b",
                     "Refused.",
                     "larsctl doctor");
        assert_first(with_peer((ShownHost){ .absence = (char *) "shutdown" }, &roll),
                     "info peer-down b",
                     "its turn",
                     NULL);
        assert_first(with_peer((ShownHost){ .power = (char *) "failed", .power_detail = (char *) "No BMC." },
                               NULL),
                     "error wake-failed b",
                     "No BMC.",
                     NULL);
        assert_null(with_peer((ShownHost){ .power = (char *) "asleep" }, NULL));
        assert_null(with_peer((ShownHost){ .power = (char *) "waking" }, NULL));
        assert_null(with_peer((ShownHost){ .up = true }, NULL));
}

TEST(a_roll_needs_a_person_once_its_runner_has_gone) {
        _cleanup_record_ Roll *roll =
                record_from(&roll_schema, &(Roll){ .state = ROLL_RUNNING, .runner_host = (char *) "c" });
        _cleanup_record_ Roll *running = roll_as_it_stands(roll, SECONDS(1)),
                              *left = roll_as_it_stands(roll, 0);

        assert_first(attention_of((ShownHost){ 0 }, (AttentionFacts){ .roll = running }),
                     "info roll c",
                     "under way",
                     NULL);
        assert_first(attention_of((ShownHost){ 0 }, (AttentionFacts){ .roll = left }),
                     "warning roll c",
                     "has stopped",
                     "larsctl roll --cancel");
}

TEST(an_unsettled_move_offers_both_ways_out) {
        ShownMove move = { .id = (char *) "ab12",
                           .vm_name = (char *) "web",
                           .peer = (char *) "b",
                           .incoming = true,
                           .unsettled = true };

        assert_first(attention_of((ShownHost){ 0 }, (AttentionFacts){ .moves = only(&move) }),
                     "error unsettled a",
                     "The move of web from b to a is stuck",
                     "larsctl resolve --host a ab12 keep  # if b doesn't run it, and won't\nlarsctl resolve "
                     "--host a ab12 drop");
        move.unsettled = false;
        assert_null(attention_of((ShownHost){ 0 }, (AttentionFacts){ .moves = only(&move) }));
}

TEST(a_duplicate_comes_before_all_else_and_keeps_its_command_apart) {
        Duplicate duplicate = { (char *) "1234",
                                (char *) "web",
                                (char *) "b c",
                                (char *) "web is running on b and paused on c." DUPLICATE_ADVICE
                                         ", and run \"virsh destroy 1234\"." };
        _cleanup_list_ GPtrArray *items = with_host(
                (ShownHost){ .paused = true, .maintenance = true, .duplicates = only(&duplicate) });

        assert_first(list_copy(items),
                     "error duplicate b",
                     "paused on c. Decide which copy to keep.",
                     "virsh destroy 1234");
        assert_int_equal(items->len, 3);
        assert_int_equal(attention_severity(items->pdata[1]), SEVERITY_WARNING);
        assert_int_equal(attention_severity(items->pdata[2]), SEVERITY_INFO);
}

TEST(what_a_host_lacks_is_an_error_if_it_stops_larsd) {
        assert_first(with_host((ShownHost){ .lacks = only(&(ShownProblem){ (char *) "libvirt",
                                                                           (char *) "It is silent." }) }),
                     "error lack a",
                     "It is silent.",
                     "larsctl doctor");
        assert_first(with_host((ShownHost){
                             .lacks = only(&(ShownProblem){ (char *) "hook", (char *) "It is missing." }) }),
                     "warning lack a",
                     "It is missing.",
                     "larsctl doctor");
        assert_first(with_host((ShownHost){ .lacks = only(&(ShownProblem){ (char *) "peers",
                                                                           (char *) "None is listed." }) }),
                     "warning no-peers a",
                     "None is listed.",
                     "larsctl reload");
        assert_first(with_host((ShownHost){ .certificate_expires_usec = NOW_USEC + 5 * USEC_PER_DAY }),
                     "warning certificate a",
                     "about 5 days",
                     "larsctl certificates a");
        assert_first(with_host((ShownHost){ .certificate_expires_usec = NOW_USEC - 1 }),
                     "error certificate a",
                     "has expired",
                     "larsctl certificates a");
        assert_null(with_host((ShownHost){ .certificate_expires_usec = NOW_USEC + 31 * USEC_PER_DAY }));
}

TEST(a_hosts_other_warnings_each_have_a_kind) {
        ShownVmNote note = { (char *) "1234", (char *) "web", (char *) "Because." },
                    quiet = { (char *) "1234", (char *) "web" };
        g_autoptr(GHashTable) held = g_hash_table_new(g_str_hash, g_str_equal);

        assert_first(with_host((ShownHost){
                             .paused = true, .fuse_blown = true, .last_failure = (char *) "No route." }),
                     "error fuse a",
                     "No route.",
                     "larsctl resume --host a");
        assert_first(with_host((ShownHost){ .overloaded = true }),
                     "warning overloaded a",
                     "overloaded",
                     "larsctl why --host a");
        assert_first(with_host((ShownHost){ .lack_of_spares = (char *) "Too full." }),
                     "warning no-spare a",
                     "Too full.",
                     "larsctl hosts");
        assert_first(with_host((ShownHost){ .suspended = only(&note) }),
                     "warning suspended a",
                     "web on a was suspended",
                     NULL);
        assert_first(with_host((ShownHost){ .put_away = only(&note) }),
                     "error put-away a",
                     "web has not come back",
                     "larsctl undrain --host a");
        assert_first(with_host((ShownHost){ .put_away = only(&quiet) }),
                     "info put-away a",
                     "on its way back",
                     NULL);
        assert_first(with_host((ShownHost){ .recovered_elsewhere = only(&note) }),
                     "info recovered a",
                     "Because.",
                     NULL);
        g_hash_table_add(held, note.vm_id);
        assert_first(attention_of((ShownHost){ .recovered_elsewhere = only(&note) },
                                  (AttentionFacts){ .held_vm_ids = held }),
                     "warning recovered a",
                     "Because.",
                     NULL);
}

TEST(a_long_list_is_cut_and_keeps_the_worst) {
        ShownVmNote note = { (char *) "1234", (char *) "web", (char *) "Because." };
        g_autoptr(GPtrArray) notes = g_ptr_array_new();

        for (size_t i = 0; i < ATTENTION_MAX + 1; i++)
                g_ptr_array_add(notes, &note);

        _cleanup_list_ GPtrArray *items =
                with_host((ShownHost){ .put_away = only(&note), .suspended = notes });
        assert_int_equal(items->len, ATTENTION_MAX);
        assert_first(list_copy(items), "error put-away a", "has not come back", "larsctl undrain");
}

int main(void) {
        const struct CMUnitTest tests[] = {
                cmocka_unit_test(a_pause_needs_attention_until_it_ends),
                cmocka_unit_test(a_drain_needs_a_person_only_if_it_is_blocked_or_undone),
                cmocka_unit_test(a_vm_in_a_command_is_quoted_for_the_shell),
                cmocka_unit_test(wrong_metadata_is_reported_as_that_and_not_as_a_rule),
                cmocka_unit_test(a_peer_that_is_down_is_as_bad_as_the_way_it_left),
                cmocka_unit_test(a_roll_needs_a_person_once_its_runner_has_gone),
                cmocka_unit_test(an_unsettled_move_offers_both_ways_out),
                cmocka_unit_test(a_duplicate_comes_before_all_else_and_keeps_its_command_apart),
                cmocka_unit_test(what_a_host_lacks_is_an_error_if_it_stops_larsd),
                cmocka_unit_test(a_hosts_other_warnings_each_have_a_kind),
                cmocka_unit_test(a_long_list_is_cut_and_keeps_the_worst),
        };

        return cmocka_run_group_tests(tests, NULL, NULL);
}
