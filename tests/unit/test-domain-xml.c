/* SPDX-License-Identifier: LGPL-2.1-or-later */

/* What is read from a domain's XML, and what is written there. */

#include <errno.h>

#include "agent/libvirt/domain-needs.h"
#include "policy/records/disk-copy.h"
#include "tests/unit/caps.h"
#include "tests/unit/samples.h"

#define UUID "5d0a8f1e-3c47-4e92-b6d1-7a20c9e4f381"
#define HEAD "<domain><name>a</name><uuid>" UUID "</uuid>"

/* All of one kind, in order and separated by "|". */
static void assert_names(const VmInfo *info, NeedKind kind, const char *expected) {
        g_autoptr(GString) names = g_string_new(NULL);

        LIST_FOREACH(const Need, need, info->needs)
                if (need_kind(need) == (int) kind)
                        g_string_append_printf(names, "%s%s", names->len > 0 ? "|" : "", need->name);
        assert_string_equal(names->str, expected);
}

static VmInfo *parsed(const char *xml) {
        VmInfo *info = NULL;

        assert_int_equal(domain_xml_parse(xml, &info, NULL), 0);
        return info;
}

static char *
repeated(const char *head, const char *opening, const char *closing, size_t count, const char *tail) {
        g_autoptr(GString) xml = g_string_new(head);

        for (size_t i = 0; i < count; i++)
                g_string_append(xml, opening);
        for (size_t i = 0; i < count; i++)
                g_string_append(xml, closing);
        return xasprintf("%s%s", xml->str, tail);
}

TEST(a_vm_counts_with_its_present_vcpus_and_all_the_memory_it_may_take) {
        _cleanup_record_ VmInfo *info = sample_vm("server.xml", NULL, NULL);

        assert_string_equal(info->name, "server");
        assert_string_equal(info->id, UUID);
        assert_int_equal(info->size.vcpus, 2);
        assert_int_equal(info->size.memory_bytes, 8 * GIB);
        assert_null(info->manager);
        assert_false(info->age_known);
}

TEST(every_unit_of_memory_is_read) {
        static const struct {
                const char *element;
                uint64_t bytes;
        } cases[] = {
                { "<memory>3</memory>", 3072 },
                { "<memory unit='bytes'>3</memory>", 3 },
                { "<memory unit='KB'>3</memory>", 3000 },
                { "<memory unit='M'> 3 </memory>", 3145728 },
                { "<memory unit='gb'>3</memory>", 3000000000 },
                { "<memory unit='EiB'>17</memory>", UINT64_MAX },
                { "<cpu><numa><cell memory='1' unit='MiB'/><cell memory='3'/></numa></cpu>", 1051648 },
        };

        for (size_t i = 0; i < ELEMENTSOF(cases); i++) {
                _cleanup_free_ char *xml = xasprintf(HEAD "%s</domain>", cases[i].element);
                _cleanup_record_ VmInfo *info = parsed(xml);

                assert_int_equal(info->size.memory_bytes, cases[i].bytes);
        }
}

TEST(every_disk_and_medium_is_a_need) {
        _cleanup_record_ VmInfo *info = sample_vm("server.xml", NULL, NULL);

        assert_names(info, NEED_DISK, "/srv/vms/server.qcow2|/dev/mapper/data|fast/logs.raw");
        assert_names(info, NEED_MEDIUM, "/srv/vms/base.qcow2|/srv/iso/setup.iso");
        assert_names(info, NEED_DISK_SERVER, "san.example:3260|mon1.example:|mon2.example:");
        assert_names(info, NEED_SECRET, "ceph:client.libvirt|6dd3e4a5-1d76-44ce-961f-f119f5aad935");
        assert_names(info, NEED_DEVICE, "");
}

