/* SPDX-License-Identifier: LGPL-2.1-or-later */

/* Holds docs/bus.md and the polkit policy to the code: every method, signal and property is described with
 * its type and its polkit action, and nothing is described that isn't there. */

#include "base/alloc.h"
#include "dbus/operator/methods/table.h"
#include "dbus/operator/view/objects.h"
#include "dbus/records/attention.h"
#include "dbus/records/marshal.h"
#include "dbus/records/shown-dormant.h"
#include "dbus/records/shown-leftover.h"
#include "dbus/records/shown-report.h"
#include "policy/host/annotations.h"
#include "policy/host/duplicates.h"
#include "policy/move/message.h"
#include "policy/power/power.h"
#include "policy/records/absence.h"
#include "policy/records/decision.h"
#include "policy/records/presence.h"
#include "policy/records/ranked-host.h"
#include "policy/roll/facts.h"
#include "policy/settings/vm-setting-list.h"
#include "tests/unit/test.h"

static char *manual, *actions;

/* Appends the rows of the table under a heading. */
static void read_rows(const char *heading, GPtrArray *rows) {
        _cleanup_free_ char *marker = xasprintf("# %s\n", heading);
        const char *start = strstr(manual, marker);

        if (!start) {
                fail_msg("docs/bus.md has no heading \"%s\"", heading);
                return;
        }

        g_auto(GStrv) lines = g_strsplit(start + strlen(marker), "\n", -1);
        for (char **line = lines; *line && **line != '#'; line++)
                if (g_str_has_prefix(*line, "| `"))
                        g_ptr_array_add(rows, xstrdup(*line));
}

static char *cell(const char *text) {
        return isempty(text) ? xstrdup(" |") : xasprintf(" `%s` |", text);
}

/* Removes the row that starts with these cells, of which the last may be NULL, and returns the rest of it.
 */
static char *take_row(GPtrArray *rows, const char *name, const char *second, const char *third) {
        _cleanup_free_ char *a = cell(name), *b = cell(second), *c = third ? cell(third) : NULL;
        _cleanup_free_ char *prefix = xasprintf("|%s%s%s", a, b, strempty(c));

        LIST_FOREACH(char, row, rows)
                if (g_str_has_prefix(row, prefix)) {
                        char *rest = xstrdup(row + strlen(prefix));

                        g_ptr_array_remove(rows, row);
                        return rest;
                }
        fail_msg("docs/bus.md needs a row that starts %s", prefix);
        return xstrdup("");
}

static void assert_none_left(const GPtrArray *rows) {
        LIST_FOREACH(const char, row, rows)
                fail_msg("docs/bus.md describes what isn't there: %s", row);
}

static bool is_of_object(const Schema *schema) {
        const Schema *exported;
        const char *name;

        for (size_t i = 0; bus_objects_interface(i, &name, &exported); i++)
                if (exported == schema)
                        return true;
        return false;
}

TEST(every_key_of_every_record_is_described) {
        static const struct {
                const Schema *schema;
                const char *headings[3];
        } records[] = {
                { &shown_host_schema, { "Any host", "This host" } },
                { &shown_peer_schema, { "Any host", "Peer" } },
                { &shown_problem_schema, { "Lack" } },
                { &shown_attention_schema, { "Attention" } },
                { &duplicate_schema, { "Duplicate" } },
                { &shown_vm_schema, { "VM" } },
                { &shown_survival_point_schema, { "Survival point" } },
                { &shown_target_schema, { "Target" } },
                { &ranked_host_schema, { "Ranked host" } },
                { &decision_schema, { "Decision" } },
                { &choice_schema, { "Choice" } },
                { &shown_move_schema, { "Move" } },
                { &life_schema, { "Life" } },
                { &absence_schema, { "Absence" } },
                { &recovery_schema, { "Recovery" } },
                { &shown_report_schema, { "Report" } },
                { &shown_alternative_schema, { "Alternative" } },
                { &shown_timeline_part_schema, { "Timeline part" } },
                { &shown_host_history_schema, { "Host history" } },
                { &shown_period_schema, { "Period" } },
                { &sleep_period_schema, { "Nap" } },
                { &shown_holding_schema, { "Holding" } },
                { &shown_leftover_schema, { "Leftover" } },
                { &presence_schema, { "Presence" } },
                { &shown_dormant_vm_schema, { "Dormant VM" } },
                { &shown_vm_note_schema, { "Remark" } },
                { &cost_schema, { "Cost" } },
                { &shown_rule_schema, { "Rule" } },
                { &listed_setting_schema, { "Setting" } },
                { &shown_job_schema, { "Job" } },
                { &shown_step_schema, { "Step" } },
                { &roll_schema, { "Roll" } },
                { &roll_turn_schema, { "Turn" } },
                { &roll_status_schema, { "Roll status" } },
                { &roll_host_schema, { "Roll facts" } },
                { &roll_vm_schema, { "Roll VM" } },
        };

        for (size_t i = 0; i < ELEMENTSOF(records); i++) {
                _cleanup_list_ GPtrArray *rows = g_ptr_array_new_with_free_func(free);

                for (const char *const *heading = records[i].headings; *heading; heading++)
                        read_rows(*heading, rows);
                FIELD_FOREACH(field, records[i].schema) {
                        _cleanup_free_ char *rest =
                                take_row(rows, field->name, field_signature(field), NULL);
                        bool polled = is_of_object(records[i].schema) && !property_is_signalled(field);

                        if (polled != (strstr(rest, "*Polled.*") != NULL))
                                fail_msg("docs/bus.md is wrong on whether %s is polled", field->name);
                }
                assert_none_left(rows);
        }
}

