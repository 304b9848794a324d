/* SPDX-License-Identifier: LGPL-2.1-or-later */

/* The parts of larsd-proxy that need no host: ids, a VM's identity, a move's events, and where a volume
 * goes. */

#include <errno.h>
#include <libvirt/libvirt.h>

#include "base/alloc.h"
#include "policy/reasons/volume-placement.h"
#include "proxy/vms/cache.h"
#include "proxy/vms/identity.h"
#include "proxy/vms/lifecycle.h"
#include "tests/unit/test.h"

#define UUID "4625176b-faf3-4dd5-a6c6-41cc50c5684b"

/* Among so many, some hashes are the same. */
static void no_two_vms_share_an_id(_unused_ void **state) {
        g_autoptr(GHashTable) ids = g_hash_table_new(NULL, NULL);

        for (unsigned i = 0; i < 99000; i++) {
                _cleanup_free_ char *text = xasprintf("%032x", i);
                DomainHandle handle = { .id = 1 }, moved = { .id = 7 };
                UuidText found;

                assert_true(uuid_parse(text, &handle.uuid));
                moved.uuid = handle.uuid;
                vm_cache_set_id(&handle);
                vm_cache_set_id(&moved);
                assert_true(handle.id > 0 && handle.id == moved.id);
                assert_true(g_hash_table_add(ids, GINT_TO_POINTER(handle.id)));
                assert_true(vm_cache_find_id(handle.id, &found));
                assert_string_equal(found.text, handle.uuid.text);
        }

        DomainHandle shut_off = { .uuid = { UUID }, .id = -1 };
        vm_cache_set_id(&shut_off);
        assert_int_equal(shut_off.id, -1);
}

static void any_spelling_gives_the_same_identity(_unused_ void **state) {
        static const char *const spellings[] = {
                "<domain><name>a&amp;b</name><uuid>" UUID "</uuid></domain>",
                "\xef\xbb\xbf<?xml version='1.0'?>\r\n<!-- <name>no</name> -->\r\n<domain>\r\n<uuid>\r\n "
                "4625176BFAF34DD5A6C641CC50C5684B </uuid><name><![CDATA[a&b]]></name></domain>\r\n",
                "<domain><metadata><name>no</name></metadata><name>a&#38;b</name><sysinfo><system>"
                "<entry name='uuid'>" UUID "</entry></system></sysinfo></domain>",
        };

        for (size_t i = 0; i < ELEMENTSOF(spellings); i++) {
                _cleanup_identity_ VmIdentity identity = { 0 };

                assert_int_equal(vm_identity_read(spellings[i], &identity, NULL), 0);
                assert_string_equal(identity.name, "a&b");
                assert_string_equal(identity.uuid, UUID);
        }
}

static void bad_xml_is_explained(_unused_ void **state) {
        static const char *const cases[][2] = {
                { "<domain>\n<name>a</domain>", "line 2" },
                { "", "empty" },
                { "<network><name>a</name></network>", "no <domain>" },
                { "<domain><name>a</name><uuid>12</uuid></domain>", "\"12\" is not a UUID" },
        };

        for (size_t i = 0; i < ELEMENTSOF(cases); i++) {
                VmIdentity identity;
                Error error;

                assert_int_equal(vm_identity_read(cases[i][0], &identity, &error), -EBADMSG);
                assert_non_null(strstr(error.message, cases[i][1]));
        }
}

/* Events are written as a host's letter and a word, such as "a:stopped b:started". */
static void assert_told(const char *held, const DirectoryVm *vm, bool final, const char *expected) {
        static const char *const types[] = { "defined",   "undefined", "started",
                                             "suspended", "resumed",   "stopped" };
        g_auto(GStrv) words = g_strsplit(held, " ", -1);
        g_autoptr(GPtrArray) events = g_ptr_array_new_with_free_func(free);
        g_autoptr(GString) told = g_string_new(NULL);

        for (char **word = words; *word; word++) {
                LifecycleEvent *event = new0(LifecycleEvent, 1);

                (*word)[1] = '\0';
                *event =
                        (LifecycleEvent){ *word, value_of(&(Names){ types, ELEMENTSOF(types) }, *word + 2) };
                assert_true(event->type >= 0);
                g_ptr_array_add(events, event);
        }

        g_autoptr(GPtrArray) summary = lifecycle_summarise(events, vm, final);
        LIST_FOREACH(const LifecycleEvent, event, summary)
                g_string_append_printf(told, "%s:%s ", event->host, types[event->type]);
        assert_string_equal(summary ? g_strchomp(told->str) : "not yet", expected);
}

