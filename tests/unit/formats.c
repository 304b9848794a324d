/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* Writes one fixture of each format: database, messages, keywords, configuration, metadata and spool. */

#include "tests/unit/formats.h"

#include <unistd.h>

#include "agent/config/config.h"
#include "agent/libvirt/domain-xml.h"
#include "agent/loop/clock.h"
#include "agent/store/record-json.h"
#include "agent/store/store.h"
#include "dbus/records/query.h"
#include "hooks/spool.h"
#include "policy/move/message.h"
#include "tests/fleet/store.h"
#include "tests/unit/fill.h"
#include "tests/unit/loop.h"

#define DOMAIN_XML                                               \
        "<domain type='kvm'><name>db</name><uuid>" FIXTURE_VM_ID \
        "</uuid><memory unit='GiB'>8</memory></domain>"

static void save(const char *path, const char *text) {
        assert_true(g_file_set_contents(path, text, -1, NULL));
}

static void *filled(const Schema *schema) {
        void *record = record_new(schema);

        fill(schema, record, 1, &(unsigned){ 0 });
        return record;
}

/* --- The database --- */

TestFleet *formats_fleet(void) {
        return scenario_new(2, "Policy.Goal=maintenance; VM db.Pin=yes");
}

/* Twenty CI guests have lived for 35 s each. Then a drain has begun, and "web" is on its way. */
static TestFleet *build_history(void) {
        TestFleet *fleet = formats_fleet();

        scenario_start(fleet, "a", "db", 1, 8);
        scenario_start(fleet, "a", "web", 1, 30);
        scenario_set_cost(fleet, "db", "month-end", HOURS(8), HOURS(72));
        for (int i = 0; i < 20; i++) {
                _cleanup_free_ char *name = xasprintf("ci-%d", i);

                scenario_start_aged(fleet, "a", name, 2, 4, 0);
                scenario_run(fleet, SECONDS(35));
                scenario_end(fleet, name);
        }
        scenario_run(fleet, MINUTES(11)); /* until RestartGrace= is over */
        scenario_ask(fleet, "a", REQUEST_DRAIN, NULL, NULL, (RequestOptions){ 0 });
        scenario_run(fleet, SECONDS(10));
        assert_non_null(test_vm_target(scenario_vm(fleet, "web")));
        return fleet;
}

static void write_database(void) {
        _cleanup_(test_fleet_freep) TestFleet *fleet = build_history();
        _cleanup_(database_closep) Database *database = NULL;
        _cleanup_list_ GPtrArray *rows = rows_new();
        DatabaseTable tables[STORE_TABLE_COUNT];

        store_list_tables(tables);
        for (int table = 0; table < STORE_TABLE_COUNT; table++) {
                _cleanup_record_ void *record = filled(tables[table].schema);

                rows_add(rows,
                         &(StoredRow){ &tables[table], NULL, record, true, fleet->now_usec },
                         "every/field");
        }
        for (Table table = 0; table < TABLE_COUNT; table++) {
                GHashTable *stored = test_store_rows(scenario_host(fleet, "a"), table);
                g_autoptr(GList) keys = g_list_sort(g_hash_table_get_keys(stored), (GCompareFunc) strcmp);

                for (const GList *key = keys; key; key = key->next)
                        rows_add(rows,
                                 &(StoredRow){ &tables[table],
                                               NULL,
                                               g_hash_table_lookup(stored, key->data),
                                               false,
                                               fleet->now_usec },
                                 key->data);
        }
        assert_int_equal(database_open(".", tables, STORE_TABLE_COUNT, &database, NULL), 0);
        assert_int_equal(database_write(database, rows, true, NULL), 0);
}

/* --- Messages --- */

static const MessageKind *message_kind_at(size_t index) {
        size_t n_agents = 0;

        while (message_kinds[n_agents].name)
                n_agents++;

        const MessageKind *kind = index < n_agents ? &message_kinds[index] : &link_kinds[index - n_agents];
        return kind->name ? kind : NULL;
}

