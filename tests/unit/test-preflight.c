/* SPDX-License-Identifier: LGPL-2.1-or-later */

/* The verdicts, on needs from real domain XML and on findings from real capabilities. tests/lab has the
 * cases that take a running libvirtd. */

#include "agent/libvirt/virt.h"
#include "agent/preflight/cpu-facts.h"
#include "agent/preflight/finders.h"
#include "policy/records/disk-copy.h"
#include "tests/unit/samples.h"

#define LOCAL_DISK FACT_LOCAL " is=kernel:a " FACT_BYTES "1000 " FACT_FORMAT "raw " FACT_DEVICE "vda"

typedef struct PreflightCase {
        NeedKind kind;
        const char *name, *value, *found;
        Mechanism mechanism;
        Refusal refusal;
        const char *cause;   /* a part of the sentence */
        const char *setting; /* "section key value" */
} PreflightCase;

static Refusal
judge(const GPtrArray *needs, Mechanism mechanism, const char *setting, bool consolidating, Error *why) {
        _cleanup_record_ Settings *settings = settings_new();
        g_auto(GStrv) words = g_strsplit(strempty(setting), " ", 3);

        if (setting)
                assert_int_equal(settings_set(settings, words[0], words[1], words[2], NULL), 0);

        _cleanup_record_ VmSettings *vm_settings = vm_settings_resolve(settings, "vm", NULL, NULL);
        why->message[0] = 0;
        return preflight_target(settings, vm_settings, needs, mechanism, consolidating, why);
}

static GPtrArray *one_need(NeedKind kind, const char *name, const char *value, const char *found) {
        GPtrArray *needs = NULL;

        needs_add(&needs, kind, name, value);
        ((Need *) needs->pdata[0])->found = xstrdup(found);
        return needs;
}

static void check(const PreflightCase *verdicts, size_t count) {
        for (const PreflightCase *v = verdicts; v < verdicts + count; v++) {
                _cleanup_list_ GPtrArray *needs = one_need(v->kind, v->name, v->value, v->found);
                Error why;
                Refusal refusal = judge(needs, v->mechanism, v->setting, true, &why);

                if (refusal != v->refusal || !strstr(why.message, strempty(v->cause)))
                        fail_msg("Row %td gives %s: %s",
                                 v - verdicts,
                                 name_of(&refusal_names, (int) refusal),
                                 why.message);
        }
}

#define CHECK(...) \
        check((const PreflightCase[]){ __VA_ARGS__ }, ELEMENTSOF(((const PreflightCase[]){ __VA_ARGS__ })))
#define LIVE MECHANISM_LIVE
#define SUSPEND MECHANISM_SUSPEND
#define RESTART MECHANISM_RESTART

/* The verdict on a VM's needs of one kind, by the host whose capabilities are the samples. */
static Refusal judge_on_sample_host(const VmInfo *info, NeedKind kind, Error *why) {
        _cleanup_free_ char *host = sample("capabilities.xml"), *domain = sample("domain-capabilities.xml");
        _cleanup_hypervisor_ Hypervisor hypervisor = {
                NULL, info->needs, xml_parse(host), xml_parse(domain)
        };
        _cleanup_list_ GPtrArray *needs = NULL;

        LIST_FOREACH(const Need, need, info->needs)
                if (need_kind(need) == (int) kind) {
                        Need *answer = record_copy(need);

                        answer->found = probe_need(&hypervisor, need);
                        list_append(&needs, answer);
                }
        assert_non_null(needs);
        return judge(needs, LIVE, NULL, true, why);
}

