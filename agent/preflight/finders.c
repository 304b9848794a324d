/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* Looks up each thing that a VM needs on this host. One table gives the function for each kind of need. */

#include "agent/preflight/finders.h"

#include "agent/libvirt/virt.h"
#include "agent/preflight/cpu-facts.h"
#include "agent/preflight/hardware-facts.h"
#include "agent/preflight/network-facts.h"
#include "agent/preflight/ownership-facts.h"
#include "agent/preflight/storage-facts.h"

DEFINE_CLEANUP(virNWFilterPtr, virNWFilterFree)
DEFINE_CLEANUP(virSecretPtr, virSecretFree)

/* For a lookup that has just returned `object`. */
static char *looked_up(const void *object, int code_if_missing) {
        if (object)
                return xstrdup(FOUND_PRESENT);
        return virGetLastErrorCode() == code_if_missing ? NULL : facts_from_libvirt();
}

static char *find_identity(Hypervisor *hypervisor, const Need *need) {
        _cleanup_domain_ virDomainPtr domain =
                virDomainLookupByUUIDString(hypervisor->connection, strempty(need->value));

        if (!domain && virGetLastErrorCode() == VIR_ERR_NO_DOMAIN)
                domain = virDomainLookupByName(hypervisor->connection, strempty(need->name));
        if (domain)
                return xstrdup(virDomainGetName(domain));
        return virGetLastErrorCode() == VIR_ERR_NO_DOMAIN ? xstrdup(FOUND_FREE) : NULL;
}

static char *find_filter(Hypervisor *hypervisor, const Need *need) {
        _cleanup_(virNWFilterFreep) virNWFilterPtr filter =
                virNWFilterLookupByName(hypervisor->connection, strempty(need->name));

        return looked_up(filter, VIR_ERR_NO_NWFILTER);
}

/* By its UUID, or by "type:usage". Its value is never read. */
static char *find_secret(Hypervisor *hypervisor, const Need *need) {
        const char *name = strempty(need->name), *colon = strchr(name, ':');
        int type = g_str_has_prefix(name, "ceph:")    ? VIR_SECRET_USAGE_TYPE_CEPH
                   : g_str_has_prefix(name, "iscsi:") ? VIR_SECRET_USAGE_TYPE_ISCSI
                                                      : VIR_SECRET_USAGE_TYPE_VOLUME;
        _cleanup_(virSecretFreep) virSecretPtr secret =
                colon ? virSecretLookupByUsage(hypervisor->connection, type, colon + 1)
                      : virSecretLookupByUUIDString(hypervisor->connection, name);

        return looked_up(secret, VIR_ERR_NO_SECRET);
}

static char *find_bridge(_unused_ Hypervisor *hypervisor, const Need *need) {
        return bridge_reach(need->name);
}

static char *find_interface(_unused_ Hypervisor *hypervisor, const Need *need) {
        return interface_reach(need->name);
}

static char *find_network(Hypervisor *hypervisor, const Need *need) {
        return network_reach(hypervisor->connection, need->name);
}

static char *find_console_network(Hypervisor *hypervisor, const Need *need) {
        return network_with_address(hypervisor->connection, need->name);
}

static char *find_port_group(Hypervisor *hypervisor, const Need *need) {
        return network_port_group(hypervisor->connection, need->name);
}

static char *find_mtu(Hypervisor *hypervisor, const Need *need) {
        return link_with_mtu(hypervisor->connection, need->name);
}

static char *find_address(_unused_ Hypervisor *hypervisor, const Need *need) {
        return own_address(need->name);
}

static char *find_port(_unused_ Hypervisor *hypervisor, const Need *need) {
        return port_use(need->name);
}

static char *find_tap(_unused_ Hypervisor *hypervisor, const Need *need) {
        return tap_use(need->name);
}

static char *find_storage(Hypervisor *hypervisor, const Need *need) {
        return storage_facts(hypervisor->connection, need->name);
}

