/* SPDX-License-Identifier: LGPL-2.1-or-later */

/* What a VM takes as it starts on a host, which of its two XML documents a refusal blames, and the command
 * that it gives. tests/lab/test-blockers.sh runs such commands. */

#include <netinet/in.h>
#include <unistd.h>

#include "agent/libvirt/domain-needs.h"
#include "agent/libvirt/virt.h"
#include "agent/preflight/finders.h"
#include "agent/preflight/hardware-facts.h"
#include "agent/tasks/deleted-media.h"
#include "tests/unit/samples.h"

#define UUID "5d0a8f1e-3c47-4e92-b6d1-7a20c9e4f381"
#define DEVICES(xml) "<devices>" xml "</devices>"
#define DRIVE(policy)                                                            \
        DEVICES("<disk type='file' device='cdrom'><source file='/a.iso' " policy \
                "/><target dev='sda'/></disk>")
#define VNC(attributes, address)                                                               \
        DEVICES("<graphics type='vnc' " attributes "><listen type='address' address='" address \
                "'/></graphics>")
#define USB(alias) "<hostdev type='usb'><source><vendor id='0x1'/></source>" alias "</hostdev>"

#define LIVE MECHANISM_LIVE
#define SUSPEND MECHANISM_SUSPEND
#define RESTART MECHANISM_RESTART

static GPtrArray *needs_in(const char *name, const char *id, const char *elements) {
        _cleanup_free_ char *xml = xasprintf(
                "<domain type='kvm' %s><name>%s</name><uuid>" UUID "</uuid>%s</domain>", id, name, elements);
        _cleanup_xml_ xmlDoc *document = xml_parse(xml);
        GPtrArray *needs = NULL;

        assert_non_null(document);
        domain_needs_add(&needs, xml_root(document));
        domain_needs_add_for_start(&needs, xml_root(document));
        return needs;
}

/* `defined` is NULL for a transient VM. */
static GPtrArray *needs_of(const char *name, const char *running, const char *defined) {
        GPtrArray *needs = needs_in(name, "id='1'", running);

        if (defined) {
                _cleanup_list_ GPtrArray *more = needs_in(name, "", defined);

                needs_add_defined(&needs, more);
        }
        return needs;
}

/* By a target that has nothing but a free name. Returns whether the VM may move. */
static bool passes(GPtrArray *needs, Mechanism mechanism, Error *why) {
        _cleanup_record_ Settings *settings = settings_new();
        _cleanup_record_ VmSettings *vm_settings = vm_settings_resolve(settings, "web", NULL, NULL);

        set_string(&((Need *) needs_find(needs, NEED_IDENTITY, NULL))->found, FOUND_FREE);
        why->message[0] = 0;
        return preflight_target(settings, vm_settings, needs, mechanism, true, why) == REFUSAL_NONE;
}

/* As "kind name|kind name", without the VM's identity. */
static void assert_needs(const char *elements, const char *expected) {
        _cleanup_list_ GPtrArray *needs = needs_of("web", elements, NULL);
        g_autoptr(GString) text = g_string_new(NULL);

        LIST_FOREACH(const Need, need, needs)
                if (need_kind(need) != NEED_IDENTITY)
                        g_string_append_printf(text,
                                               "%s%s %s",
                                               text->len > 0 ? "|" : "",
                                               name_of(&need_kind_names, need_kind(need)),
                                               need->name);
        assert_string_equal(text->str, expected);
}

TEST(what_the_target_chooses_or_any_host_has_is_no_need) {
        assert_needs(VNC("port='5900' autoport='yes' websocket='-1'", "0.0.0.0"), "");
        assert_needs(VNC("port='-1' autoport='yes'", "127.0.0.1"), "");
        assert_needs(DEVICES("<serial type='pty'/><channel type='unix'><source mode='bind'/></channel>"),
                     "");
        assert_needs(DEVICES("<serial type='unix'><source mode='connect' path='/s'><reconnect "
                             "enabled='yes'/></source></serial>"),
                     "");
        assert_needs(DEVICES("<serial type='tcp'><source mode='connect' host='log.example' "
                             "service='23'/></serial>"),
                     "");
        assert_needs("<seclabel type='static' model='dac'/><seclabel type='none' model='none'/>", "");
}