TEST(the_target_must_offer_the_machine) {
        static const struct {
                const char *sample, *old, *replacement;
                NeedKind kind;
                Refusal refusal;
                const char *cause;
        } cases[] = {
                { "server.xml", NULL, NULL, NEED_EMULATOR, REFUSAL_NONE },
                { "server.xml",
                  "type='qemu'",
                  "type='kvm'",
                  NEED_EMULATOR,
                  REFUSAL_MACHINE,
                  "of the type kvm" },
                { "server.xml", NULL, NULL, NEED_MACHINE, REFUSAL_NONE },
                { "server.xml", "q35-7.2", "q35-8.2", NEED_MACHINE, REFUSAL_MACHINE, "pc-q35-8.2" },
                { "server.xml", ">Nehalem<", ">SapphireRapids<", NEED_CPU, REFUSAL_CPU, "SapphireRapids" },
                { "server.xml", NULL, NULL, NEED_TPM, REFUSAL_NONE },
                { "server.xml", "version='2.0'", "version='3.0'", NEED_TPM, REFUSAL_STATE, "TPM 3.0" },
                { "tuned.xml", NULL, NULL, NEED_CPUS, REFUSAL_MEMORY, "no number 2" },
                { "tuned.xml", "2-3,5", "0-2,^2", NEED_CPUS, REFUSAL_NONE },
                { "tuned.xml",
                  NULL,
                  NULL,
                  NEED_NODES,
                  REFUSAL_MEMORY,
                  "NUMA nodes 0-1, and the target has no number 1" },
                { "tuned.xml", "nodeset='0-1'", "nodeset='0'", NEED_NODES, REFUSAL_NONE },
        };

        for (size_t i = 0; i < ELEMENTSOF(cases); i++) {
                _cleanup_record_ VmInfo *info =
                        sample_vm(cases[i].sample, cases[i].old, cases[i].replacement);
                Error why;

                assert_int_equal(judge_on_sample_host(info, cases[i].kind, &why), cases[i].refusal);
                assert_contains(why.message, strempty(cases[i].cause));
        }
}

TEST(a_passed_through_cpu_stands_for_the_hosts) {
        _cleanup_free_ char *xml =
                sample_with("domain-capabilities.xml",
                            "<vendor>AMD</vendor>",
                            "<vendor>AMD</vendor><feature policy='require' name='invtsc'/>");
        _cleanup_hypervisor_ Hypervisor hypervisor = { .domain_capabilities = xml_parse(xml) };
        _cleanup_list_ GPtrArray *needs =
                one_need(NEED_CPU, "host-passthrough", "<cpu mode='host-passthrough'/>", NULL);
        _cleanup_free_ char *cpu = describe_cpu(&hypervisor, needs->pdata[0]);

        assert_contains(cpu, ">EPYC</model>");
        assert_contains(cpu, "name=\"erms\"");
        assert_null(strstr(cpu, "invtsc"));
}

TEST(a_feature_that_the_vm_turns_off_is_not_asked_of_the_target) {
        _cleanup_free_ char *xml = sample("domain-capabilities.xml");
        _cleanup_hypervisor_ Hypervisor hypervisor = { .domain_capabilities = xml_parse(xml) };
        _cleanup_free_ char *cpu =
                describe_cpu(&hypervisor,
                             &(Need){ .value = (char *) "<cpu mode='host-passthrough'><feature "
                                                        "policy='disable' name='erms'/></cpu>" });

        assert_contains(cpu, "policy=\"disable\" name=\"erms\"");
        assert_null(strstr(cpu, "policy=\"require\" name=\"erms\""));
}

TEST(the_features_of_the_topology_are_not_asked_of_the_target) {
        _cleanup_free_ char *cpu =
                describe_cpu(NULL,
                             &(Need){ .value = (char *) "<cpu mode='custom' check='full'><model>EPYC</model>"
                                                        "<feature policy='require' name='topoext'/><feature "
                                                        "policy='require' name='ht'/>"
                                                        "<feature policy='require' name='cmp_legacy'/>"
                                                        "<feature policy='require' name='x2apic'/></cpu>" });
        _cleanup_xml_ xmlDoc *document = xml_parse(cpu);

        assert_int_equal(xml_number(xml_root(document), "count(feature[@policy='require'])"), 1);
        assert_true(xml_lists(xml_root(document), "feature[@policy='require']/@name", "x2apic"));
}

/* One thing that differs from the sample. */
typedef struct SampleEdit {
        const char *old, *replacement;
} SampleEdit;

/* An Arm host. `processor` is the inside of its capabilities' <cpu>. */
static Hypervisor arm_host(const VmInfo *info, const char *processor, SampleEdit change) {
        _cleanup_free_ char *domain =
                sample_with("arm-domain-capabilities.xml", change.old, change.replacement);
        _cleanup_free_ char *host =
                xasprintf("<capabilities><host><cpu>%s</cpu></host></capabilities>", processor);

        return (Hypervisor){ NULL, info->needs, xml_parse(host), xml_parse(domain) };
}

static Refusal judge_between(Hypervisor *source, Hypervisor *target, NeedKind kind, Error *why) {
        const Need *need = needs_find(source->needs, kind, NULL);
        _cleanup_free_ char *value = kind == NEED_CPU ? describe_cpu(source, need) : xstrdup(need->value);
        _cleanup_free_ char *found = probe_need(target, &(Need){ need->kind, need->name, value });
        _cleanup_list_ GPtrArray *needs = one_need(kind, need->name, value, found);

        return judge(needs, LIVE, NULL, true, why);
}

