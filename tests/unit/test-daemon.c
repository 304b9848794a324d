/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* The whole daemon on libvirt's test driver, whose state all connections of a process share. */

#include <inttypes.h>
#include <stdatomic.h>
#include <unistd.h>

#include "agent/daemon.h"
#include "agent/libvirt/domain-xml.h"
#include "agent/log/journal.h"
#include "agent/loop/clock.h"
#include "agent/network/rosters.h"
#include "agent/network/route.h"
#include "agent/report/service-status.h"
#include "base/log.h"
#include "dbus/records/shown.h"
#include "policy/reasons/consolidate/consolidate.h"
#include "tests/unit/caps.h"
#include "tests/unit/loop.h"

/* While libvirt is slow no timer takes longer, so that patience runs out at once. */
#define HURRIED_USEC (50 * USEC_PER_MSEC)

static char *scratch;
static sd_event *loop;
static Daemon *larsd;
static virConnectPtr connection;
static atomic_bool libvirt_is_slow;

/* The linker's --wrap sends the code under test here. */
char *__real_virDomainGetXMLDesc(virDomainPtr domain, unsigned flags);
char *__wrap_virDomainGetXMLDesc(virDomainPtr domain, unsigned flags);
void __real_timer_set(sd_event_source *timer, usec_t at_usec);
void __wrap_timer_set(sd_event_source *timer, usec_t at_usec);

char *__wrap_virDomainGetXMLDesc(virDomainPtr domain, unsigned flags) {
        while (libvirt_is_slow)
                g_usleep(USEC_PER_MSEC);
        return __real_virDomainGetXMLDesc(domain, flags);
}

void __wrap_timer_set(sd_event_source *timer, usec_t at_usec) {
        bool hurries = libvirt_is_slow && at_usec != USEC_INFINITY;

        __real_timer_set(timer, hurries ? MIN(at_usec, clock_now() + HURRIED_USEC) : at_usec);
}

static void launch(const char *lines) {
        _cleanup_free_ char *text =
                xasprintf("[Agent]\nLibvirtURI=test:///default\nStateDirectory=%s\n%s", scratch, lines);
        _cleanup_record_ Config *config = NULL;

        assert_true(g_file_set_contents("larsd.conf", text, -1, NULL));
        assert_int_equal(config_load("larsd.conf", &config, NULL), 0);
        assert_int_equal(daemon_new(loop, "larsd.conf", config, &larsd, NULL), 0);
}

static void start(const char *lines) {
        launch(lines);
        run_until(loop, larsd->agent->host_up);
        if (!connection)
                connection = virConnectOpen("test:///default");
}

static void stop(void) {
        assert_true(daemon_stop(larsd));
        daemon_free(TAKE_PTR(larsd));
}

static void create(const char *name, const char *metadata) {
        _cleanup_free_ char *xml =
                xasprintf("<domain type='test'><name>%s</name><metadata>%s</metadata>"
                          "<memory unit='MiB'>64</memory><os><type>hvm</type></os></domain>",
                          name,
                          metadata);
        _cleanup_(virDomainFreep) virDomainPtr domain = virDomainCreateXML(connection, xml, 0);

        assert_non_null(domain);
}

static const Vm *await_vm(const char *name) {
        run_until(loop, agent_vm_by_name(larsd->agent, name));
        return agent_vm_by_name(larsd->agent, name);
}

static void destroy(const char *name) {
        _cleanup_(virDomainFreep) virDomainPtr domain = virDomainLookupByName(connection, name);

        assert_int_equal(virDomainDestroy(domain), 0);
        if (larsd)
                run_until(loop, !agent_vm_by_name(larsd->agent, name));
}

static void create_born(const char *name, usec_t born_usec) {
        _cleanup_free_ char *state =
                xasprintf("<l:state xmlns:l='" METADATA_STATE "' born='%" PRIu64 "'/>", born_usec);

        create(name, state);
}

static bool has_birth_recorded(const char *name) {
        _cleanup_(virDomainFreep) virDomainPtr domain = virDomainLookupByName(connection, name);
        _cleanup_free_ char *xml = virDomainGetXMLDesc(domain, 0);

        return strstr(xml, METADATA_STATE);
}

TEST(a_vm_that_is_found_running_has_the_age_in_its_metadata_or_none) {
        usec_t born_usec = clock_now() - 3 * USEC_PER_DAY;

        start("");
        stop();
        create_born("traveller", born_usec);
        create("stranger", "");
        start("");

        assert_true(await_vm("traveller")->life.age_known);
        assert_int_equal(await_vm("traveller")->life.born_usec, born_usec);
        assert_false(await_vm("stranger")->life.age_known);
}

