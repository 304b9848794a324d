/* SPDX-License-Identifier: LGPL-2.1-or-later */

/* What each release has written opens whole. "test-formats DIRECTORY" makes this release's fixtures there.
 */

#include <fcntl.h>
#include <json.h>
#include <sqlite3.h>
#include <unistd.h>

#include "agent/config/config.h"
#include "agent/libvirt/domain-xml.h"
#include "agent/libvirt/xml.h"
#include "agent/loop/clock.h"
#include "agent/store/record-json.h"
#include "agent/store/store.h"
#include "hooks/spool.h"
#include "policy/agent.h"
#include "policy/host/annotations.h"
#include "policy/lifetime/lifetimes.h"
#include "tests/fleet/store.h"
#include "tests/unit/formats.h"
#include "tests/unit/loop.h"

DEFINE_CLEANUP(json_object *, json_object_put)
DEFINE_CLEANUP(sqlite3 *, sqlite3_close)
DEFINE_CLEANUP(sqlite3_stmt *, sqlite3_finalize)

static char *release, *scratch; /* directories */

static char *path_of(const char *name) {
        return xasprintf("%s/%s", release, name);
}

static char *read_fixture(const char *name, size_t *ret_size) {
        _cleanup_free_ char *path = path_of(name);
        char *bytes;

        assert_true(g_file_get_contents(path, &bytes, ret_size, NULL));
        return bytes;
}

static char **read_lines(const char *name) {
        g_autofree char *text = read_fixture(name, NULL);

        return g_strsplit(g_strchomp(text), "\n", -1);
}

/* A later release may have more fields, and must have these. */
static void assert_within(json_object *old, json_object *now, const char *name) {
        if (json_object_get_type(old) != json_object_get_type(now))
                fail_msg("%s is lost.", name);

        if (json_object_is_type(old, json_type_object)) {
                json_object_object_foreach(old, key, member)
                        assert_within(member, json_object_object_get(now, key), key);
        } else if (json_object_is_type(old, json_type_array))
                for (size_t i = 0; i < json_object_array_length(old); i++)
                        assert_within(
                                json_object_array_get_idx(old, i), json_object_array_get_idx(now, i), name);
        else if (!json_object_equal(old, now))
                fail_msg("%s was %s, and is %s.",
                         name,
                         json_object_get_string(old),
                         json_object_get_string(now));
}

static void assert_whole(const char *json, const void *record) {
        _cleanup_free_ char *text = record_to_json(record);
        _cleanup_(json_object_putp) json_object *old = json_tokener_parse(json),
                                                *now = json_tokener_parse(text);

        assert_within(old, now, "A record");
}

static GPtrArray *read_table(const char *name, bool present_only) {
        static DatabaseTable tables[STORE_TABLE_COUNT];
        _cleanup_(database_closep) Database *database = NULL;
        GPtrArray *rows = rows_new();
        Error error;

        store_list_tables(tables);
        if (database_open(scratch, tables, STORE_TABLE_COUNT, &database, &error) < 0)
                fail_msg("%s", error.message);
        for (size_t i = 0; i < STORE_TABLE_COUNT; i++)
                if (streq(tables[i].name, name) &&
                    database_read(database,
                                  &(RowFilter){ &tables[i], .skip_archived = present_only },
                                  rows,
                                  &error) < 0)
                        fail_msg("%s", error.message);

        /* As at an agent's first write. */
        assert_int_equal(database_prune(database, 0, UINT32_MAX, NULL), 0);
        return rows;
}

static sqlite3_stmt *query(sqlite3 *handle, const char *sql) {
        sqlite3_stmt *statement;

        assert_int_equal(sqlite3_prepare_v2(handle, sql, -1, &statement, NULL), SQLITE_OK);
        return statement;
}

static const char *column(sqlite3_stmt *statement, int index) {
        return (const char *) sqlite3_column_text(statement, index);
}

static void assert_table_whole(sqlite3 *handle, const char *table) {
        _cleanup_free_ char *sql =
                xasprintf("SELECT key, time, archived, record FROM %s ORDER BY number", table);
        _cleanup_(sqlite3_finalizep) sqlite3_stmt *stored = query(handle, sql);
        _cleanup_list_ GPtrArray *rows = read_table(table, false);

        LIST_FOREACH(const StoredRow, row, rows) {
                assert_int_equal(sqlite3_step(stored), SQLITE_ROW);
                assert_string_equal(row->key, column(stored, 0));
                assert_int_equal(row->time_usec, sqlite3_column_int64(stored, 1));
                assert_int_equal(row->archived, sqlite3_column_int(stored, 2));
                assert_whole(column(stored, 3), row->record);
        }
        assert_int_equal(sqlite3_step(stored), SQLITE_DONE);
}

