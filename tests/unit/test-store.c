/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* Records as JSON, and the store: what survives a restart, a crash, a full disk and a damaged file. */

#include <errno.h>
#include <math.h>
#include <signal.h>
#include <sqlite3.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include "agent/loop/clock.h"
#include "agent/store/record-json.h"
#include "agent/store/store.h"
#include "policy/agent.h"
#include "policy/move/message.h"
#include "tests/unit/caps.h"
#include "tests/unit/loop.h"

static char *scratch;
static sd_event *loop;
static Store *store;

static void ignore(_unused_ void *userdata) {
}

static void close_store(void) {
        assert_true(store_stop(store, clock_now() + PATIENCE_USEC));
        store_free(TAKE_PTR(store));
}

static char *keys_of(const GPtrArray *rows) {
        GString *keys = g_string_new(NULL);

        LIST_FOREACH(const StoredRow, row, rows)
                g_string_append_printf(keys, "%s%s", keys->len > 0 ? " " : "", row->key);
        return g_string_free(keys, false);
}

static void assert_restart_restores(const char *expected) {
        close_store();
        assert_int_equal(store_new(loop, ".", ignore, NULL, &store, NULL), 0);

        _cleanup_list_ GPtrArray *rows = store_load(store);
        g_autofree char *keys = keys_of(rows);
        assert_string_equal(keys, expected);
}

static void put(int table, const char *key, bool archive) {
        _cleanup_record_ void *record =
                record_new(table == STORE_TABLE_PEER_VMS ? &roster_entry_schema : table_schemas[table]);

        store_put(store, table, key, record, archive);
}

static bool is_set(char *const *answer) {
        return *answer;
}

static void on_stored(void *userdata, _unused_ uint64_t token, const char *failure) {
        *(char **) userdata = xstrdup(strempty(failure));
}

/* An empty `failure` expects success. */
static void assert_write(const char *failure) {
        _cleanup_free_ char *answer = NULL;

        store_await(store, on_stored, &answer, 1);
        run_until(loop, is_set(&answer));
        if (isempty(failure))
                assert_string_equal(answer, "");
        assert_contains(answer, failure);
}

static void on_rows(void *userdata, const GPtrArray *rows, const char *failure) {
        *(char **) userdata = failure ? g_strdup(failure) : keys_of(rows);
}

static void assert_holds(int table, RowFilter filter, const char *expected) {
        g_autofree char *keys = NULL;

        store_query(store, table, &filter, on_rows, &keys);
        run_until(loop, is_set(&keys));
        assert_string_equal(keys, expected);
}

static void run_sql(const char *sql) {
        sqlite3 *handle;

        assert_int_equal(sqlite3_open(DATABASE_FILE, &handle), SQLITE_OK);
        assert_int_equal(sqlite3_exec(handle, sql, NULL, NULL, NULL), SQLITE_OK);
        sqlite3_close(handle);
}

static GBytes *read_database(void) {
        char *bytes;
        size_t size;

        assert_true(g_file_get_contents(DATABASE_FILE, &bytes, &size, NULL));
        return g_bytes_new_take(bytes, size);
}

/* With a limit of 0 every write to a file fails, as on a full disk. */
static void limit_files(bool limited) {
        struct rlimit limit;

        assert_int_equal(getrlimit(RLIMIT_FSIZE, &limit), 0);
        limit.rlim_cur = limited ? 0 : limit.rlim_max;
        assert_int_equal(setrlimit(RLIMIT_FSIZE, &limit), 0);
}

TEST(a_restart_restores_the_present_in_the_order_of_the_tables) {
        put(TABLE_MOVES, "move", false);
        put(TABLE_LIVES, "'); DROP TABLE lives; --", false);
        put(TABLE_LIVES, "past", false);
        put(TABLE_LIVES, "deleted", false);
        assert_write("");
        put(TABLE_LIVES, "past", true);
        store_put(store, TABLE_LIVES, "deleted", NULL, false);

        assert_restart_restores("'); DROP TABLE lives; -- move");
        assert_holds(TABLE_LIVES, (RowFilter){ .newest_first = true, .limit = 1 }, "past");
}

TEST(a_record_comes_back_as_it_was) {
        _cleanup_record_ MoverRecord *written = record_new(&mover_record_schema), *read = NULL;

        *written = (MoverRecord){ .paused = true,
                                  .failures = UINT32_MAX,
                                  .last_failure = xstrdup("Zoë's \"db\"\n"),
                                  .duration_error = { 0.1, 0, -INFINITY },
                                  .downtime_error = { 1e-300 } };
        _cleanup_free_ char *json = record_to_json(written);
        assert_int_equal(record_from_json(&mover_record_schema, json, (void **) &read), 0);
        assert_true(record_equal(written, read));
}