TEST(the_machine_its_firmware_and_its_networks_are_needs) {
        _cleanup_record_ VmInfo *info = sample_vm("server.xml", NULL, NULL);

        assert_names(info, NEED_MACHINE, "pc-q35-7.2");
        assert_names(info, NEED_CPU, "Nehalem");
        assert_contains(needs_find(info->needs, NEED_CPU, NULL)->value, "name=\"aes\"");
        assert_names(info, NEED_FIRMWARE, "/usr/share/OVMF/OVMF_CODE_4M.fd|/usr/share/OVMF/OVMF_VARS_4M.fd");
        assert_names(info, NEED_NVRAM, "/var/lib/libvirt/qemu/nvram/server_VARS.fd");
        assert_names(info, NEED_TPM, "2.0");
        assert_names(info, NEED_BRIDGE, "br0");
        assert_names(info, NEED_NETWORK, "backend");
        assert_names(info, NEED_INTERFACE, "eno2");
        assert_names(info, NEED_FILTER, "clean-traffic");
}

TEST(the_bridge_that_a_network_chose_is_no_need) {
        _cleanup_record_ VmInfo *info =
                sample_vm("server.xml", "<source bridge='br0'/>", "<source network='lan' bridge='br0'/>");

        assert_names(info, NEED_BRIDGE, "");
        assert_names(info, NEED_NETWORK, "lan|backend");
}

TEST(all_that_cannot_move_is_named) {
        _cleanup_record_ VmInfo *info = sample_vm("tied.xml", NULL, NULL);

        assert_names(
                info,
                NEED_DEVICE,
                "the PCI device 0000:3b:02.1|the PCI device 0000:65:00.0|the USB device 0x0529 0x0001|"
                "the mdev device c2177883-f1bb-47f0-914d-32a22e3a8804|the vDPA device /dev/vhost-vdpa-0|"
                "the shared memory ring|the shared directory /srv/share|the transient disk vda|"
                "the passthrough TPM|the port /dev/ttyS1");
        assert_names(info, NEED_UNSAVABLE, "invtsc without a TSC frequency");
        assert_names(info, NEED_UNCHECKED, "the QEMU argument -drive");
        assert_names(info, NEED_PRIVATE_LINK, "vhostuser");
}

TEST(invtsc_with_a_frequency_can_move) {
        _cleanup_record_ VmInfo *info =
                sample_vm("tied.xml",
                          "<clock offset='utc'/>",
                          "<clock><timer name='tsc' frequency='2100000000'/></clock>");

        assert_names(info, NEED_UNSAVABLE, "");
}

TEST(huge_pages_of_one_size_add_up_over_the_cells) {
        _cleanup_record_ VmInfo *info = sample_vm("tuned.xml", NULL, NULL);
        _cleanup_record_ VmInfo *loose = sample_vm("tuned.xml", " nodeset='2'", "");

        assert_string_equal(needs_find(info->needs, NEED_HUGE_PAGES, "1048576")->value, "6442450944");
        assert_string_equal(needs_find(info->needs, NEED_HUGE_PAGES, "2048")->value, "1073741824");
        assert_string_equal(needs_find(loose->needs, NEED_HUGE_PAGES, "1048576")->value, "7516192768");
        assert_names(info, NEED_CPUS, "0-1|0|2-3,5");
        assert_names(info, NEED_NODES, "0-1");
}

TEST(settings_may_be_attributes_or_elements) {
        _cleanup_record_ VmInfo *attributes = sample_vm("server.xml", NULL, NULL);
        _cleanup_record_ VmInfo *elements = parsed(
                HEAD "<metadata><settings xmlns='" METADATA_SETTINGS "'>\r\n<Group> db </Group><!-- -->"
                     "<Mechanisms>live\r\n\tsuspend</Mechanisms></settings></metadata></domain>");
        const Setting *second = attributes->settings->pdata[1];

        assert_string_equal(second->key, "Mechanisms");
        assert_string_equal(second->value, "live suspend");
        assert_true(list_equal(attributes->settings, elements->settings));
}

TEST(settings_of_a_newer_format_keep_the_vm) {
        _cleanup_record_ VmInfo *info =
                sample_vm("server.xml", "urn:larsd:settings:1", "urn:larsd:settings:2");
        _cleanup_record_ Settings *settings = settings_new();
        Error error;
        _cleanup_record_ VmSettings *resolved =
                vm_settings_resolve(settings, "server", info->settings, &error);

        assert_int_equal(resolved->mechanisms, 0);
        assert_contains(error.message, "urn:larsd:settings:2, which this larsd doesn't read. Upgrade");
}

