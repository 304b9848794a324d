/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* Looks up emulators, machine types, memory, files and the like for the pre-flight, mostly in libvirt's
 * capabilities. */

#include "agent/preflight/host-facts.h"

#include <inttypes.h>

#include "agent/libvirt/virt.h"
#include "agent/preflight/storage-facts.h"
#include "agent/storage/host-file.h"
#include "base/alloc.h"

/* How far the kernel lets a guest's TSC frequency be from a host's that it can't scale. */
#define TSC_TOLERANCE_PPM 250

void guest_platform_done(GuestPlatform *platform) {
        g_strfreev(platform->words);
}

GuestPlatform guest_platform_of(const Hypervisor *hypervisor) {
        const Need *emulator = needs_find(hypervisor->needs, NEED_EMULATOR, NULL);
        const Need *machine = needs_find(hypervisor->needs, NEED_MACHINE, NULL);
        char **words = g_strsplit(emulator ? strempty(emulator->value) : "", " ", 2);

        return (GuestPlatform){ emulator ? emulator->name : NULL,
                                machine ? machine->name : NULL,
                                words,
                                words[0],
                                words[0] ? words[1] : NULL };
}

void hypervisor_done(Hypervisor *hypervisor) {
        xmlFreeDocp(&hypervisor->capabilities);
        xmlFreeDocp(&hypervisor->domain_capabilities);
}

xmlNode *hypervisor_capabilities(Hypervisor *hypervisor) {
        if (!hypervisor->capabilities) {
                _cleanup_free_ char *xml = virConnectGetCapabilities(hypervisor->connection);

                hypervisor->capabilities = xml_parse(xml);
        }
        return xml_root(hypervisor->capabilities);
}

xmlNode *hypervisor_domain_capabilities(Hypervisor *hypervisor) {
        if (!hypervisor->domain_capabilities) {
                _cleanup_(guest_platform_done) GuestPlatform platform = guest_platform_of(hypervisor);
                _cleanup_free_ char *xml = virConnectGetDomainCapabilities(hypervisor->connection,
                                                                           platform.emulator,
                                                                           platform.arch,
                                                                           platform.machine,
                                                                           platform.type,
                                                                           0);

                hypervisor->domain_capabilities = xml_parse(xml);
        }
        return xml_root(hypervisor->domain_capabilities);
}

static char *present_if(bool present) {
        return present ? xstrdup(FOUND_PRESENT) : NULL;
}

char *find_host_uuid(Hypervisor *hypervisor, _unused_ const Need *need) {
        xmlNode *root = hypervisor_capabilities(hypervisor);

        return root ? xml_string(root, "host/uuid") : facts_from_libvirt();
}

/* The capabilities list only the default emulator of each architecture. */
static xmlNode *listed_arch(Hypervisor *hypervisor, const GuestPlatform *platform) {
        g_autoptr(GPtrArray) arches = xml_select(hypervisor_capabilities(hypervisor), "guest/arch");

        LIST_FOREACH(xmlNode, arch, arches)
                if (xml_lists(arch, "@name", platform->arch) &&
                    xml_lists(arch, ".//emulator", platform->emulator))
                        return arch;
        return NULL;
}

char *find_emulator(Hypervisor *hypervisor, _unused_ const Need *need) {
        _cleanup_(guest_platform_done) GuestPlatform platform = guest_platform_of(hypervisor);
        xmlNode *arch = listed_arch(hypervisor, &platform);

        if (!arch)
                return hypervisor_domain_capabilities(hypervisor) ? present_if(true) : facts_from_libvirt();
        if (!xml_lists(arch, "domain/@type", platform.type))
                return xasprintf("!it can't run domains of the type %s there", strempty(platform.type));
        return present_if(true);
}

char *find_machine(Hypervisor *hypervisor, const Need *need) {
        _cleanup_(guest_platform_done) GuestPlatform platform = guest_platform_of(hypervisor);
        xmlNode *arch = listed_arch(hypervisor, &platform);

        if (arch ? !xml_lists(arch, ".//machine", need->name) : !hypervisor_domain_capabilities(hypervisor))
                return NULL;

        /* With KVM, an Arm host offers only the versions that its own interrupt controller has. */
        if (!isempty(need->value) && !xml_lists(hypervisor_domain_capabilities(hypervisor),
                                                "features/gic/enum[@name='version']/value",
                                                need->value))
                return xasprintf("!it has no interrupt controller of the VM's kind, GIC version %s",
                                 need->value);
        return present_if(true);
}

char *find_qemu_version(Hypervisor *hypervisor, _unused_ const Need *need) {
        unsigned long version;

        if (virConnectGetVersion(hypervisor->connection, &version) < 0)
                return facts_from_libvirt();
        return xasprintf("%lu.%lu.%lu", version / 1000000, version / 1000 % 1000, version % 1000);
}

char *find_firmware(Hypervisor *hypervisor, const Need *need) {
        _cleanup_host_file_ HostFile file = { 0 };
        Error error;

        int r = host_file_open(&file, hypervisor->connection, need->name, &error);
        if (r < 0)
                return r == -ENOENT ? NULL : facts_from_error(&error);
        return xasprintf("%" PRIu64, file.bytes);
}