/* A VM that can't be read counts as one whose disks libvirt relabels. */
static bool running_vm_relabels(const Hypervisor *hypervisor, const char *disk) {
        const Need *identity = needs_find(hypervisor->needs, NEED_IDENTITY, NULL);
        _cleanup_domain_ virDomainPtr domain =
                identity ? virDomainLookupByUUIDString(hypervisor->connection, strempty(identity->value))
                         : NULL;
        _cleanup_free_ char *xml = domain ? virDomainGetXMLDesc(domain, 0) : NULL;
        _cleanup_xml_ xmlDoc *live = xml_parse(xml);

        return !live || domain_relabels_disk(xml_root(live), disk);
}

/* On the source, the need has no value yet. */
static char *find_disk(Hypervisor *hypervisor, const Need *need) {
        return disk_facts(hypervisor,
                          need->name,
                          need->value ? !facts_have(need->value, FACT_KEEPS_OWNER)
                                      : running_vm_relabels(hypervisor, need->name));
}

static char *find_save_directory(Hypervisor *hypervisor, const Need *need) {
        return save_directory_facts(hypervisor->connection, need->name);
}

/* On the source, the need has no value yet. */
static char *find_medium(Hypervisor *hypervisor, const Need *need) {
        return medium_facts(hypervisor->connection, need->name, need->value);
}

static char *find_server(_unused_ Hypervisor *hypervisor, const Need *need) {
        return server_facts(need->name, !isempty(need->value));
}

static const struct {
        char *(*find)(Hypervisor *hypervisor, const Need *need);
        bool compared; /* the source looks it up too, for the need's value */
} finders[NEED_KIND_COUNT] = {
        [NEED_IDENTITY] = { find_identity },
        [NEED_HOST] = { find_host_uuid, true },
        [NEED_EMULATOR] = { find_emulator },
        [NEED_MACHINE] = { find_machine },
        [NEED_QEMU] = { find_qemu_version, true },
        [NEED_CPU] = { find_cpu },
        [NEED_FIRMWARE] = { find_firmware, true },
        [NEED_NVRAM] = { find_storage, true },
        [NEED_TPM] = { find_tpm },
        [NEED_HUGE_PAGES] = { find_huge_pages },
        [NEED_NODES] = { find_nodes },
        [NEED_CPUS] = { find_cpus },
        [NEED_BRIDGE] = { find_bridge, true },
        [NEED_NETWORK] = { find_network, true },
        [NEED_INTERFACE] = { find_interface, true },
        [NEED_FILTER] = { find_filter },
        [NEED_SECRET] = { find_secret },
        [NEED_DISK] = { find_disk, true },
        [NEED_MEDIUM] = { find_medium, true },
        [NEED_DISK_SERVER] = { find_server, true },
        [NEED_SNAPSHOT_FILE] = { find_medium },
        [NEED_SAVE_DIRECTORY] = { find_save_directory, true },
        [NEED_HARDWARE] = { find_hardware },
        [NEED_ADDRESS] = { find_address },
        [NEED_CONSOLE_NETWORK] = { find_console_network },
        [NEED_PORT] = { find_port },
        [NEED_LOCAL_SERVER] = { find_port },
        [NEED_DIRECTORY] = { find_directory },
        [NEED_FILE] = { find_file },
        [NEED_VSOCK] = { find_vsock },
        [NEED_TAP] = { find_tap },
        [NEED_PREPARED_TAP] = { find_interface },
        [NEED_PORT_GROUP] = { find_port_group },
        [NEED_MTU] = { find_mtu },
        [NEED_SECURITY_DRIVER] = { find_security_driver },
        [NEED_RESOURCE_CONTROL] = { find_resource_control },
        [NEED_TSC] = { find_tsc },
};

char *probe_need(Hypervisor *hypervisor, const Need *need) {
        int kind = need_kind(need);

        return kind >= 0 && finders[kind].find ? finders[kind].find(hypervisor, need) : NULL;
}

void probe_own_value(Hypervisor *hypervisor, Need *need) {
        int kind = need_kind(need);

        if (kind < 0 || !(finders[kind].compared || need->optional) || need->value)
                return;
        need->value = probe_need(hypervisor, need);
        if (!need->value)
                need->value = xstrdup(need->optional ? VALUE_UNUSED : VALUE_MISSING);
}