TEST(a_vm_that_is_made_from_anothers_xml_is_newborn) {
        start("");
        usec_t before_usec = clock_now();
        create_born("clone", before_usec - 3 * USEC_PER_DAY);

        const Vm *vm = await_vm("clone");
        assert_true(vm->life.age_known);
        assert_in_range(vm->life.born_usec, before_usec, clock_now());
}

TEST(only_an_acting_agent_writes_to_a_vm) {
        start("");
        create("web", "");
        await_vm("web");
        stop(); /* which waits for the workers */
        assert_false(has_birth_recorded("web"));

        start("Mode=act");
        run_until(loop, has_birth_recorded("web"));
}

static bool is_set(char *const *answer) {
        return *answer;
}

static void on_lives(void *userdata, const GPtrArray *rows, _unused_ const char *failure) {
        GString *text = g_string_new(NULL);

        LIST_FOREACH(const StoredRow, row, rows) {
                const Life *life = row->record;

                if (!streq(life->name, "test")) /* the driver's own */
                        g_string_append_printf(
                                text, "%s:%s ", life->name, name_of(&ending_names, (int) life->ending));
        }
        *(char **) userdata = g_string_free(text, false);
}

TEST(an_end_that_nobody_saw_is_no_exit) {
        static const char *const names[] = { "seen", "unseen", "running" };
        g_autofree char *lives = NULL;

        start("");
        for (size_t i = 0; i < ELEMENTSOF(names); i++) {
                create(names[i], "");
                await_vm(names[i]);
        }
        destroy("seen");
        stop();
        destroy("unseen");
        start("");

        store_query(larsd->store, TABLE_LIVES, &(RowFilter){ 0 }, on_lives, &lives);
        run_until(loop, is_set(&lives));
        assert_string_equal(lives, "seen:exited unseen:interrupted running:none ");
}

static void on_entries(void *userdata, const GPtrArray *rows, _unused_ const char *failure) {
        *(GPtrArray **) userdata = g_ptr_array_ref((GPtrArray *) rows);
}

/* A query is answered in its turn, so these were ahead of any row that is put now. */
static size_t count_stored_entries(const char *version) {
        _cleanup_list_ GPtrArray *rows = NULL;
        size_t count = 0;

        store_query(larsd->store, STORE_TABLE_PEER_VMS, &(RowFilter){ 0 }, on_entries, &rows);
        run_until(loop, rows);
        LIST_FOREACH(const StoredRow, row, rows)
                count += streq(((const RosterEntry *) row->record)->name, version);
        return count;
}

static void receive_entries(unsigned first, unsigned count, const char *version) {
        for (unsigned i = first; i < first + count; i++) {
                _cleanup_record_ RosterEntry *entry = record_new(&roster_entry_schema);

                *entry = (RosterEntry){ xasprintf("%u", i), xstrdup(version), true, xstrdup("<domain/>") };
                assert_true(rosters_receive(larsd->rosters, "peer", entry));
        }
}

static unsigned count_peer_vms(void) {
        g_autoptr(GArray) peer_vms = rosters_running_vms(larsd->rosters);

        return peer_vms->len;
}

TEST(a_flood_of_definitions_is_stored_behind_other_rows_and_only_in_its_last_version) {
        start("");
        receive_entries(0, 600, "old");
        receive_entries(0, 600, "new");
        assert_int_equal(count_peer_vms(), 600);
        assert_int_equal(count_stored_entries("new"), 0);

        run_until(loop, count_stored_entries("new") == 600 || count_stored_entries("old") > 0);
        assert_int_equal(count_stored_entries("new"), 600);
}

TEST(one_peers_definitions_are_bounded_in_number_and_in_size) {
        g_autofree char *large = g_strnfill(MIB - 1024, 'x');

        start("");
        receive_entries(0, 40, large);
        assert_int_equal(count_peer_vms(), 32);
        receive_entries(0, 5000, "small");
        assert_int_equal(count_peer_vms(), 4096);
}

TEST(vms_that_a_peer_makes_up_do_not_pile_up_in_front_of_the_store) {
        _cleanup_record_ Roster *empty = record_new(&roster_schema);

        start("");
        receive_entries(0, 1, "first");
        run_until(loop, count_stored_entries("first") == 1);

        for (unsigned round = 0; round < 2; round++) {
                receive_entries(round * 4096, 4096, "fleeting");
                assert_int_equal(count_peer_vms(), 4096);
                assert_true(rosters_receive(larsd->rosters, "peer", empty));
        }
        receive_entries(2 * 4096, 1, "fleeting");
        assert_int_equal(count_peer_vms(), 0);
}