static void write_messages(void) {
        _cleanup_(wire_freep) Wire *wire = wire_new();
        _cleanup_bytes_ GByteArray *stream = g_byte_array_new();
        g_autoptr(GString) lines = g_string_new(NULL);
        const MessageKind *kind;

        for (size_t i = 0; (kind = message_kind_at(i)); i++) {
                _cleanup_record_ void *record = filled(kind->schema);
                _cleanup_free_ char *json = record_to_json(record);
                _cleanup_bytes_ GByteArray *bytes = NULL;

                assert_int_equal(wire_encode(wire, kind->name, record, &bytes), 0);
                g_byte_array_append(stream, bytes->data, bytes->len);
                g_string_append_printf(lines, "%s\n", json);
        }
        assert_true(g_file_set_contents("messages", (const char *) stream->data, stream->len, NULL));
        save("messages.jsonl", lines->str);
}

/* --- Keywords --- */

static void add_keywords(GPtrArray *keywords, const char *prefix, const Schema *schema) {
        FIELD_FOREACH(field, schema) {
                _cleanup_free_ char *path = xasprintf("%s.%s", prefix, field->name);

                if (field->schema)
                        add_keywords(keywords, path, field->schema);
                for (int i = 0; field->names && i < (int) field->names->count; i++)
                        g_ptr_array_add(keywords, xasprintf("%s=%s", path, name_of(field->names, i)));
        }
}

GPtrArray *formats_keywords(void) {
        GPtrArray *keywords = g_ptr_array_new_with_free_func(free);
        DatabaseTable tables[STORE_TABLE_COUNT];
        const MessageKind *kind;

        store_list_tables(tables);
        for (int table = 0; table < STORE_TABLE_COUNT; table++)
                add_keywords(keywords, tables[table].name, tables[table].schema);
        for (size_t i = 0; (kind = message_kind_at(i)); i++)
                add_keywords(keywords, kind->name, kind->schema);
        return keywords;
}

static void write_keywords(void) {
        g_autoptr(GPtrArray) keywords = formats_keywords();
        g_autoptr(GString) lines = g_string_new(NULL);

        LIST_FOREACH(const char, keyword, keywords)
                g_string_append_printf(lines, "%s\n", keyword);
        save("keywords", lines->str);
}

/* --- The configuration, a VM's metadata and the spool --- */

static void write_configuration(void) {
        g_autoptr(GString) text = g_string_new(NULL);
        const char *last = NULL;
        const Key *key;

        for (size_t i = 0; (key = config_key(i)); last = key->section, i++) {
                if (!streq(key->section, last))
                        g_string_append_printf(text, "[%s]\n", key->section);
                g_string_append_printf(text, "%s=%s\n", key->name, key->default_value);
        }
        save("larsd.conf", text->str);
}

static void write_domain(void) {
        static const char *const pairs[][2] = { { "Group", "é & <db>" },
                                                { "Mechanisms", "live suspend" },
                                                { "KeepApart", "db" } };
        _cleanup_list_ GPtrArray *changes = NULL;

        for (size_t i = 0; i < ELEMENTSOF(pairs); i++) {
                Setting *setting = record_new(&setting_schema);

                *setting = (Setting){ NULL, xstrdup(pairs[i][0]), xstrdup(pairs[i][1]) };
                list_append(&changes, setting);
        }

        _cleanup_free_ char *settings = domain_xml_change_settings(NULL, changes);
        _cleanup_free_ char *state = domain_xml_state(true, FIXTURE_BORN_USEC, FIXTURE_MOVE_ID, false);
        _cleanup_free_ char *arrival = domain_xml_arrival(FIXTURE_MOVE_ID);
        _cleanup_free_ char *one = domain_xml_with_metadata(DOMAIN_XML, METADATA_SETTINGS, settings);
        _cleanup_free_ char *two = domain_xml_with_metadata(one, METADATA_STATE, state);
        _cleanup_free_ char *three = domain_xml_with_metadata(two, METADATA_ARRIVAL, arrival);
        save("domain.xml", three);
}

static void write_spool(void) {
        int fd = spool_create("spool");

        for (SpoolKind kind = SPOOL_ARRIVING; kind <= SPOOL_STOPPED; kind++) {
                SpoolEvent event = { kind,          FIXTURE_BORN_USEC + kind,
                                     MINUTES(5),    "boot",
                                     FIXTURE_VM_ID, "db",
                                     "migrated",    true,
                                     DOMAIN_XML };

                assert_int_equal(spool_write(fd, &event), 0);
        }
        (void) close(fd);
}

void formats_write(void) {
        write_database();
        write_messages();
        write_keywords();
        write_configuration();
        write_domain();
        write_spool();
}