TEST(an_arm_guest_needs_its_model_and_its_interrupt_controller) {
        static const struct {
                NeedKind kind;
                SampleEdit target;
                Refusal refusal;
                const char *cause;
        } cases[] = {
                { NEED_CPU, { NULL }, REFUSAL_NONE },
                { NEED_CPU,
                  { ">cortex-a57<", ">cortex-a55<" },
                  REFUSAL_CPU,
                  "lacks the CPU model cortex-a57" },
                { NEED_MACHINE, { NULL }, REFUSAL_NONE },
                { NEED_MACHINE, { "<value>3</value>", "" }, REFUSAL_MACHINE, "GIC version 3" },
        };
        _cleanup_record_ VmInfo *info = sample_vm("arm.xml", NULL, NULL);

        for (size_t i = 0; i < ELEMENTSOF(cases); i++) {
                _cleanup_hypervisor_ Hypervisor source = arm_host(info, "", (SampleEdit){ NULL }),
                                                target = arm_host(info, "", cases[i].target);
                Error why;

                assert_int_equal(judge_between(&source, &target, cases[i].kind, &why), cases[i].refusal);
                assert_contains(why.message, strempty(cases[i].cause));
        }
}

#define N1 "<model>Neoverse-N1</model><vendor>ARM</vendor><feature name='fp'/>"

TEST(a_passed_through_arm_cpu_needs_the_same_processor) {
        static const SampleEdit kvm = { "'host-passthrough' supported='no'",
                                        "'host-passthrough' supported='yes'" };
        static const struct {
                const char *source, *target, *cause;
        } cases[] = {
                { N1, N1 },
                { N1, N1 "<feature name='ssbs'/>" },
                { N1 "<feature name='ssbs'/>", N1, "lacks the feature ssbs" },
                { N1, "<model>Kunpeng-920</model><vendor>HiSilicon</vendor>", "HiSilicon Kunpeng-920" },
                { "", "" },
                { "", N1, "can't name" },
        };
        _cleanup_record_ VmInfo *info = sample_vm("arm.xml", "<domain type='qemu'", "<domain type='kvm'");

        set_string(&((Need *) needs_find(info->needs, NEED_CPU, NULL))->value,
                   "<cpu mode='host-passthrough'/>");
        for (size_t i = 0; i < ELEMENTSOF(cases); i++) {
                _cleanup_hypervisor_ Hypervisor source = arm_host(info, cases[i].source, kvm),
                                                target = arm_host(info, cases[i].target, kvm);
                Error why;

                assert_int_equal(judge_between(&source, &target, NEED_CPU, &why),
                                 cases[i].cause ? REFUSAL_CPU : REFUSAL_NONE);
                assert_contains(why.message, strempty(cases[i].cause));
        }
}

TEST(a_passed_through_device_is_named_by_every_mechanism) {
        _cleanup_record_ VmInfo *info = sample_vm("tied.xml", NULL, NULL);
        _cleanup_record_ Settings *settings = settings_new();

        for (Mechanism mechanism = 0; mechanism < MECHANISM_COUNT; mechanism++) {
                Error why;

                assert_int_equal(preflight_source(settings, NULL, info->needs, mechanism, &why),
                                 REFUSAL_DEVICE);
                assert_contains(why.message, "the PCI device 0000:3b:02.1");
        }
}

TEST(what_blocks_qemus_migration_leaves_only_a_restart) {
        static const struct {
                const char *old, *replacement, *name;
        } cases[] = {
                { "name='qemu' type='qcow2'", "name='qemu' type='vmdk'", "a disk in the format vmdk" },
                { "<format type='qcow2'", "<format type='vpc'", "a disk in the format vpc" },
                { "<features>",
                  "<features><hyperv mode='passthrough'/>",
                  "Hyper-V features that are passed through" },
        };

        for (size_t i = 0; i < ELEMENTSOF(cases); i++) {
                _cleanup_record_ VmInfo *info = sample_vm("server.xml", cases[i].old, cases[i].replacement);

                assert_non_null(needs_find(info->needs, NEED_UNSAVABLE, cases[i].name));
        }

        _cleanup_record_ VmInfo *plain = sample_vm("server.xml", NULL, NULL);
        assert_null(needs_find(plain->needs, NEED_UNSAVABLE, NULL));
}

