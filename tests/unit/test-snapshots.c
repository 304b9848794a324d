/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* How snapshots and checkpoints are ordered, packed and kept free of secrets, and when they may travel. */

#include <errno.h>

#include "agent/libvirt/snapshot-xml.h"
#include "base/alloc.h"
#include "policy/rules/preflight-snapshots.h"
#include "policy/rules/preflight.h"
#include "tests/unit/test.h"

#define CONSOLE(attributes) "<devices><graphics type='vnc' " attributes "/></devices>"
#define DEFINITION(attributes) "<domain>" CONSOLE(attributes) "</domain>"
#define RUNNING(live, defined)                                                        \
        "<domainsnapshot><name>s</name>" DEFINITION(live) "<inactiveDomain>" CONSOLE( \
                defined) "</inactiveDomain></domainsnapshot>"

static Snapshot *add(GPtrArray *list,
                     const char *kind,
                     const char *name,
                     const char *parent,
                     unsigned time,
                     const char *text) {
        g_autofree char *xml =
                g_markup_printf_escaped("<domain%s><name>%s</name><description>%s</"
                                        "description><creationTime>%u</creationTime></domain%s>",
                                        kind,
                                        name,
                                        text,
                                        time,
                                        kind);
        _cleanup_free_ char *placed = snapshot_xml_with_parent(xml, parent);
        Snapshot *snapshot = snapshot_new(placed);

        assert_non_null(snapshot);
        g_ptr_array_add(list, snapshot);
        return snapshot;
}

static void assert_names(const GPtrArray *list, const char *expected) {
        g_autoptr(GString) names = g_string_new(NULL);

        LIST_FOREACH(const Snapshot, snapshot, list)
                g_string_append_printf(names, "%s%s", names->len > 0 ? " " : "", snapshot->name);
        assert_string_equal(names->str, expected);
}

TEST(parents_come_first_even_if_the_clock_was_set_back) {
        g_autoptr(GPtrArray) list = snapshots_new();

        add(list, "checkpoint", "root", "<&>", 1, "");
        add(list, "checkpoint", "<&>", NULL, 1, "");
        add(list, "snapshot", "sibling", "root", 40, "");
        add(list, "snapshot", "grandchild", "child", 10, "");
        add(list, "snapshot", "child", "root", 20, "");
        add(list, "snapshot", "root", NULL, 30, "");
        snapshots_sort(list);
        assert_names(list, "root child grandchild sibling <&> root");
}

TEST(a_cycle_or_a_missing_parent_loses_no_snapshot) {
        g_autoptr(GPtrArray) list = snapshots_new();

        add(list, "snapshot", "a", "b", 1, "");
        add(list, "snapshot", "b", "a", 2, "");
        add(list, "snapshot", "orphan", "gone", 3, "");
        snapshots_sort(list);
        assert_names(list, "b a orphan");
}

TEST(a_list_is_unpacked_as_it_was_packed) {
        g_autoptr(GPtrArray) list = snapshots_new(), copy = NULL;

        add(list, "snapshot", "größe", NULL, 1, "it's")->has_passwords = true;
        add(list, "snapshot", "second", "größe", 2, "")->current = true;
        add(list, "checkpoint", "second", NULL, 3, "");
        _cleanup_free_ char *packed = snapshots_pack(list);
        assert_int_equal(snapshots_unpack(packed, &copy, NULL), 0);
        assert_true(snapshots_equal(list, copy));
        assert_string_equal(snapshots_find(copy, false, "größe")->xml,
                            snapshots_find(list, false, "größe")->xml);

        snapshots_find(copy, false, "second")->current = false;
        assert_false(snapshots_equal(list, copy));
}

TEST(a_damaged_list_is_refused) {
        g_autoptr(GPtrArray) list = snapshots_new(), copy = NULL;

        Snapshot *snapshot = add(list, "snapshot", "only", NULL, 1, "");
        _cleanup_free_ char *packed = snapshots_pack(list);
        for (size_t length = strlen(packed) - 4; length > 0; length--) {
                packed[length] = 0;
                assert_int_equal(snapshots_unpack(packed, &copy, NULL), -EBADMSG);
        }

        set_string(&snapshot->xml, "<domain><name>only</name></domain>");
        _cleanup_free_ char *other = snapshots_pack(list);
        assert_int_equal(snapshots_unpack(other, &copy, NULL), -EBADMSG);
}