TEST(a_later_releases_fields_and_tables_are_skipped) {
        put(TABLE_LIVES, "life", false);
        close_store();
        run_sql("CREATE TABLE drains (x); UPDATE lives SET record = '{\"Colour\": [1]}'");
        assert_restart_restores("life");
        assert_write("");
}

static void make_newer(void) {
        run_sql("PRAGMA user_version=2");
}

static void make_foreign(void) {
        run_sql("PRAGMA application_id=0");
}

static void spoil_row(void) {
        run_sql("UPDATE moves SET record = '{\"Peer\": '");
}

static void empty_file(void) {
        assert_int_equal(truncate(DATABASE_FILE, 0), 0);
}

static void cut_file(void) {
        assert_int_equal(truncate(DATABASE_FILE, 10000), 0);
}

static void replace_file(void) {
        assert_true(
                g_file_set_contents(DATABASE_FILE, "Some notes that were saved here by mistake.", -1, NULL));
}

TEST(a_damaged_or_newer_database_is_never_written) {
        static const struct {
                void (*spoil)(void);
                const char *message;
        } cases[] = {
                { make_newer, "has format 2, from a newer larsd" },
                { make_foreign, "is damaged (it is not larsd's database)" },
                { spoil_row, "is damaged (the row move of moves is unreadable)" },
                { empty_file, "is damaged (it is empty)" },
                { cut_file, "is damaged" },
                { replace_file, "is damaged" },
        };

        for (size_t i = 0; i < ELEMENTSOF(cases); i++) {
                put(TABLE_LIVES, "life", false);
                put(TABLE_MOVES, "move", false);
                assert_write("");
                close_store();
                cases[i].spoil();
                g_autoptr(GBytes) before = read_database();

                assert_restart_restores("");
                assert_true(store_is_broken(store));
                assert_contains(store_failure(store), cases[i].message);
                store_prune(store, USEC_INFINITY);
                put(TABLE_MOVES, "another", false);
                assert_write(cases[i].message);
                close_store();

                g_autoptr(GBytes) after = read_database();
                assert_true(g_bytes_equal(before, after));

                /* The remedy that the message gives. */
                assert_int_equal(rename(DATABASE_FILE, "moved-away"), 0);
                assert_restart_restores("");
        }
}

/* A step that ends a life may also write a move. Only the move is awaited, and the life must not be lost. */
static void assert_catches_up(const char *expected) {
        limit_files(true);
        put(TABLE_LIVES, "learned", false);
        run_until(loop, store_failure(store));
        put(TABLE_LIVES, "beside", false);
        put(TABLE_MOVES, "booking", false);
        assert_write(DATABASE_FILE);
        limit_files(false);

        assert_false(store_is_broken(store));
        run_until(loop, !store_failure(store));
        assert_restart_restores(expected);
}

TEST(failed_writes_are_caught_up_with_all_the_rows_of_their_turn) {
        put(TABLE_LIVES, "earlier", false);
        assert_write("");
        assert_catches_up("earlier learned beside booking");
}

TEST(a_database_that_cannot_be_made_is_made_later) {
        assert_catches_up("learned beside booking");
}

TEST(pruning_takes_only_old_history) {
        put(TABLE_LIVES, "running", false);
        put(TABLE_LIVES, "old", true);
        assert_write("");

        usec_t between_usec = clock_now();
        put(TABLE_LIVES, "recent", true);
        store_prune(store, between_usec);
        assert_holds(TABLE_LIVES, (RowFilter){ 0 }, "running recent");
}

TEST(history_is_bounded_by_count_too) {
        static const DatabaseTable table = { "lives", &life_schema };
        _cleanup_(database_closep) Database *database = NULL;
        _cleanup_list_ GPtrArray *rows = rows_new(), *left = rows_new();
        _cleanup_record_ Life *life = record_new(&life_schema);

        for (char key[] = "a"; key[0] <= 'e'; key[0]++)
                rows_add(rows, &(StoredRow){ &table, NULL, life, key[0] != 'a', (usec_t) key[0] }, key);
        assert_int_equal(database_open(".", &table, 1, &database, NULL), 0);
        assert_int_equal(database_write(database, rows, false, NULL), 0);
        assert_int_equal(database_prune(database, 0, 2, NULL), 0);
        assert_int_equal(database_read(database, &(RowFilter){ &table }, left, NULL), 0);

        g_autofree char *keys = keys_of(left);
        assert_string_equal(keys, "a d e");
}