TEST(every_field_of_every_row_is_read) {
        _cleanup_free_ char *path = path_of(DATABASE_FILE);
        g_autofree char *uri = g_filename_to_uri(path, NULL, NULL);
        _cleanup_free_ char *frozen = xasprintf("%s?immutable=1", uri);
        _cleanup_(sqlite3_closep) sqlite3 *handle = NULL;
        size_t n_tables = 0;

        assert_int_equal(sqlite3_open_v2(frozen, &handle, SQLITE_OPEN_READONLY | SQLITE_OPEN_URI, NULL),
                         SQLITE_OK);
        _cleanup_(sqlite3_finalizep) sqlite3_stmt *tables =
                query(handle, "SELECT name FROM sqlite_master WHERE type = 'table'");
        for (; sqlite3_step(tables) == SQLITE_ROW; n_tables++)
                assert_table_whole(handle, column(tables, 0));
        assert_true(n_tables >= 12);
}

TEST(an_agent_goes_on_where_the_database_ends) {
        _cleanup_(test_fleet_freep) TestFleet *fleet = formats_fleet();

        scenario_start(fleet, "a", "db", 1, 8);
        scenario_start(fleet, "a", "web", 1, 30);
        scenario_run(fleet, MINUTES(23));
        for (Table table = 0; table < TABLE_COUNT; table++) {
                _cleanup_list_ GPtrArray *rows = read_table(name_of(&table_names, (int) table), true);

                g_hash_table_remove_all(test_store_rows(scenario_host(fleet, "a"), table));
                LIST_FOREACH(const StoredRow, row, rows)
                        g_hash_table_insert(test_store_rows(scenario_host(fleet, "a"), table),
                                            xstrdup(row->key),
                                            record_ref(row->record));
        }
        scenario_restart_agent(fleet, "a");

        const Agent *agent = scenario_agent(fleet, "a");
        assert_null(agent->store_error);
        assert_near(annotations_charge_seconds(agent, agent_vm(agent, "db")), 8 * 3600, 0);
        assert_non_null(agent_vm(agent, "web")->move);

        /* Without the stored lifetimes it would give a VM of this age an even chance. */
        scenario_start_aged(fleet, "a", "ci-20", 2, 4, SECONDS(30));
        assert_true(lifetime_survival(agent, agent_vm(agent, "ci-20"), fleet->now_usec, SECONDS(30)) < 0.25);

        scenario_run(fleet, MINUTES(30));
        assert_true(agent->status.maintenance);
        assert_string_equal(scenario_where(fleet, "web"), "b");
}

static void on_message(void *userdata, const uint8_t *data, size_t size) {
        _cleanup_(wire_freep) Wire *wire = wire_new();
        void *record = NULL;

        assert_true(protocol_decode(wire, data, size, &record) >= 0);
        assert_non_null(record);
        list_append(userdata, record);
}

TEST(every_field_of_every_message_is_read) {
        size_t size;
        g_autofree char *stream = read_fixture("messages", &size);
        g_auto(GStrv) lines = read_lines("messages.jsonl");
        _cleanup_bytes_ GByteArray *pending = g_byte_array_new();
        _cleanup_list_ GPtrArray *messages = NULL;

        assert_true(wire_split(&pending, (const uint8_t *) stream, size, on_message, &messages) >= 0);
        assert_int_equal(list_length(messages), g_strv_length(lines));
        for (size_t i = 0; i < list_length(messages); i++)
                assert_whole(lines[i], messages->pdata[i]);
}

TEST(every_keyword_is_still_known) {
        g_autoptr(GPtrArray) keywords = formats_keywords();
        g_auto(GStrv) lines = read_lines("keywords");

        assert_non_null(lines[0]);
        for (char **line = lines; *line; line++)
                if (!g_ptr_array_find_with_equal_func(keywords, *line, g_str_equal, NULL))
                        fail_msg("%s is lost.", *line);
}

TEST(every_key_of_the_configuration_is_still_taken) {
        _cleanup_free_ char *path = path_of("larsd.conf");
        _cleanup_record_ Config *config = NULL;
        Error error;

        if (config_load(path, &config, &error) < 0)
                fail_msg("%s", error.message);
}

