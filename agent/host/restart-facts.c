/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* Describes what a VM would need in order to start on another host, and where its files are. */

#include "agent/host/restart-facts.h"

#include "agent/libvirt/domain-needs.h"
#include "agent/libvirt/domain-xml.h"
#include "agent/preflight/network-facts.h"
#include "agent/preflight/storage-facts.h"
#include "base/alloc.h"

/* Only the running VM shows the bases of its disks. Each must be the very same file elsewhere, like a disk.
 */
static void add_bases(GPtrArray **needs, const char *live_xml) {
        _cleanup_xml_ xmlDoc *live = xml_parse(live_xml);
        g_autoptr(GPtrArray) sources = xml_select(xml_root(live), "devices/disk//backingStore/source");

        LIST_FOREACH(xmlNode, source, sources) {
                _cleanup_free_ char *name = domain_source_name(source);

                if (name)
                        needs_add(needs, NEED_DISK, name, NULL);
        }
}

static void locate(virConnectPtr connection, Need *need, const RestartFacts *earlier) {
        int kind = need_kind(need);

        if (kind == NEED_DISK_SERVER)
                need->value = server_facts(need->name, false);
        else if (kind == NEED_DISK || kind == NEED_MEDIUM || kind == NEED_NVRAM)
                need->value = storage_facts_without_pool(connection, need->name);
        else
                return;
        if (!isempty(need->value) && need->value[0] != '!')
                return;

        /* A host often loses its storage before it dies, and its VMs' disks are still where they were. */
        const Need *before = earlier ? needs_find(earlier->needs, kind, strempty(need->name)) : NULL;
        if (before && !isempty(before->value) && before->value[0] != '!')
                set_string(&need->value, before->value);
        else if (!need->value)
                need->value = xstrdup(need->optional ? VALUE_UNUSED : VALUE_MISSING);
}

static bool has_password(const char *secure_xml) {
        _cleanup_xml_ xmlDoc *document = xml_parse(secure_xml);

        return xml_first(xml_root(document), "devices/graphics[@passwd]");
}

static bool has_snapshots(virDomainPtr domain) {
        return virDomainSnapshotNum(domain, 0) > 0 || virDomainListAllCheckpoints(domain, NULL, 0) > 0;
}

RestartFacts *restart_facts_read(virConnectPtr connection,
                                 const RosterEntry *vm,
                                 const RestartFacts *earlier,
                                 VmInfo **ret_info) {
        _cleanup_domain_ virDomainPtr domain = virDomainLookupByUUIDString(connection, vm->vm_id);
        _cleanup_record_ VmInfo *info = NULL;
        int autostart, persistent = domain ? virDomainIsPersistent(domain) : -1;

        if (persistent < 0 || virDomainGetAutostart(domain, &autostart) < 0)
                return NULL;

        /* This is without what the host has chosen for a transient VM, such as its ports. */
        _cleanup_free_ char *defined = virDomainGetXMLDesc(
                domain, VIR_DOMAIN_XML_INACTIVE | VIR_DOMAIN_XML_MIGRATABLE | VIR_DOMAIN_XML_SECURE);
        _cleanup_free_ char *live = vm->running ? virDomainGetXMLDesc(domain, VIR_DOMAIN_XML_SECURE) : NULL;
        if (!defined || (vm->running && !live) || domain_xml_parse(vm->definition, &info, NULL) < 0)
                return NULL;

        _cleanup_xml_ xmlDoc *document = xml_parse(defined);
        RestartFacts *facts = record_new(&restart_facts_schema);
        *facts = (RestartFacts){ .definition_hash = text_hash(vm->definition),
                                 .size = info->size,
                                 .persistent = persistent,
                                 .autostart = persistent && autostart,
                                 .saved = !vm->running && virDomainHasManagedSaveImage(domain, 0) > 0,
                                 .has_password = has_password(defined) || has_password(live),
                                 .has_snapshots = has_snapshots(domain) };
        domain_needs_add(&facts->needs, xml_root(document));
        domain_needs_add_for_start(&facts->needs, xml_root(document));
        add_bases(&facts->needs, live);
        LIST_FOREACH(Need, need, facts->needs)
                if (!need->value)
                        locate(connection, need, earlier);

        *ret_info = TAKE_PTR(info);
        return facts;
}