static double chance_of_another_hour(const char *name) {
        const Vm *vm = await_vm(name);

        return lifetime_survival(larsd->agent, vm, clock_now(), USEC_PER_HOUR);
}

TEST(what_was_learned_survives_a_restart) {
        char name[32];

        start("");
        stop();
        for (int i = 0; i <= 20; i++) {
                (void) snprintf(name, sizeof name, "batch-%02d", i);
                create_born(name, clock_now() - USEC_PER_DAY);
        }
        start("");
        /* With no evidence, a VM lives about as long again. */
        assert_true(chance_of_another_hour("batch-00") > 0.9);

        for (int i = 1; i <= 20; i++) {
                (void) snprintf(name, sizeof name, "batch-%02d", i);
                destroy(name);
        }
        stop();
        start("");
        assert_true(chance_of_another_hour("batch-00") < 0.7);
}

TEST(a_failed_reload_keeps_the_old_configuration) {
        Error error;

        start("[Policy]\nMigrationCost=7min");
        assert_true(
                g_file_set_contents("larsd.conf", "[Policy]\nMigrationCost=9min\nThreshold=high", -1, NULL));
        assert_true(daemon_reload(larsd, &error) < 0);
        assert_contains(error.message, "larsd.conf:3: Threshold=high");
        assert_int_equal(larsd->agent->settings->migration_cost_usec, 7 * USEC_PER_MINUTE);
}

static bool lacks(const char *words) {
        _cleanup_list_ GPtrArray *list = NULL;

        status_list_lacks(larsd->status, &list);
        LIST_FOREACH(const ShownProblem, lack, list)
                if (strstr(lack->message, words))
                        return true;
        return false;
}

TEST(the_host_is_not_up_before_its_vms_are_read) {
        start("");
        stop();
        create("web", "");

        libvirt_is_slow = true;
        launch("");
        run_until(loop, larsd->agent->host_up || lacks("slow to describe"));
        assert_false(larsd->agent->host_up);

        libvirt_is_slow = false;
        run_until(loop, larsd->agent->host_up);
        assert_non_null(agent_vm_by_name(larsd->agent, "web"));
}

static int set_up(_unused_ void **state) {
        scratch = g_dir_make_tmp("larsd-test-XXXXXX", NULL);
        return scratch && chdir(scratch) == 0 ? sd_event_new(&loop) : -1;
}

static int tear_down(_unused_ void **state) {
        libvirt_is_slow = false;
        if (larsd)
                stop();
        (void) virConnectClose(TAKE_PTR(connection)); /* the last one, so the driver forgets its VMs */
        sd_event_unref(loop);
        remove_flat_directory(scratch);
        g_free(scratch);
        return 0;
}

/* --- Links. The route names the first interface. --- */

#define GBIT UINT64_C(125000000)
#define LINK(index_, kind_, master_, gbits, ...)                                     \
        {                                                                            \
                .index = (index_), .kind = (kind_), .master = (master_), .up = true, \
                .bytes_per_sec = GBIT * (gbits), __VA_ARGS__                         \
        }
#define CARD(index, master, gbits, ...) LINK(index, NULL, master, gbits, __VA_ARGS__)
#define TRACE(...) trace_of((const Interface[]){ __VA_ARGS__, { 0 } })
#define GBITS(...) (TRACE(__VA_ARGS__).bytes_per_sec / GBIT)

static LinkReading trace_of(const Interface *interfaces) {
        g_autoptr(GArray) array = g_array_new(false, false, sizeof(Interface));

        for (const Interface *interface = interfaces; interface->index != 0; interface++)
                g_array_append_vals(array, interface, 1);
        return link_trace(array, interfaces->index);
}

TEST(one_stream_gets_one_member_of_a_bond_or_a_team) {
        assert_int_equal(GBITS(LINK(1, "bond", 0, 20), CARD(2, 1, 10), CARD(3, 1, 10)), 10);
        assert_int_equal(GBITS(LINK(1, "bond", 0, 35), CARD(2, 1, 25), CARD(3, 1, 10)), 10);
        assert_int_equal(GBITS(LINK(1, "team", 0, 20), CARD(2, 1, 10), CARD(3, 1, 10)), 10);
        assert_int_equal(GBITS(LINK(1, "bond", 0, 0), CARD(2, 1, 0), CARD(3, 1, 0)), 0);

        /* Active-backup, before and after a failover. */
        assert_int_equal(GBITS(LINK(1, "bond", 0, 10), CARD(2, 1, 10), CARD(3, 1, 1)), 10);
        assert_int_equal(GBITS(LINK(1, "bond", 0, 1), CARD(2, 1, 10), CARD(3, 1, 1)), 1);
}