TEST(a_manager_and_its_owner_are_recognised) {
        _cleanup_record_ VmInfo *info = parsed(
                HEAD "<metadata><n:instance xmlns:n='http://openstack.org/xmlns/libvirt/nova/1.1'><n:owner>"
                     "<n:project uuid='41c0'>shop</n:project></n:owner></n:instance></metadata></domain>");

        assert_string_equal(info->owner, "41c0");
        assert_names(info, NEED_MANAGER, "OpenStack Nova");
}

TEST(writing_the_state_leaves_all_else_alone) {
        _cleanup_free_ char *xml = sample_with("server.xml", ">server<", ">l&apos;été &amp; &lt;co&gt;<");
        _cleanup_free_ char *first = domain_xml_state(true, 5, 7, false),
                            *second = domain_xml_state(true, 9, UINT64_MAX, true);
        _cleanup_free_ char *once = domain_xml_with_metadata(xml, METADATA_STATE, first);
        _cleanup_free_ char *twice = domain_xml_with_metadata(once, METADATA_STATE, second);
        _cleanup_free_ char *removed = domain_xml_with_metadata(twice, METADATA_STATE, NULL);
        _cleanup_record_ VmInfo *before = parsed(xml), *stamped = parsed(twice), *after = parsed(removed);

        assert_string_equal(stamped->name, "l'été & <co>");
        assert_true(stamped->age_known);
        assert_int_equal(stamped->born_usec, 9);
        assert_int_equal(stamped->move_id, UINT64_MAX);
        assert_true(stamped->leaving);
        assert_true(record_equal(before, after));
}

TEST(a_password_goes_to_the_same_kind_of_console) {
        _cleanup_free_ char *xml = domain_xml_with_passwords(
                "<domain><devices><graphics type='spice'/><graphics type='vnc'/></devices></domain>",
                "<domain><devices><graphics type='vnc' port='5900' "
                "passwd='a&amp;&quot;b'/></devices></domain>");

        assert_string_equal(xml,
                            "<domain><devices><graphics type=\"spice\"/>"
                            "<graphics type=\"vnc\" passwd=\"a&amp;&quot;b\"/></devices></domain>");
}

TEST(what_is_no_domain_is_an_error) {
        static const char *const texts[] = {
                NULL,
                "",
                HEAD,
                "<network><name>a</name><uuid>" UUID "</uuid></network>",
                "<domain><name>a</name><uuid>../../etc</uuid></domain>",
                "<domain><uuid>" UUID "</uuid></domain>",
                "<domain><name>\xff</name><uuid>" UUID "</uuid></domain>",
                "<!DOCTYPE domain [<!ENTITY e 'x'>]>" HEAD "&e;</domain>",
        };

        for (size_t i = 0; i < ELEMENTSOF(texts); i++) {
                VmInfo *info = NULL;

                assert_int_equal(domain_xml_parse(texts[i], &info, NULL), -EBADMSG);
                assert_null(info);
        }
}

TEST(size_and_depth_are_bounded) {
        size_t room = XML_BYTES_MAX - strlen("<a></a>");
        _cleanup_free_ char *longest = repeated("<a>", "x", "", room, "</a>");
        _cleanup_free_ char *too_long = repeated("<a>", "x", "", room + 1, "</a>");
        _cleanup_free_ char *deep = repeated("", "<a>", "</a>", 250, "");
        _cleanup_free_ char *too_deep = repeated("", "<a>", "</a>", 260, "");
        _cleanup_xml_ xmlDoc *long_document = xml_parse(longest), *deep_document = xml_parse(deep);

        assert_non_null(long_document);
        assert_null(xml_parse(too_long));
        assert_non_null(deep_document);
        assert_null(xml_parse(too_deep));
}