TEST(a_target_that_found_nothing_is_refused) {
        for (NeedKind kind = NEED_IDENTITY; kind < NEED_KIND_COUNT; kind++) {
                _cleanup_list_ GPtrArray *needs = one_need(kind, "1", "1", NULL);
                Mechanism mechanism = kind == NEED_NVRAM            ? RESTART
                                      : kind == NEED_SAVE_DIRECTORY ? SUSPEND
                                                                    : LIVE;
                Error why;

                /* A deleted medium asks nothing of the target. */
                if (kind != NEED_DELETED_MEDIUM && judge(needs, mechanism, NULL, true, &why) == REFUSAL_NONE)
                        fail_msg("A need of the kind %s passes unanswered.",
                                 name_of(&need_kind_names, (int) kind));
        }
}

TEST(a_need_from_a_newer_release_is_refused) {
        _cleanup_list_ GPtrArray *needs = one_need(NEED_FILTER, "a", NULL, FOUND_PRESENT);
        Error why;

        set_string(&((Need *) needs->pdata[0])->kind, "enclave");
        assert_int_equal(judge(needs, LIVE, NULL, true, &why), REFUSAL_OTHER);
        assert_contains(why.message, "enclave");
}

TEST(huge_pages_must_be_free) {
        CHECK({ NEED_HUGE_PAGES, "2048", "4194304", "4194304", LIVE, REFUSAL_NONE },
              { NEED_HUGE_PAGES, "2048", "4194304", "2097152", RESTART, REFUSAL_MEMORY, "has 2M free" },
              { NEED_CPUS, "0-99999", NULL, "0,1", LIVE, REFUSAL_MEMORY, "can't compare" });
}

TEST(an_older_qemu_is_not_used_to_consolidate) {
        _cleanup_list_ GPtrArray *needs = one_need(NEED_QEMU, NULL, "10.0.0", "9.2.4");
        Error why;

        assert_int_equal(judge(needs, LIVE, NULL, false, &why), REFUSAL_NONE);
        CHECK({ NEED_QEMU, NULL, "10.0.0", "9.2.4", LIVE, REFUSAL_OLDER, "9.2.4 is older than 10.0.0" },
              { NEED_QEMU, NULL, "7.2.0", "7.1.9", SUSPEND, REFUSAL_OLDER, "older" },
              { NEED_QEMU, NULL, "7.2.0", "7.1.9", RESTART, REFUSAL_NONE },
              { NEED_QEMU, NULL, "7.2.15", "7.2.0", LIVE, REFUSAL_NONE },
              { NEED_QEMU, NULL, "9.2.4", "10.0.0", LIVE, REFUSAL_NONE });
}

TEST(hosts_must_differ_and_firmware_must_not) {
        CHECK({ NEED_HOST, NULL, "a1", "a1", LIVE, REFUSAL_MACHINE, "host_uuid" },
              { NEED_HOST, NULL, "a1", "b2", LIVE, REFUSAL_NONE },
              { NEED_FIRMWARE, "/code.fd", "1966080", "3653632", LIVE, REFUSAL_MACHINE, "/code.fd" },
              { NEED_FIRMWARE, "/code.fd", "1966080", "3653632", RESTART, REFUSAL_NONE },
              { NEED_IDENTITY, "web", "uuid", "web-old", LIVE, REFUSAL_DUPLICATE, "web-old" });
}

TEST(a_network_must_reach_beyond_both_hosts_or_be_declared) {
        CHECK({ NEED_NETWORK,
                "default",
                "nat",
                "nat",
                LIVE,
                REFUSAL_NETWORK,
                "default reaches beyond the source (nat)" },
              { NEED_NETWORK,
                "default",
                "nat",
                "nat",
                LIVE,
                REFUSAL_NONE,
                NULL,
                "Migration SharedNetworks br0, def*" },
              { NEED_NETWORK,
                "VM Net",
                "nat",
                "nat",
                LIVE,
                REFUSAL_NONE,
                NULL,
                "Migration SharedNetworks br0 'VM Net'" },
              { NEED_NETWORK,
                "default",
                "nat",
                "nat",
                LIVE,
                REFUSAL_NETWORK,
                NULL,
                "Migration SharedNetworks def" },
              { NEED_NETWORK,
                "default",
                "nat",
                REACH_DOWN,
                LIVE,
                REFUSAL_NETWORK,
                "is down",
                "Migration SharedNetworks *" },
              { NEED_BRIDGE, "br0", REACH_UPLINK, "no uplink", LIVE, REFUSAL_NETWORK, "beyond the target" },
              { NEED_INTERFACE, "eno2", REACH_UPLINK, REACH_UPLINK, LIVE, REFUSAL_NONE });
}