TEST(addresses_and_ports_are_needs) {
        assert_needs(VNC("port='5901' autoport='no' websocket='5701'", "192.0.2.1"),
                     "address 192.0.2.1|port 192.0.2.1:5901|port 192.0.2.1:5701");
        assert_needs(DEVICES("<graphics type='spice' port='-1' tlsPort='5902'/>"), "port :5902");
        assert_needs(DEVICES("<redirdev type='tcp'><source mode='connect' host='localhost' "
                             "service='4000'/></redirdev>"),
                     "local-server localhost:4000");
        assert_needs(DEVICES("<interface type='user'><portForward proto='tcp'><range start='2022' "
                             "to='22'/></portForward></interface>"),
                     "port :2022");
        assert_needs(DEVICES("<vsock><cid auto='no' address='7'/></vsock>"),
                     "file /dev/vhost-vsock|vsock 7");
        assert_needs(DEVICES("<vsock><cid auto='yes' address='7'/></vsock>"), "file /dev/vhost-vsock");
}

TEST(paths_and_features_of_the_host_are_needs) {
        assert_needs(DEVICES("<serial type='pty'><log file='/log/a'/></serial><audio type='file' "
                             "path='/wav/a'/>"),
                     "directory /log/a|directory /wav/a");
        assert_needs(
                DEVICES("<graphics type='egl-headless'><gl rendernode='/dev/dri/renderD129'/></graphics>"),
                "file /dev/dri/renderD129");
        assert_needs(DEVICES("<rng><backend model='egd' type='unix'><source mode='connect' "
                             "path='/egd'/></backend></rng>"),
                     "file /egd");
        assert_needs(DEVICES("<serial type='pipe'><source path='/p'/></serial><lease><target "
                             "path='/l'/></lease>"),
                     "file /p|file /l|file /p.in");
        assert_needs(DEVICES("<interface type='direct'><source dev='eno1'/><target dev='t0'/><mtu "
                             "size='9000'/></interface>"),
                     "interface eno1|tap t0|mtu 9000/eno1");
        assert_needs("<seclabel type='dynamic' "
                     "model='apparmor'/><cputune><cachetune><cache/></cachetune></cputune>"
                     "<clock><timer name='tsc' frequency='2000000000'/></clock>",
                     "security-driver apparmor|resource-control cache|tsc 2000000000");
        assert_needs(DEVICES("<sound model='usb'/><sound model='ich9'/>"), "unsavable a USB sound card");
}

TEST(a_refusal_names_the_xml_at_fault_and_ends_with_the_command) {
        static const struct {
                const char *running, *defined, *ending;
        } cases[] = {
                { DRIVE(""),
                  NULL,
                  "in the running VM. Eject it: virsh change-media web sda --eject --live" },
                { DRIVE(""),
                  "",
                  "in the running VM only. Eject it: virsh change-media web sda --eject --live" },
                { "",
                  DRIVE(""),
                  "in its definition only. Eject it: virsh change-media web sda --eject --config" },
                { DRIVE(""),
                  DRIVE(""),
                  "and in its definition. Eject it: virsh change-media web sda --eject --live --config" },
                /* The definition counts its devices by itself. */
                { DEVICES(USB("<alias name='hostdev0'/>")),
                  DEVICES("<hostdev type='mdev'/><disk/>" USB("")),
                  "Detach it: virt-xml web --remove-device --hostdev 2 && virsh detach-device-alias web "
                  "hostdev0 --live" },
                { "", VNC("", "192.0.2.1"), "Change it: virt-xml web --edit 1 --graphics listen=127.0.0.1" },
                { VNC("", "192.0.2.1"), "", "start it again: virsh shutdown web" },
                { VNC("", "192.0.2.1"),
                  NULL,
                  "in the running VM. It has no definition, so create it again without that." },
                { DEVICES("<interface type='ethernet'/>"),
                  "",
                  "instead: larsctl set web DrainFallback=save" },
        };

        for (size_t i = 0; i < ELEMENTSOF(cases); i++) {
                _cleanup_list_ GPtrArray *needs = needs_of("web", cases[i].running, cases[i].defined);
                Error why;

                if (passes(needs, LIVE, &why) || !g_str_has_suffix(why.message, cases[i].ending))
                        fail_msg("Row %zu gives: %s", i, why.message);
        }
}

TEST(a_command_names_the_vm_in_one_word_that_virsh_cannot_mistake) {
        static const char *const cases[][2] = {
                { "it's $(a) b;", "it's $(a) b;" },
                { "ARGUMENTS", "ARGUMENTS" },
                { "--all", UUID },
                { "12", UUID },
        };

        for (size_t i = 0; i < ELEMENTSOF(cases); i++) {
                _cleanup_list_ GPtrArray *needs = needs_of(cases[i][0], DRIVE(""), NULL);
                g_auto(GStrv) words = NULL;
                Error why;

                assert_false(passes(needs, LIVE, &why));
                assert_true(g_shell_parse_argv(strstr(why.message, "virsh "), NULL, &words, NULL));
                assert_string_equal(words[2], cases[i][1]);
                assert_string_equal(words[3], "sda");
        }
}