TEST(a_vm_with_too_many_devices_counts_but_stays) {
        _cleanup_free_ char *devices =
                repeated(HEAD "<vcpu>4</vcpu><devices>", "<shmem/>", "", 100000, "</devices></domain>");
        _cleanup_free_ char *notes =
                repeated(HEAD "<metadata>", "<note/>", "", 100000, "</metadata></domain>");
        _cleanup_record_ VmInfo *crowded = parsed(devices), *annotated = parsed(notes);

        assert_int_equal(crowded->size.vcpus, 4);
        assert_names(crowded, NEED_UNCHECKED, "more than 8192 elements");
        assert_names(annotated, NEED_UNCHECKED, "");
}

TEST(a_vm_too_large_for_an_offer_counts_but_stays) {
        _cleanup_free_ char *xml =
                repeated(HEAD "<description>", "x", "", 2 * MIB, "</description></domain>");
        _cleanup_record_ VmInfo *info = parsed(xml);

        assert_names(info, NEED_UNCHECKED, "more than 2 MiB");
}

static void assert_new_vm(const char *xml, const char *name, uint64_t vcpus, uint64_t memory_bytes) {
        _cleanup_record_ VmInfo *info = NULL;
        Error error;

        if (domain_xml_parse_new(xml, &info, &error) < 0)
                fail_msg("%s: %s", xml, error.message);
        assert_string_equal(info->name, name);
        assert_int_equal(info->size.vcpus, vcpus);
        assert_int_equal(info->size.memory_bytes, memory_bytes);
}

static void assert_new_vm_refused(const char *xml, const char *words) {
        _cleanup_record_ VmInfo *info = NULL;
        Error error;

        assert_int_equal(domain_xml_parse_new(xml, &info, &error), -EBADMSG);
        assert_contains(error.message, words);
}

#define NEW_VM(name, inside) "<domain type='kvm'><name>" name "</name>" inside "</domain>"
#define WEB NEW_VM("w\u00e9b", "<vcpu>2</vcpu><memory unit='GiB'>1</memory>")
#define DECLARATION "<?xml version='1.0' encoding='UTF-8'?>"
#define BOM "\ufeff"

TEST(the_stages_that_virt_install_prints_are_one_vm) {
        _cleanup_free_ char *xml = sample("virt-install.xml");
        _cleanup_free_ char *larger_installer =
                sample_with("virt-install.xml", "<memory>524288", "<memory>2097152");
        _cleanup_record_ VmInfo *info = NULL;

        assert_new_vm(larger_installer, "web", 2, 2 * GIB);
        assert_new_vm(xml, "web", 2, 512 * MIB);
        assert_int_equal(domain_xml_parse_new(xml, &info, NULL), 0);
        assert_string_equal(info->id, "65678c15-8742-4151-bc42-ade2a3fc492c");
        assert_names(info, NEED_MEDIUM, "/srv/iso/setup.iso"); /* though only the first stage has it */
}

TEST(a_new_vm_needs_nothing_that_libvirt_chooses_for_it) {
        static const char xml[] =
                "<domain type='kvm'><name>a</name><cpu mode='host-model'/><devices>"
                "<interface type='bridge'><source bridge='br0'/><target dev='vnet7'/></interface>"
                "<interface type='bridge'><source bridge='br0'/><target dev='web0'/></interface>"
                "<channel type='unix'><source mode='bind' "
                "path='/run/libvirt/qemu/channel/3-a/agent'/></channel>"
                "<serial type='file'><source path='/srv/logs/a'/></serial>"
                "<disk type='file'><source file='/top'/><backingStore><source "
                "file='/base'/></backingStore></disk>"
                "<tpm><backend type='emulator'/></tpm></devices></domain>";
        _cleanup_record_ VmInfo *info = NULL;

        assert_int_equal(domain_xml_parse_new(xml, &info, NULL), 0);
        assert_names(info, NEED_CPU, "");
        assert_names(info, NEED_TAP, "web0");
        assert_names(info, NEED_DIRECTORY, "/srv/logs/a");
        assert_names(info, NEED_TPM, "2.0");
        assert_string_equal(needs_find(info->needs, NEED_EMULATOR, NULL)->value, "kvm");
        assert_true(facts_have(needs_find(info->needs, NEED_MEDIUM, "/base")->value, FACT_IS_BASE));
}