TEST(storage_must_be_proved_the_same) {
        CHECK({ NEED_DISK, "/d", "is=a is=b", "is=c is=b", LIVE, REFUSAL_NONE },
              { NEED_DISK, "/d", "is=a", "is=ab", LIVE, REFUSAL_STORAGE, "nothing shows" },
              { NEED_DISK, "/d", FACT_LOCAL, FACT_LOCAL, SUSPEND, REFUSAL_STORAGE, "nothing shows" },
              { NEED_DISK, "/d", "is=a", "!no access is=a", LIVE, REFUSAL_STORAGE, "no access" },
              { NEED_DISK, "/d", "!no name", "!no name", LIVE, REFUSAL_STORAGE, "source can't vouch" });
}

#define UNKNOWN(proof) FACT_UNKNOWN_TYPE " " proof " " FACT_FILE_SYSTEM "fuse.ceph-fuse"
#define LUSTRE "is=a " FACT_FILE_SYSTEM "lustre " FACT_NOT_LIVE
#define COPY "VM CopyDisks yes"

TEST(a_file_system_of_an_unknown_type_is_unproven) {
        CHECK({ NEED_DISK,
                "/d",
                UNKNOWN("is=a"),
                UNKNOWN("is=b"),
                LIVE,
                REFUSAL_STORAGE,
                "fuse.ceph-fuse",
                COPY },
              { NEED_DISK,
                "/d",
                UNKNOWN("is=a"),
                UNKNOWN("is=b"),
                RESTART,
                REFUSAL_STORAGE,
                "On the source" },
              { NEED_DISK, "/d", "is=a", UNKNOWN("is=b"), LIVE, REFUSAL_STORAGE, "On the target" },
              { NEED_DISK, "/d", LUSTRE, LUSTRE, LIVE, REFUSAL_STORAGE, "another mechanism" },
              { NEED_DISK, "/d", LUSTRE, LUSTRE, SUSPEND, REFUSAL_NONE });
}

TEST(a_file_that_may_be_the_disk_itself_is_not_called_a_leftover) {
        CHECK({ NEED_DISK,
                "/d",
                LOCAL_DISK,
                UNKNOWN("is=b"),
                LIVE,
                REFUSAL_STORAGE,
                "leave it there",
                COPY },
              { NEED_DISK, "/d", LOCAL_DISK, "is=nfs", LIVE, REFUSAL_STORAGE, "leave it there", COPY },
              { NEED_DISK, "/d", LOCAL_DISK, LOCAL_DISK, LIVE, REFUSAL_STORAGE, "leave it there", COPY });
}

#define LOST "is=a " FACT_LOST_BY LOST_BY_DYNAMIC_OWNERSHIP

TEST(a_host_that_would_take_a_disk_from_the_running_vm_is_refused) {
        CHECK({ NEED_DISK, "/d", "is=a", LOST, LIVE, REFUSAL_STORAGE, "dynamic_ownership = 0" },
              { NEED_DISK, "/d", "is=a", LOST, SUSPEND, REFUSAL_STORAGE, "no_root_squash" },
              { NEED_DISK, "/d", "is=a", LOST " " FACT_MAY_SQUASH, RESTART, REFUSAL_STORAGE, "chmod o=" },
              { NEED_DISK, "/d", LOST, "is=a", LIVE, REFUSAL_STORAGE, "If the source" },
              { NEED_DISK, "/d", LOST, "is=a", RESTART, REFUSAL_NONE });
}

TEST(only_a_live_migration_that_may_copies_a_disk) {
        CHECK({ NEED_DISK, "/d", LOCAL_DISK, FACT_ROOM, LIVE, REFUSAL_STORAGE, "CopyDisks=yes" },
              { NEED_DISK, "/d", LOCAL_DISK, FACT_ROOM, LIVE, REFUSAL_NONE, NULL, "VM CopyDisks yes" },
              { NEED_DISK,
                "/d",
                LOCAL_DISK,
                FACT_LOCAL " is=kernel:b",
                LIVE,
                REFUSAL_STORAGE,
                "overwrite",
                "VM CopyDisks yes" },
              { NEED_DISK,
                "/d",
                LOCAL_DISK,
                NULL,
                SUSPEND,
                REFUSAL_STORAGE,
                "add live to Mechanisms=",
                "VM CopyDisks yes" });

        _cleanup_list_ GPtrArray *needs = one_need(NEED_DISK, "/d", LOCAL_DISK, FACT_ROOM);
        Error why;

        needs_add(&needs, NEED_DISK, "/e", LOCAL_DISK);
        needs_add(&needs, NEED_DISK, "/shared", "is=nfs");
        needs_add(&needs, NEED_TUNNEL, NULL, NULL);
        assert_int_equal(disk_copy_capacity(&(VmSettings){ .copy_disks = true }, needs), 2000);
        assert_int_equal(disk_copy_capacity(&(VmSettings){ 0 }, needs), 0);
        assert_int_equal(judge(needs, LIVE, "VM CopyDisks yes", true, &why), REFUSAL_STORAGE);
        assert_contains(why.message, "ssh");
}