TEST(every_interface_is_described) {
        const Schema *schema;
        const char *name;

        for (size_t i = 0; bus_objects_interface(i, &name, &schema); i++) {
                _cleanup_free_ char *part = cell(name);

                assert_contains(manual, part);
        }
}

static void check_method(GPtrArray *rows, const BusMethod *method) {
        _cleanup_free_ char *takes = bus_arguments_signature(method->arguments);
        _cleanup_free_ char *returns = bus_arguments_signature(method->results);
        _cleanup_free_ char *rest = take_row(rows, method->name, takes, returns);
        _cleanup_free_ char *action = cell(method->action ? method->action + strlen(BUS_NAME ".") : NULL);

        if (!g_str_has_prefix(rest, action))
                fail_msg("docs/bus.md gives %s another polkit action than its row does", method->name);
        if (method->action) {
                _cleanup_free_ char *declaration = xasprintf("<action id=\"%s\">", method->action);

                assert_contains(actions, declaration);
        }
}

TEST(every_method_and_signal_is_described_and_every_action_declared) {
        _cleanup_list_ GPtrArray *rows = g_ptr_array_new_with_free_func(free);

        read_rows("Methods", rows);
        read_rows("Signals", rows);
        for (const BusMethod *method = bus_methods; method->name; method++)
                if (method->scope != SCOPE_PEERS)
                        check_method(rows, method);
        for (const BusSignal *signal = bus_signals; signal->name; signal++) {
                _cleanup_free_ char *signature = bus_arguments_signature(signal->arguments);

                free(take_row(rows, signal->name, signature, NULL));
        }
        assert_none_left(rows);
}

TEST(peers_may_call_every_method_but_those_that_the_manual_names) {
        const char *start = strstr(manual, "It calls any method above except");

        assert_non_null(start);
        _cleanup_free_ char *exceptions = g_strndup(start, strcspn(start, "."));
        for (const BusMethod *method = bus_methods; method->name; method++) {
                _cleanup_free_ char *quoted = xasprintf("`%s`", method->name);
                bool excepted = strstr(exceptions, quoted) || g_str_has_prefix(method->arguments, "route:");

                if ((method->scope == SCOPE_LOCAL) != excepted)
                        fail_msg("docs/bus.md is wrong on whether peers may ask for %s", method->name);
        }
}

TEST(every_method_has_the_one_handler_that_fits_its_scope) {
        for (const BusMethod *method = bus_methods; method->name; method++) {
                assert_ptr_equal(bus_method_find(bus_methods, method->name), method);
                assert_int_equal(!!method->call + !!method->query + (method->history.page_max > 0), 1);
                assert_true(method->scope != (method->call ? SCOPE_PEERS : SCOPE_LOCAL));
        }
}

static bool load(const char *name, char **ret) {
        _cleanup_free_ char *path = g_build_filename(getenv("srcdir") ? getenv("srcdir") : ".", name, NULL);

        return g_file_get_contents(path, ret, NULL, NULL);
}

static int setup(_unused_ void **state) {
        return load("docs/bus.md", &manual) && load("dbus/" BUS_NAME ".policy", &actions) ? 0 : -1;
}

int main(void) {
        const struct CMUnitTest tests[] = {
                cmocka_unit_test(every_key_of_every_record_is_described),
                cmocka_unit_test(every_interface_is_described),
                cmocka_unit_test(every_method_and_signal_is_described_and_every_action_declared),
                cmocka_unit_test(peers_may_call_every_method_but_those_that_the_manual_names),
                cmocka_unit_test(every_method_has_the_one_handler_that_fits_its_scope),
        };

        return cmocka_run_group_tests(tests, setup, NULL);
}