static void a_move_hides_only_what_it_has_undone(_unused_ void **state) {
        const DirectoryVm runs_on_a = { .host = (char *) "a", .active = true, .persistent = true };
        const DirectoryVm runs_on_b = { .host = (char *) "b", .active = true, .persistent = true };
        const DirectoryVm off_on_b = { .host = (char *) "b", .persistent = true };
        const char *saved = "a:suspended a:stopped b:started b:suspended a:undefined b:defined b:resumed";

        assert_told(saved, &runs_on_b, false, "b:resumed");
        /* The move fails, and the target's copy is destroyed. */
        assert_told("b:defined b:stopped b:undefined", &runs_on_a, false, "");
        assert_told("a:stopped", &runs_on_a, false, "not yet");
        assert_told("a:stopped", &runs_on_a, true, "");
        /* A start that ends on another host. */
        assert_told("a:started a:suspended b:defined b:resumed", &runs_on_b, false, "a:started b:resumed");
        /* The VM really ends. */
        assert_told("a:stopped b:started b:resumed b:stopped", &off_on_b, false, "b:stopped");
        assert_told("a:stopped a:undefined", NULL, false, "a:stopped a:undefined");
}

#define CHOOSE(...) \
        volume_choose_site((VolumeSite[]){ __VA_ARGS__ }, ELEMENTSOF(((VolumeSite[]){ __VA_ARGS__ })), 100)

static void a_volume_goes_where_its_vm_can_follow(_unused_ void **state) {
        const VolumeSite best = { true, .available_bytes = 100 },
                         second = { true, .rank = 1, .available_bytes = 100 };
        const VolumeSite full = { true }, unusable = { .available_bytes = 100 };
        const VolumeSite closed = { true, .closed = true, .available_bytes = 100 };

        assert_int_equal(CHOOSE(second, best), 1);
        assert_int_equal(CHOOSE(unusable, second), 1);
        assert_int_equal(CHOOSE(full, second), 1);
        assert_int_equal(CHOOSE(closed, full), 1);
        assert_int_equal(CHOOSE(unusable, unusable), 0);
        assert_int_equal(CHOOSE(best, { true, .has_earlier = true, .closed = true }), 1);
        assert_int_equal(CHOOSE(closed, { true, .closed = true, .local = true, .rank = 1 }), 1);
        assert_int_equal(CHOOSE(best, { .has_name = true }), 1);
}

static bool has_rival(VolumeTies ties, NamesakeKind kind, bool with_vm) {
        return volume_find_rival(ties, &(Namesake){ "other", kind, with_vm }, 1) != NULL;
}

static void a_volume_is_changed_only_if_no_namesake_can_be_meant(_unused_ void **state) {
        const VolumeTies none = { 0 }, with_vm = { .with_vm = true };

        assert_false(has_rival(none, NAMESAKE_UNKNOWN, false));
        assert_false(has_rival(none, NAMESAKE_NONE, true));
        assert_true(has_rival(none, NAMESAKE_UNKNOWN, true));
        assert_true(has_rival(none, NAMESAKE_DIFFERENT, false));
        assert_false(has_rival(with_vm, NAMESAKE_DIFFERENT, false));
        assert_true(has_rival(with_vm, NAMESAKE_DIFFERENT, true));
        assert_true(has_rival((VolumeTies){ .rebound = true, .with_vm = true }, NAMESAKE_DIFFERENT, false));
        assert_false(has_rival((VolumeTies){ .created = true }, NAMESAKE_DIFFERENT, true));
        assert_null(volume_find_rival(
                none, (Namesake[]){ { "b", NAMESAKE_DIFFERENT }, { "c", NAMESAKE_SAME, true } }, 2));
}

int main(void) {
        const struct CMUnitTest tests[] = {
                cmocka_unit_test(no_two_vms_share_an_id),
                cmocka_unit_test(any_spelling_gives_the_same_identity),
                cmocka_unit_test(bad_xml_is_explained),
                cmocka_unit_test(a_move_hides_only_what_it_has_undone),
                cmocka_unit_test(a_volume_goes_where_its_vm_can_follow),
                cmocka_unit_test(a_volume_is_changed_only_if_no_namesake_can_be_meant),
        };

        return cmocka_run_group_tests(tests, NULL, NULL);
}