TEST(a_new_vm_is_read_however_its_file_is_spelled) {
        static const char *const spellings[] = {
                WEB,
                BOM WEB,
                BOM DECLARATION "\r\n" WEB "\r\n",
                "\n\n  " DECLARATION "\n" WEB,
                DECLARATION "\n" WEB "\n" DECLARATION "\n" WEB "\n\n",
                BOM DECLARATION WEB BOM DECLARATION WEB,
                "WARNING  Memory < 2048 MiB & no --osinfo <NAME>.\n\nStarting install...\n" WEB "\nDone.\n",
                "<!-- Made from " NEW_VM("template", "") " -->\n" WEB "<!-- end -->",
        };

        for (size_t i = 0; i < ELEMENTSOF(spellings); i++)
                assert_new_vm(spellings[i], "w\u00e9b", 2, GIB);
}

TEST(two_different_new_vms_are_refused_by_name) {
        assert_new_vm_refused(NEW_VM("web", "") NEW_VM("db", ""), "two different VMs, \"web\" and \"db\"");
        assert_new_vm_refused(NEW_VM("a", "<uuid>1</uuid>") NEW_VM("a", "") NEW_VM("a", "<uuid>2</uuid>"),
                              "two different VMs, \"1\" and \"2\"");
}

TEST(a_new_vm_must_be_whole_and_alone) {
        static const char *const others[] = {
                "",
                "Starting install...",
                "<!-- nothing -->",
                WEB "<domain><name>",
                WEB "<volume/>",
                "<domainsnapshot>" WEB "</domainsnapshot>",
                "<!DOCTYPE domain [<!ENTITY a 'b'>]>" WEB,
        };
        _cleanup_free_ char *many = repeated("", WEB, "", 20000, "");

        for (size_t i = 0; i < ELEMENTSOF(others); i++)
                assert_new_vm_refused(others[i], "not the XML of a domain");
        assert_new_vm_refused(many, "more than 8 domains");
}

int main(void) {
        const struct CMUnitTest tests[] = {
                cmocka_unit_test(a_vm_counts_with_its_present_vcpus_and_all_the_memory_it_may_take),
                cmocka_unit_test(every_unit_of_memory_is_read),
                cmocka_unit_test(every_disk_and_medium_is_a_need),
                cmocka_unit_test(the_machine_its_firmware_and_its_networks_are_needs),
                cmocka_unit_test(the_bridge_that_a_network_chose_is_no_need),
                cmocka_unit_test(all_that_cannot_move_is_named),
                cmocka_unit_test(invtsc_with_a_frequency_can_move),
                cmocka_unit_test(huge_pages_of_one_size_add_up_over_the_cells),
                cmocka_unit_test(settings_may_be_attributes_or_elements),
                cmocka_unit_test(settings_of_a_newer_format_keep_the_vm),
                cmocka_unit_test(a_manager_and_its_owner_are_recognised),
                cmocka_unit_test(writing_the_state_leaves_all_else_alone),
                cmocka_unit_test(a_password_goes_to_the_same_kind_of_console),
                cmocka_unit_test(what_is_no_domain_is_an_error),
                cmocka_unit_test(size_and_depth_are_bounded),
                cmocka_unit_test(a_vm_with_too_many_devices_counts_but_stays),
                cmocka_unit_test(a_vm_too_large_for_an_offer_counts_but_stays),
                cmocka_unit_test(the_stages_that_virt_install_prints_are_one_vm),
                cmocka_unit_test(a_new_vm_needs_nothing_that_libvirt_chooses_for_it),
                cmocka_unit_test(a_new_vm_is_read_however_its_file_is_spelled),
                cmocka_unit_test(two_different_new_vms_are_refused_by_name),
                cmocka_unit_test(a_new_vm_must_be_whole_and_alone),
        };

        return cmocka_run_group_tests(tests, NULL, NULL);
}