TEST(a_vm_keeps_its_age_its_settings_and_its_marks) {
        g_autofree char *xml = read_fixture("domain.xml", NULL);
        _cleanup_record_ Settings *defaults = settings_new();
        _cleanup_record_ VmInfo *info = NULL;

        assert_int_equal(domain_xml_parse(xml, &info, NULL), 0);
        assert_int_equal(info->born_usec, FIXTURE_BORN_USEC);
        assert_int_equal(info->move_id, FIXTURE_MOVE_ID);

        _cleanup_record_ VmSettings *settings = vm_settings_resolve(defaults, "db", info->settings, NULL);
        assert_string_equal(settings->group, "é & <db>");
        assert_int_equal(settings->mechanisms, 1U << MECHANISM_LIVE | 1U << MECHANISM_SUSPEND);
        assert_int_equal(list_length(settings->affinity), 1);

        _cleanup_xml_ xmlDoc *document = xml_parse(xml);
        _cleanup_free_ char *arrival = xml_format(
                xml_first(xml_root(document), "metadata/*[namespace-uri() = '" METADATA_ARRIVAL "']"));
        assert_int_equal(domain_xml_stamp(arrival, NULL), FIXTURE_MOVE_ID);
}

TEST(every_spooled_event_is_read_in_order) {
        _cleanup_free_ char *path = path_of("spool");
        _cleanup_(spool_list_freep) char **files = NULL;
        int fd = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);

        assert_int_equal(spool_list(fd, &files), 3);
        for (SpoolKind kind = SPOOL_ARRIVING; kind <= SPOOL_STOPPED; kind++) {
                _cleanup_free_ SpoolEvent *event = NULL;

                assert_int_equal(spool_read(fd, files[kind], &event), 0);
                assert_int_equal(event->kind, kind);
                assert_int_equal(event->realtime_usec, FIXTURE_BORN_USEC + kind);
                assert_int_equal(event->boottime_usec, MINUTES(5));
                assert_string_equal(event->boot_id, "boot");
                assert_string_equal(event->vm_id, FIXTURE_VM_ID);
                assert_string_equal(event->name, "db");
                assert_string_equal(event->reason, "migrated");
                assert_true(event->host_stopping);
                assert_contains(event->xml, "</domain>");
        }
        (void) close(fd);
}

static int copy_database(_unused_ void **state) {
        size_t size;
        g_autofree char *bytes = read_fixture(DATABASE_FILE, &size);

        scratch = g_dir_make_tmp("larsd-test-XXXXXX", NULL);
        _cleanup_free_ char *path = xasprintf("%s/" DATABASE_FILE, scratch);
        return g_file_set_contents(path, bytes, (gssize) size, NULL) ? 0 : -1;
}

static int remove_database(_unused_ void **state) {
        remove_flat_directory(scratch);
        g_free(scratch);
        return 0;
}

static int make_fixtures(const char *directory) {
        if (mkdir(directory, 0777) < 0 || chdir(directory) < 0) {
                perror(directory);
                return 1;
        }
        formats_write();
        return 0;
}

int main(int argc, char **argv) {
        const struct CMUnitTest tests[] = {
                cmocka_unit_test(every_field_of_every_row_is_read),
                cmocka_unit_test(an_agent_goes_on_where_the_database_ends),
                cmocka_unit_test(every_field_of_every_message_is_read),
                cmocka_unit_test(every_keyword_is_still_known),
                cmocka_unit_test(every_key_of_the_configuration_is_still_taken),
                cmocka_unit_test(a_vm_keeps_its_age_its_settings_and_its_marks),
                cmocka_unit_test(every_spooled_event_is_read_in_order),
        };

        if (argc > 1)
                return make_fixtures(argv[1]);

        g_autofree char *sources = g_canonicalize_filename(getenv("srcdir") ?: ".", NULL);
        g_autofree char *top = g_build_filename(sources, "tests/data/formats", NULL);
        g_autoptr(GDir) listing = g_dir_open(top, 0, NULL);
        int failures = 0, n_releases = 0;

        for (const char *name; listing && (name = g_dir_read_name(listing));) {
                if (!g_ascii_isdigit(name[0]))
                        continue;
                release = g_build_filename(top, name, NULL);
                failures += cmocka_run_group_tests_name(name, tests, copy_database, remove_database);
                n_releases++;
                g_free(release);
        }
        return failures > 0 || n_releases == 0;
}