TEST(a_former_peers_holdings_become_history) {
        put(STORE_TABLE_PEER_VMS, "kvm1/x", false);
        put(STORE_TABLE_PEER_VMS, "kvm10/x", false);
        put(STORE_TABLE_PEER_VMS, "kvm2/x", false);
        store_archive_peer_vms(store, "kvm10/kvm2");
        assert_holds(STORE_TABLE_PEER_VMS, (RowFilter){ .key_prefix = "kvm1/" }, "kvm1/x");
        store_prune(store, clock_now() + USEC_PER_SEC);
        assert_holds(STORE_TABLE_PEER_VMS, (RowFilter){ 0 }, "kvm10/x kvm2/x");
}

TEST(two_agents_cannot_share_a_directory) {
        Store *second = NULL;
        Error error;

        assert_int_equal(store_new(loop, ".", ignore, NULL, &second, &error), -EBUSY);
        assert_contains(error.message, "Another larsd");
}

TEST(a_full_disk_costs_new_history_beyond_ten_thousand_rows_and_never_the_present) {
        char key[16];

        limit_files(true);
        for (int i = 1; i <= 10100; i++) {
                (void) snprintf(key, sizeof key, "%d", i);
                put(TABLE_SLEEP_PERIODS, key, true);
        }
        put(TABLE_LIVES, "present", false);
        assert_write(DATABASE_FILE);
        limit_files(false);

        assert_restart_restores("present");
        assert_holds(TABLE_SLEEP_PERIODS, (RowFilter){ .newest_first = true, .limit = 1 }, "9999");
}

static bool json_lacks_memory;

/* The linker's --wrap sends the code under test here. */
struct json_object *__real_json_object_new_boolean(int value);
struct json_object *__wrap_json_object_new_boolean(int value);

struct json_object *__wrap_json_object_new_boolean(int value) {
        return json_lacks_memory ? NULL : __real_json_object_new_boolean(value);
}

TEST(a_lack_of_memory_ends_the_process_and_writes_no_row_with_a_field_missing) {
        _cleanup_record_ Move *move = record_new(&move_schema);
        int status;

        move->may_have_run = true;
        pid_t child = fork();
        if (child == 0) {
                (void) setrlimit(RLIMIT_CORE, &(struct rlimit){ 0 });
                json_lacks_memory = true;
                free(record_to_json(move));
                _exit(0);
        }
        assert_int_equal(waitpid(child, &status, 0), child);
        assert_true(WIFSIGNALED(status) && WTERMSIG(status) == SIGABRT);
}

static int set_up(_unused_ void **state) {
        scratch = g_dir_make_tmp("larsd-test-XXXXXX", NULL);
        if (!scratch || chdir(scratch) < 0 || sd_event_new(&loop) < 0)
                return -1;
        return store_new(loop, ".", ignore, NULL, &store, NULL);
}

static int tear_down(_unused_ void **state) {
        limit_files(false);
        close_store();
        sd_event_unref(loop);
        remove_flat_directory(scratch);
        g_free(scratch);
        return 0;
}

#define STORE_TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

int main(void) {
        const struct CMUnitTest tests[] = {
                STORE_TEST(a_restart_restores_the_present_in_the_order_of_the_tables),
                STORE_TEST(a_record_comes_back_as_it_was),
                STORE_TEST(a_later_releases_fields_and_tables_are_skipped),
                STORE_TEST(a_damaged_or_newer_database_is_never_written),
                STORE_TEST(failed_writes_are_caught_up_with_all_the_rows_of_their_turn),
                STORE_TEST(a_database_that_cannot_be_made_is_made_later),
                STORE_TEST(pruning_takes_only_old_history),
                STORE_TEST(history_is_bounded_by_count_too),
                STORE_TEST(a_former_peers_holdings_become_history),
                STORE_TEST(two_agents_cannot_share_a_directory),
                STORE_TEST(a_full_disk_costs_new_history_beyond_ten_thousand_rows_and_never_the_present),
                STORE_TEST(a_lack_of_memory_ends_the_process_and_writes_no_row_with_a_field_missing),
        };

        (void) signal(SIGXFSZ, SIG_IGN);
        clock_start();
        return cmocka_run_group_tests(tests, NULL, NULL);
}