static bool fit(unsigned count, size_t bytes, bool alike) {
        g_autoptr(GPtrArray) list = snapshots_new();
        g_autoptr(GRand) random = g_rand_new_with_seed(1);
        _cleanup_free_ char *text = new0(char, bytes + 1);

        for (unsigned i = 0; i < count; i++) {
                _cleanup_free_ char *name = xasprintf("%u", i);

                for (size_t j = 0; j < bytes && (i == 0 || !alike); j++)
                        text[j] = (char) g_rand_int_range(random, 'a', 'z' + 1);
                add(list, "snapshot", name, NULL, i, text);
        }
        _cleanup_free_ char *packed = snapshots_pack(list);
        assert_true(strlen(strempty(packed)) <= SNAPSHOTS_PACKED_BYTES_MAX);
        return packed != NULL;
}

/* A random letter takes over half a byte, however it is compressed. */
TEST(a_thousand_similar_snapshots_fit_and_more_do_not) {
        assert_true(fit(1000, 15 * KIB, true));
        assert_false(fit(1100, 15 * KIB, true));
        assert_false(fit(64, 16 * KIB, false));
}

static void assert_secrets(const char *secure, const char *definition, bool passwords, bool secrets) {
        Snapshot *snapshot = snapshot_new(RUNNING("", ""));

        snapshot_classify_secrets(snapshot, secure, definition);
        assert_int_equal(snapshot->has_passwords, passwords);
        assert_int_equal(snapshot->has_secrets, secrets);
        snapshot_free(snapshot);
}

TEST(only_the_definitions_own_password_can_be_restored) {
        assert_secrets(RUNNING("", ""), DEFINITION("passwd='new'"), false, false);
        assert_secrets(
                RUNNING("passwd='a&amp;'", "passwd='a&amp;'"), DEFINITION("passwd='a&amp;'"), true, false);
        assert_secrets(RUNNING("passwd=''", "passwd=''"), DEFINITION("passwd=''"), true, false);
        assert_secrets(RUNNING("passwd=''", "passwd=''"), DEFINITION(""), false, true);
        assert_secrets(RUNNING("passwd='old'", "passwd='old'"), DEFINITION("passwd='new'"), false, true);
        assert_secrets(RUNNING("passwd='new'", ""), DEFINITION("passwd='new'"), false, true);
        assert_secrets(RUNNING("/><cookies><cookie/></cookies><x", ""), DEFINITION(""), false, true);
}

static Refusal judge(NeedKind kind, const char *value, const char *disk_facts, Error *why) {
        _cleanup_list_ GPtrArray *needs = NULL;

        needs_add(&needs, kind, "Bob's", value);
        needs_add(&needs, NEED_IDENTITY, "my vm", NULL);
        needs_add(&needs, NEED_DISK, "/disk", disk_facts);
        return preflight_source(
                &(Settings){ 0 }, &(VmSettings){ .copy_disks = true }, needs, MECHANISM_LIVE, why);
}

TEST(a_refusal_gives_the_command_that_mends_it) {
        Error why;

        assert_int_equal(judge(NEED_SNAPSHOT, SNAPSHOTS_EXTERNAL, FACT_FILE_SYSTEM "nfs", &why),
                         REFUSAL_NONE);
        assert_int_equal(judge(NEED_CHECKPOINT, SNAPSHOTS_INTERNAL, FACT_FILE_SYSTEM "nfs", &why),
                         REFUSAL_NONE);

        assert_int_equal(judge(NEED_SNAPSHOT, SNAPSHOTS_EXTERNAL, FACT_LOCAL, &why), REFUSAL_STATE);
        assert_contains(
                why.message,
                "virsh snapshot-delete --domain 'my vm' --snapshotname 'Bob'\\''s' --children --metadata");
        assert_int_equal(judge(NEED_CHECKPOINT, SNAPSHOTS_SECRET, "", &why), REFUSAL_STATE);
        assert_contains(why.message, "virsh checkpoint-edit --domain 'my vm' --checkpointname");
        assert_int_equal(judge(NEED_SNAPSHOT, SNAPSHOTS_TOO_MANY, "", &why), REFUSAL_STATE);
        assert_contains(why.message, "more snapshots and checkpoints than a move can carry");

        /* So an earlier release describes one. */
        assert_int_equal(judge(NEED_SNAPSHOT, NULL, "", &why), REFUSAL_STATE);
}

int main(void) {
        const struct CMUnitTest tests[] = {
                cmocka_unit_test(parents_come_first_even_if_the_clock_was_set_back),
                cmocka_unit_test(a_cycle_or_a_missing_parent_loses_no_snapshot),
                cmocka_unit_test(a_list_is_unpacked_as_it_was_packed),
                cmocka_unit_test(a_damaged_list_is_refused),
                cmocka_unit_test(a_thousand_similar_snapshots_fit_and_more_do_not),
                cmocka_unit_test(only_the_definitions_own_password_can_be_restored),
                cmocka_unit_test(a_refusal_gives_the_command_that_mends_it),
        };

        return cmocka_run_group_tests(tests, NULL, NULL);
}