TEST(a_mechanism_is_refused_if_it_would_lose_something) {
        static const struct {
                NeedKind kind;
                const char *value;
                bool passes[MECHANISM_COUNT];
        } cases[] = {
                { NEED_MANAGER },
                { NEED_JOB },
                { NEED_SNAPSHOT },
                { NEED_CHECKPOINT },
                { NEED_SHARED_TPM },
                { NEED_UNCHECKED },
                { NEED_UNSAVABLE, NULL, { [RESTART] = true } },
                { NEED_UNSTOPPABLE, NULL, { [LIVE] = true, [SUSPEND] = true } },
                { NEED_PAUSED, NULL, { [LIVE] = true, [SUSPEND] = true } },
                { NEED_INACTIVE_DISKS, NULL, { [RESTART] = true } },
                { NEED_TPM, NULL, { [LIVE] = true, [SUSPEND] = true } },
                { NEED_NVRAM, FACT_LOCAL, { [LIVE] = true, [SUSPEND] = true } },
                { NEED_PASSWORD, NULL, { [LIVE] = true, [SUSPEND] = true } },
                { NEED_PASSWORD, PASSWORD_DEFINED, { [LIVE] = true } },
        };

        for (size_t i = 0; i < ELEMENTSOF(cases); i++)
                for (Mechanism mechanism = 0; mechanism < MECHANISM_COUNT; mechanism++) {
                        _cleanup_list_ GPtrArray *needs =
                                one_need(cases[i].kind, "x", cases[i].value, FOUND_PRESENT);
                        Error why;

                        if ((judge(needs, mechanism, NULL, true, &why) == REFUSAL_NONE) !=
                            cases[i].passes[mechanism])
                                fail_msg("Row %zu is wrong for %s. %s",
                                         i,
                                         name_of(&mechanism_names, (int) mechanism),
                                         why.message);
                }
}

int main(void) {
        const struct CMUnitTest tests[] = {
                cmocka_unit_test(the_target_must_offer_the_machine),
                cmocka_unit_test(a_passed_through_cpu_stands_for_the_hosts),
                cmocka_unit_test(a_feature_that_the_vm_turns_off_is_not_asked_of_the_target),
                cmocka_unit_test(the_features_of_the_topology_are_not_asked_of_the_target),
                cmocka_unit_test(an_arm_guest_needs_its_model_and_its_interrupt_controller),
                cmocka_unit_test(a_passed_through_arm_cpu_needs_the_same_processor),
                cmocka_unit_test(a_passed_through_device_is_named_by_every_mechanism),
                cmocka_unit_test(what_blocks_qemus_migration_leaves_only_a_restart),
                cmocka_unit_test(a_target_that_found_nothing_is_refused),
                cmocka_unit_test(a_need_from_a_newer_release_is_refused),
                cmocka_unit_test(huge_pages_must_be_free),
                cmocka_unit_test(an_older_qemu_is_not_used_to_consolidate),
                cmocka_unit_test(hosts_must_differ_and_firmware_must_not),
                cmocka_unit_test(a_network_must_reach_beyond_both_hosts_or_be_declared),
                cmocka_unit_test(storage_must_be_proved_the_same),
                cmocka_unit_test(a_file_system_of_an_unknown_type_is_unproven),
                cmocka_unit_test(a_file_that_may_be_the_disk_itself_is_not_called_a_leftover),
                cmocka_unit_test(a_host_that_would_take_a_disk_from_the_running_vm_is_refused),
                cmocka_unit_test(only_a_live_migration_that_may_copies_a_disk),
                cmocka_unit_test(a_mechanism_is_refused_if_it_would_lose_something),
        };

        return cmocka_run_group_tests(tests, NULL, NULL);
}