/* libvirt lists the versions since 8.6. */
char *find_tpm(Hypervisor *hypervisor, const Need *need) {
        xmlNode *tpm = xml_first(hypervisor_domain_capabilities(hypervisor), "devices/tpm");

        return present_if(xml_lists(tpm, "enum[@name='backendModel']/value", "emulator") &&
                          (!xml_first(tpm, "enum[@name='backendVersion']") ||
                           xml_lists(tpm, "enum[@name='backendVersion']/value", need->name)));
}

static unsigned default_huge_page_kib(void) {
        static const char key[] = "Hugepagesize:";
        g_autofree char *meminfo = NULL;
        const char *line =
                g_file_get_contents("/proc/meminfo", &meminfo, NULL, NULL) ? strstr(meminfo, key) : NULL;

        return line ? (unsigned) g_ascii_strtoull(line + strlen(key), NULL, 10) : 0;
}

char *find_huge_pages(Hypervisor *hypervisor, const Need *need) {
        g_autoptr(GPtrArray) cells =
                xml_select(hypervisor_capabilities(hypervisor), "host/topology/cells/cell");
        unsigned size_kib = streq(need->name, "default")
                                    ? default_huge_page_kib()
                                    : (unsigned) g_ascii_strtoull(strempty(need->name), NULL, 10);
        uint64_t bytes = 0;

        LIST_FOREACH(xmlNode, cell, cells) {
                unsigned long long count;

                if (virNodeGetFreePages(hypervisor->connection,
                                        1,
                                        &size_kib,
                                        (int) xml_number(cell, "@id"),
                                        1,
                                        &count,
                                        0) == 1)
                        bytes += count * size_kib * KIB;
        }
        return xasprintf("%" PRIu64, bytes);
}

static char *list_ids(Hypervisor *hypervisor, const char *path) {
        g_autoptr(GPtrArray) nodes = xml_select(hypervisor_capabilities(hypervisor), path);
        g_autoptr(GString) ids = g_string_new(NULL);

        LIST_FOREACH(xmlNode, node, nodes)
                g_string_append_printf(ids, "%s%" PRIu64, ids->len > 0 ? "," : "", xml_number(node, "@id"));
        return xstrdup(ids->str);
}

char *find_nodes(Hypervisor *hypervisor, _unused_ const Need *need) {
        return list_ids(hypervisor, "host/topology/cells/cell");
}

/* A CPU that is offline is listed without its place. */
char *find_cpus(Hypervisor *hypervisor, _unused_ const Need *need) {
        return list_ids(hypervisor, "host/topology/cells/cell/cpus/cpu[@core_id]");
}

char *find_security_driver(Hypervisor *hypervisor, const Need *need) {
        return present_if(xml_lists(hypervisor_capabilities(hypervisor), "host/secmodel/model", need->name));
}

char *find_resource_control(Hypervisor *hypervisor, const Need *need) {
        return present_if(xml_first(hypervisor_capabilities(hypervisor),
                                    streq(need->name, "cache") ? "host/cache/bank/control"
                                                               : "host/memory_bandwidth/node/control"));
}

/* A host that doesn't show its counter leaves the question to QEMU. */
char *find_tsc(Hypervisor *hypervisor, const Need *need) {
        uint64_t own_hz = xml_number(hypervisor_capabilities(hypervisor),
                                     "host/cpu/counter[@name='tsc'][@scaling='no']/@frequency");
        uint64_t hz = g_ascii_strtoull(strempty(need->name), NULL, 10);

        if (own_hz == 0 || MAX(hz, own_hz) - MIN(hz, own_hz) <= own_hz / 1000000 * TSC_TOLERANCE_PPM)
                return present_if(true);
        return xasprintf("!its own counter runs at %" PRIu64 " Hz, and can't be scaled", own_hz);
}

/* What root can't open, such as a socket, is there all the same. */
static char *find_path(Hypervisor *hypervisor, const char *path) {
        _cleanup_host_file_ HostFile file = { 0 };
        Error error;

        int r = host_file_open(&file, hypervisor->connection, path, &error);
        if (r < 0 && r != -EACCES && r != -ENOENT)
                return facts_from_error(&error);
        return present_if(r != -ENOENT);
}

char *find_file(Hypervisor *hypervisor, const Need *need) {
        return find_path(hypervisor, strempty(need->name));
}

/* QEMU's working directory is the root. */
char *find_directory(Hypervisor *hypervisor, const Need *need) {
        g_autofree char *path = g_canonicalize_filename(strempty(need->name), "/");
        g_autofree char *directory = g_path_get_dirname(path);

        return find_path(hypervisor, directory);
}

static bool has_cid(virDomainPtr domain, const char *cid) {
        _cleanup_free_ char *xml = virDomainGetXMLDesc(domain, 0);
        _cleanup_xml_ xmlDoc *document = xml_parse(xml);

        return xml_lists(xml_root(document), "devices/vsock/cid/@address", cid);
}

char *find_vsock(Hypervisor *hypervisor, const Need *need) {
        _cleanup_free_ virDomainPtr *domains = NULL;
        bool taken = false;

        int count =
                virConnectListAllDomains(hypervisor->connection, &domains, VIR_CONNECT_LIST_DOMAINS_ACTIVE);
        if (count < 0)
                return facts_from_libvirt();
        for (int i = 0; i < count; i++) {
                taken = taken || has_cid(domains[i], need->name);
                virDomainFree(domains[i]);
        }
        return xstrdup(taken ? FOUND_IN_USE : FOUND_FREE);
}
