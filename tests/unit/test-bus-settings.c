/* SPDX-License-Identifier: LGPL-2.1-or-later */

/* ListVMSettings: which value is shown as in force, and from where the list can be asked for. */

#include "policy/settings/vm-setting-list.h"
#include "tests/unit/bus-chain.h"

static void add(GPtrArray **list, const char *pattern, const char *key, const char *value) {
        Setting *setting = record_new(&setting_schema);

        *setting = (Setting){ xstrdup(pattern), xstrdup(key), xstrdup(value) };
        list_append(list, setting);
}

static const ListedSetting *find(const GPtrArray *list, const char *key) {
        const Key *found = key_find(&vm_keys, VM_SECTION, key);

        assert_int_equal(list_length(list), vm_keys.count);
        return list->pdata[found - vm_keys.keys];
}

static void assert_listed(const GPtrArray *list, const char *key, const char *value, const char *own) {
        assert_string_equal(find(list, key)->key, key);
        assert_string_equal(strempty(find(list, key)->value), value);
        assert_string_equal(strempty(find(list, key)->own), own);
}

TEST(every_key_is_listed_with_its_default_and_a_sentence_of_help) {
        start_vm(&a, "web");
        assert_string_equal(call(client, "ListVMSettings", "s", "web"), "");

        _cleanup_list_ GPtrArray *list = records_of(&listed_setting_schema);
        KEY_FOREACH(key, &vm_keys) {
                assert_listed(list, key->name, key->default_value, "");
                assert_true(g_str_has_suffix(find(list, key->name)->help, "."));
        }
        assert_string_equal(find(list, "Pin")->choices, "no yes");
        assert_string_equal(find(list, "DrainFallback")->choices, "none save shutdown");
        assert_true(isempty(find(list, "Mechanisms")->choices));
        assert_string_equal(call(client, "ListVMSettings", "s", "db"), BUS_ERROR_NOT_FOUND);
}

TEST(a_peer_lists_the_settings_of_a_vm_that_is_shut_off) {
        _cleanup_record_ DormantVmList *vms = record_new(&dormant_list_schema);
        DormantVm *vm = record_new(&dormant_schema);

        *vm = (DormantVm){ g_uuid_string_random(), xstrdup("db"), { 1, GIB } };
        add(&vm->settings, NULL, "Priority", "3");
        list_append(&vms->vms, vm);
        step(&b, &(Event){ .kind = EVENT_DORMANT, .record = vms }, NULL);
        assert_string_equal(
                call(client, "AskHost", "ssa{sv}", "b", "ListVMSettings", 1, "Subject", "s", "db"), "");

        _cleanup_list_ GPtrArray *list = records_of(&listed_setting_schema);
        assert_listed(list, "Priority", "3", "3");
}

TEST(metadata_overrides_the_sections_that_match_and_later_sections_override_earlier_ones) {
        _cleanup_record_ Settings *settings = settings_new();
        _cleanup_list_ GPtrArray *own = NULL;

        add(&settings->vm_settings, "*", "MaxDowntime", "1s");
        add(&settings->vm_settings, "db-*", "MaxDowntime", "2s");
        add(&settings->vm_settings, "web-*", "MaxDowntime", "3s");
        add(&settings->vm_settings, "*", "Hosts", "ssd");
        add(&settings->vm_settings, "*", "Ends", "18:00");
        add(&own, NULL, "hosts", "kvm1 kvm2");
        add(&own, NULL, "Pin", "true");
        add(&own, NULL, "Lifetime", "2h");

        _cleanup_list_ GPtrArray *list = vm_settings_list(settings, "db-1", own);
        assert_listed(list, "MaxDowntime", "2s", "");
        assert_listed(list, "Hosts", "kvm1 kvm2", "kvm1 kvm2");
        assert_listed(list, "Pin", "yes", "true");
        assert_listed(list, "Lifetime", "2h", "2h");
        assert_listed(list, "Ends", "", "");
}

TEST(a_mistake_in_the_metadata_is_shown_but_not_in_force_and_leaves_no_mechanism) {
        _cleanup_record_ Settings *settings = settings_new();
        _cleanup_list_ GPtrArray *own = NULL;

        add(&own, NULL, "MaxDowntime", "soon");

        _cleanup_list_ GPtrArray *list = vm_settings_list(settings, "db-1", own);
        assert_listed(list, "MaxDowntime", "300ms", "soon");
        assert_listed(list, "Mechanisms", "none", "");
}

int main(void) {
        const struct CMUnitTest tests[] = {
                BUS_TEST(every_key_is_listed_with_its_default_and_a_sentence_of_help),
                BUS_TEST(a_peer_lists_the_settings_of_a_vm_that_is_shut_off),
                cmocka_unit_test(
                        metadata_overrides_the_sections_that_match_and_later_sections_override_earlier_ones),
                cmocka_unit_test(
                        a_mistake_in_the_metadata_is_shown_but_not_in_force_and_leaves_no_mechanism),
        };

        return cmocka_run_group_tests(tests, chain_group_setup, chain_group_teardown);
}
