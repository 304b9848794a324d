/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* What peers say of their VMs is stored, without letting a peer fill the memory or hold up the store. */

#include "agent/log/journal.h"
#include "agent/loop/clock.h"
#include "agent/network/rosters.h"
#include "base/log.h"
#include "tests/unit/caps.h"
#include "tests/unit/loop.h"

static char *scratch;
static Store *store;
static Rosters *rosters;
static sd_event *loop;
static AgentHandle handle; /* receiving needs neither an agent nor a link */

static void on_store_changed(_unused_ void *userdata) {
        fail_msg("%s", store_failure(store));
}

static int set_up(_unused_ void **state) {
        scratch = g_dir_make_tmp("larsd-test-XXXXXX", NULL);
        if (!scratch || sd_event_new(&loop) < 0 ||
            store_new(loop, scratch, on_store_changed, NULL, &store, NULL) < 0)
                return -1;

        handle.loop = loop;
        rosters = rosters_new(&handle, store, NULL);
        return 0;
}

static int tear_down(_unused_ void **state) {
        assert_true(store_stop(store, clock_now() + PATIENCE_USEC));
        store_free(store);
        rosters_free(rosters);
        sd_event_unref(loop);
        remove_flat_directory(scratch);
        g_free(scratch);
        return 0;
}

static void on_entries(void *userdata, const GPtrArray *rows, _unused_ const char *failure) {
        *(GPtrArray **) userdata = g_ptr_array_ref((GPtrArray *) rows);
}

/* A query is answered in its turn, so these were ahead of any row that is put now. */
static size_t count_stored_entries(const char *version) {
        _cleanup_list_ GPtrArray *rows = NULL;
        size_t count = 0;

        store_query(store, STORE_TABLE_PEER_VMS, &(RowFilter){ 0 }, on_entries, &rows);
        run_until(loop, rows);
        LIST_FOREACH(const StoredRow, row, rows)
                count += streq(((const RosterEntry *) row->record)->name, version);
        return count;
}

static void receive_entries(unsigned first, unsigned count, const char *version) {
        for (unsigned i = first; i < first + count; i++) {
                _cleanup_record_ RosterEntry *entry = record_new(&roster_entry_schema);

                *entry = (RosterEntry){ xasprintf("%u", i), xstrdup(version), true, xstrdup("<domain/>") };
                assert_true(rosters_receive(rosters, "peer", entry));
        }
}

static unsigned count_peer_vms(void) {
        g_autoptr(GArray) peer_vms = rosters_running_vms(rosters);

        return peer_vms->len;
}

TEST(a_flood_of_definitions_is_stored_behind_other_rows_and_only_in_its_last_version) {
        receive_entries(0, 600, "old");
        receive_entries(0, 600, "new");
        assert_int_equal(count_peer_vms(), 600);
        assert_int_equal(count_stored_entries("new"), 0);

        run_until(loop, count_stored_entries("new") == 600 || count_stored_entries("old") > 0);
        assert_int_equal(count_stored_entries("new"), 600);
}

TEST(one_peers_definitions_are_bounded_in_number_and_in_size) {
        g_autofree char *large = g_strnfill(MIB - 1024, 'x');

        receive_entries(0, 40, large);
        assert_int_equal(count_peer_vms(), 32);
        receive_entries(0, 5000, "small");
        assert_int_equal(count_peer_vms(), 4096);
}

TEST(vms_that_a_peer_makes_up_do_not_pile_up_in_front_of_the_store) {
        _cleanup_record_ Roster *empty = record_new(&roster_schema);

        receive_entries(0, 1, "first");
        run_until(loop, count_stored_entries("first") == 1);

        for (unsigned round = 0; round < 2; round++) {
                receive_entries(round * 4096, 4096, "fleeting");
                assert_int_equal(count_peer_vms(), 4096);
                assert_true(rosters_receive(rosters, "peer", empty));
        }
        receive_entries(2 * 4096, 1, "fleeting");
        assert_int_equal(count_peer_vms(), 0);
}

int main(void) {
        const struct CMUnitTest tests[] = {
                cmocka_unit_test_setup_teardown(
                        a_flood_of_definitions_is_stored_behind_other_rows_and_only_in_its_last_version,
                        set_up,
                        tear_down),
                cmocka_unit_test_setup_teardown(
                        one_peers_definitions_are_bounded_in_number_and_in_size, set_up, tear_down),
                cmocka_unit_test_setup_teardown(
                        vms_that_a_peer_makes_up_do_not_pile_up_in_front_of_the_store, set_up, tear_down),
        };

        journal_open();
        journal_set_level(LOG_ERR);
        clock_start();
        return cmocka_run_group_tests(tests, NULL, NULL);
}