TEST(a_need_counts_only_for_the_mechanisms_that_it_would_fail) {
        static const struct {
                const char *running, *defined;
                bool passes[MECHANISM_COUNT];
        } cases[] = {
                { DRIVE(""), "", { false, false, true } },
                { DRIVE(""), NULL, { false, false, false } },
                { "", DRIVE("startupPolicy='optional'"), { true, true, true } },
                { "", DRIVE("startupPolicy='requisite'"), { false, false, false } },
                { DRIVE("startupPolicy='optional'"),
                  DRIVE("startupPolicy='optional'"),
                  { true, true, true } },
                { VNC("port='5901'", "0.0.0.0"), "", { false, false, true } },
                { "", VNC("port='5901'", "0.0.0.0"), { true, true, false } },
                { DEVICES("<sound model='usb'/>"), "", { false, false, true } },
                { "", DEVICES("<sound model='usb'/>"), { true, true, true } },
                { "", "<on_poweroff>restart</on_poweroff>", { true, true, true } },
                { "<on_poweroff>restart</on_poweroff>", "", { true, true, false } },
                { DEVICES(USB("")), "", { false, false, false } },
        };

        for (size_t i = 0; i < ELEMENTSOF(cases); i++)
                for (Mechanism mechanism = 0; mechanism < MECHANISM_COUNT; mechanism++) {
                        _cleanup_list_ GPtrArray *needs =
                                needs_of("web", cases[i].running, cases[i].defined);
                        Error why;

                        if (passes(needs, mechanism, &why) != cases[i].passes[mechanism])
                                fail_msg("Row %zu is wrong for %s. %s",
                                         i,
                                         name_of(&mechanism_names, (int) mechanism),
                                         why.message);
                }
}

static GPtrArray *with_deleted_medium(const char *defined) {
        GPtrArray *needs = needs_of("web", DRIVE(""), defined);
        Need *medium = needs_add(&needs, NEED_MEDIUM, "/a.iso", NULL);

        medium->value = xstrdup(VALUE_MISSING);
        deleted_media_note(medium);
        return needs;
}

TEST(a_deleted_medium_is_left_out_unless_the_vm_could_not_have_it_back) {
        _cleanup_list_ GPtrArray *seeded = with_deleted_medium(""), *broken = with_deleted_medium(DRIVE(""));
        _cleanup_free_ char *remark = preflight_remark(seeded, LIVE);
        _cleanup_free_ char *copy = deleted_media_eject(
                "<domain>" DRIVE("")
                        DEVICES("<disk device='cdrom'><source file='/b.iso'/></disk>") "</domain>",
                seeded);
        Error why;

        assert_true(passes(seeded, LIVE, &why) && passes(seeded, RESTART, &why));
        assert_false(passes(seeded, SUSPEND, &why));
        assert_false(passes(broken, LIVE, &why));
        assert_contains(why.message, "--eject --live --config");
        assert_contains(remark, "sda is empty");
        assert_null(strstr(copy, "/a.iso"));
        assert_contains(copy, "/b.iso");
}

TEST(a_later_kind_is_the_emulator_to_a_release_that_does_not_know_it) {
        for (NeedKind kind = NEED_FIRST_LATER_KIND; kind < NEED_KIND_COUNT; kind++) {
                _cleanup_list_ GPtrArray *needs = NULL;
                Need *need = needs_add(&needs, kind, "a", NULL);

                assert_string_equal(need->kind, "emulator");
                assert_int_equal(need_kind(need), kind);
                assert_null(needs_find(needs, NEED_EMULATOR, NULL));
                set_string(&need->later_kind, "enclave");
                assert_int_equal(need_kind(need), NEED_EMULATOR);
        }
}

static void assert_found(Hypervisor *hypervisor, NeedKind kind, const char *name, const char *expected) {
        _cleanup_list_ GPtrArray *needs = NULL;
        _cleanup_free_ char *found = probe_need(hypervisor, needs_add(&needs, kind, name, NULL));

        assert_string_equal(strempty(found), expected);
}

TEST(the_capabilities_show_security_drivers_and_the_tsc) {
        _cleanup_hypervisor_ Hypervisor host = {
                .capabilities = xml_parse("<capabilities><host><cpu><counter name='tsc' "
                                          "frequency='2000000000' scaling='no'/></cpu>"
                                          "<cache><bank><control/></bank></cache><secmodel><model>selinux</"
                                          "model></secmodel></host></capabilities>")
        };

        assert_found(&host, NEED_SECURITY_DRIVER, "selinux", FOUND_PRESENT);
        assert_found(&host, NEED_SECURITY_DRIVER, "apparmor", "");
        assert_found(&host, NEED_RESOURCE_CONTROL, "cache", FOUND_PRESENT);
        assert_found(&host, NEED_RESOURCE_CONTROL, "memory bandwidth", "");
        assert_found(&host, NEED_TSC, "2000500000", FOUND_PRESENT);
        assert_found(&host,
                     NEED_TSC,
                     "1999499999",
                     "!its own counter runs at 2000000000 Hz, and can't be scaled");
}