TEST(a_bridge_or_a_vlan_has_the_speed_of_the_cards_beneath_it) {
        assert_int_equal(GBITS(LINK(1, "bridge", 0, 50),
                               LINK(2, "tun", 1, 10),
                               LINK(3, "veth", 1, 10),
                               LINK(4, "vlan", 1, 50, .parent = 5),
                               LINK(5, "bond", 0, 50),
                               CARD(6, 5, 25),
                               CARD(7, 5, 25),
                               CARD(8, 0, 1)),
                         25);
        assert_int_equal(GBITS(LINK(1, "bridge", 0, 10),
                               CARD(2, 1, 10),
                               { .index = 3, .master = 1, .bytes_per_sec = GBIT }),
                         10);
}

TEST(open_vswitch_has_the_speed_of_the_cards_on_its_datapath) {
        assert_int_equal(GBITS(LINK(1, "openvswitch", 0, 0),
                               { .index = 2, .kind = "openvswitch" },
                               CARD(3, 2, 25),
                               CARD(4, 2, 25),
                               LINK(5, "tun", 2, 10),
                               LINK(6, "veth", 2, 10),
                               LINK(7, "bridge", 0, 1),
                               CARD(8, 7, 1)),
                         25);
}

TEST(a_speed_that_a_driver_makes_up_is_unknown) {
        assert_int_equal(GBITS(LINK(1, "tun", 0, 10)), 0);
        assert_int_equal(GBITS(LINK(1, "bridge", 0, 10), LINK(2, "tun", 1, 10)), 0);
        assert_int_equal(GBITS(LINK(1, "bridge", 0, 10), LINK(2, "veth", 1, 10), CARD(3, 1, 0)), 0);
}

TEST(a_bonds_load_is_that_of_its_busiest_member) {
        LinkReading before = TRACE(LINK(1, "bond", 0, 2), CARD(2, 1, 1, .sent_bytes = 900), CARD(3, 1, 1));
        LinkReading after = TRACE(
                LINK(1, "bond", 0, 2), CARD(2, 1, 1, .sent_bytes = 1000), CARD(3, 1, 1, .sent_bytes = 300));
        LinkReading other = TRACE(CARD(4, 0, 1));
        uint64_t bytes = 0;

        assert_true(link_busiest_bytes(&before, &after, &bytes));
        assert_int_equal(bytes, 300);
        assert_false(link_busiest_bytes(&before, &other, &bytes));
}

#define DAEMON_TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

int main(void) {
        const struct CMUnitTest tests[] = {
                DAEMON_TEST(a_vm_that_is_found_running_has_the_age_in_its_metadata_or_none),
                DAEMON_TEST(a_vm_that_is_made_from_anothers_xml_is_newborn),
                DAEMON_TEST(only_an_acting_agent_writes_to_a_vm),
                DAEMON_TEST(an_end_that_nobody_saw_is_no_exit),
                DAEMON_TEST(a_flood_of_definitions_is_stored_behind_other_rows_and_only_in_its_last_version),
                DAEMON_TEST(one_peers_definitions_are_bounded_in_number_and_in_size),
                DAEMON_TEST(vms_that_a_peer_makes_up_do_not_pile_up_in_front_of_the_store),
                DAEMON_TEST(what_was_learned_survives_a_restart),
                DAEMON_TEST(a_failed_reload_keeps_the_old_configuration),
                DAEMON_TEST(the_host_is_not_up_before_its_vms_are_read),
                cmocka_unit_test(one_stream_gets_one_member_of_a_bond_or_a_team),
                cmocka_unit_test(a_bridge_or_a_vlan_has_the_speed_of_the_cards_beneath_it),
                cmocka_unit_test(open_vswitch_has_the_speed_of_the_cards_on_its_datapath),
                cmocka_unit_test(a_speed_that_a_driver_makes_up_is_unknown),
                cmocka_unit_test(a_bonds_load_is_that_of_its_busiest_member),
        };

        (void) setenv("DBUS_SYSTEM_BUS_ADDRESS", "unix:path=no-bus", true);
        journal_open();
        journal_set_level(LOG_ERR);
        clock_start();
        return cmocka_run_group_tests(tests, NULL, NULL);
}
