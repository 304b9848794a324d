/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* Has libvirt work out the command line of a QEMU with a VM's hardware, which checks each device against
 * what that QEMU has, and starts nothing. */

#include "agent/preflight/hardware-facts.h"

#include <inttypes.h>

#include "agent/libvirt/virt.h"
#include "agent/libvirt/xml.h"
#include "base/words.h"

#define NOT_ONE_OF(names) "[not(contains(' " names " ', concat(' ', name(), ' ')))]"

/* All else is a need of its own. For a disk, a network or a TPM, libvirt would look things up on the host.
 */
static const char *const left_out[] = {
        "*" NOT_ONE_OF(
                "name uuid maxMemory memory vcpu vcpus iothreads iothreadids os features cpu clock pm "
                "devices"),
        "vcpu/@cpuset | vcpu/@placement | os/@firmware",
        "os/*[not(self::type)]",
        "cpu/@* | cpu/*[not(self::topology or self::numa)] | cpu/numa/cell/@memAccess",
        "clock/@* | clock/timer/@frequency",
        "devices/*[not(@type='spicevmc' or @type='spiceport')]" NOT_ONE_OF(
                "emulator controller graphics video sound audio input watchdog memballoon panic iommu hub"),
        "devices/input[source] | devices/*/log",
        "devices/graphics/@*[name() != 'type'] | devices/graphics/*",
        "devices/video/driver[@name='vhostuser'] | devices/video/model/acceleration",
};

static char *hardware_of(xmlNode *domain) {
        _cleanup_free_ char *xml = xml_format(domain);
        _cleanup_xml_ xmlDoc *copy = xml_parse(xml);

        for (size_t i = 0; i < ELEMENTSOF(left_out); i++)
                xml_remove(xml_root(copy), left_out[i]);
        return xml_format(xml_root(copy));
}

void hardware_add_need(GPtrArray **needs, xmlNode *domain, bool defined) {
        _cleanup_free_ char *hardware = hardware_of(domain);
        Need *need = needs_add(needs, NEED_HARDWARE, defined ? "defined" : "running", hardware);

        need->origin = ORIGIN_RUNNING;
        need->remedy = REMEDY_EDIT;
}

void hardware_vouch(Hypervisor *hypervisor, Need *need) {
        _cleanup_free_ char *found = find_hardware(hypervisor, need);

        if (!streq(found, FOUND_PRESENT)) {
                need->optional = true;
                set_string(&need->value, VALUE_UNUSED);
        }
}

char *find_hardware(Hypervisor *hypervisor, const Need *need) {
        _cleanup_xml_ xmlDoc *given = xml_parse(need->value);
        /* Whatever a peer has sent, libvirt gets only hardware. */
        _cleanup_free_ char *hardware = hardware_of(xml_root(given));
        if (!hardware)
                return xstrdup("its XML can't be read");

        /* This is KVM's limit too, which the command line doesn't depend on. */
        uint64_t vcpus_max = xml_number(hypervisor_domain_capabilities(hypervisor), "vcpu/@max");
        if (vcpus_max > 0 && xml_number(xml_root(given), "vcpu") > vcpus_max)
                return xasprintf("it allows a VM at most %s", FORMAT_QUANTITY(vcpus_max, "vCPU"));

        _cleanup_free_ char *command_line =
                virConnectDomainXMLToNative(hypervisor->connection, "qemu-argv", hardware, 0);
        return xstrdup(command_line ? FOUND_PRESENT : virGetLastErrorMessage());
}