TEST(a_vsock_address_is_taken_while_its_vm_runs) {
        _cleanup_hypervisor_ Hypervisor host = { virConnectOpen("test:///default") };
        _cleanup_domain_ virDomainPtr other = virDomainCreateXML(
                host.connection,
                "<domain "
                "type='test'><name>other</name><memory>1024</memory><os><type>hvm</type></os>" DEVICES(
                        "<vsock model='virtio'><cid auto='no' address='7'/></vsock>") "</domain>",
                0);

        assert_found(&host, NEED_VSOCK, "7", FOUND_IN_USE);
        assert_found(&host, NEED_VSOCK, "8", FOUND_FREE);
        assert_int_equal(virDomainDestroy(other), 0);
        assert_found(&host, NEED_VSOCK, "7", FOUND_FREE);
        virConnectClose(host.connection);
}

TEST(a_port_is_taken_while_somebody_listens_on_it) {
        struct sockaddr_in address = { AF_INET, .sin_addr.s_addr = htonl(INADDR_LOOPBACK) };
        int fd = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);

        assert_true(fd >= 0);
        assert_int_equal(bind(fd, (struct sockaddr *) &address, sizeof address), 0);
        assert_int_equal(getsockname(fd, (struct sockaddr *) &address, &(socklen_t){ sizeof address }), 0);
        assert_int_equal(listen(fd, 1), 0);

        _cleanup_free_ char *name = xasprintf("127.0.0.1:%u", ntohs(address.sin_port));
        _cleanup_free_ char *neighbour = xasprintf("127.0.0.2:%u", ntohs(address.sin_port));
        assert_found(NULL, NEED_PORT, name, FOUND_IN_USE);
        assert_found(NULL, NEED_PORT, neighbour, FOUND_FREE);
        close(fd);
        assert_found(NULL, NEED_PORT, name, FOUND_FREE);
}

TEST(the_hardware_that_is_offered_has_no_password_and_nothing_of_a_host) {
        _cleanup_free_ char *xml = sample_with(
                "server.xml",
                "<devices>",
                "<devices><graphics type='spice' passwd='sesame'/><video><model type='qxl'/></video>");
        _cleanup_xml_ xmlDoc *document = xml_parse(xml);
        _cleanup_list_ GPtrArray *needs = NULL;

        hardware_add_need(&needs, xml_root(document), false);
        const Need *need = needs_find(needs, NEED_HARDWARE, NULL);
        assert_contains(need->value, "spice");
        assert_contains(need->value, "qxl");
        assert_null(strstr(need->value, "sesame"));
        assert_null(strstr(need->value, "/srv"));
        assert_null(strstr(need->value, "br0"));

        _cleanup_hypervisor_ Hypervisor small = {
                .domain_capabilities =
                        xml_parse("<domainCapabilities><vcpu max='1'/></domainCapabilities>")
        };
        _cleanup_free_ char *found = probe_need(&small, need);
        assert_string_equal(found, "it allows a VM at most 1 vCPU");
}

int main(void) {
        const struct CMUnitTest tests[] = {
                cmocka_unit_test(what_the_target_chooses_or_any_host_has_is_no_need),
                cmocka_unit_test(addresses_and_ports_are_needs),
                cmocka_unit_test(paths_and_features_of_the_host_are_needs),
                cmocka_unit_test(a_refusal_names_the_xml_at_fault_and_ends_with_the_command),
                cmocka_unit_test(a_command_names_the_vm_in_one_word_that_virsh_cannot_mistake),
                cmocka_unit_test(a_need_counts_only_for_the_mechanisms_that_it_would_fail),
                cmocka_unit_test(a_deleted_medium_is_left_out_unless_the_vm_could_not_have_it_back),
                cmocka_unit_test(a_later_kind_is_the_emulator_to_a_release_that_does_not_know_it),
                cmocka_unit_test(the_capabilities_show_security_drivers_and_the_tsc),
                cmocka_unit_test(a_vsock_address_is_taken_while_its_vm_runs),
                cmocka_unit_test(a_port_is_taken_while_somebody_listens_on_it),
                cmocka_unit_test(the_hardware_that_is_offered_has_no_password_and_nothing_of_a_host),
        };

        return cmocka_run_group_tests(tests, NULL, NULL);
}
