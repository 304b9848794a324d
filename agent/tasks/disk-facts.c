/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* Sizes a VM's local disks. */

#include "agent/tasks/disk-facts.h"

/* libvirt can copy a plain local file that the running VM has. */
void disk_facts_add(_unused_ const Work *work, virDomainPtr domain, xmlNode *live, Need *need) {
        g_autoptr(GPtrArray) disks =
                xml_select(live,
                           "devices/disk[driver/@type='raw' or driver/@type='qcow2'][not(shareable or "
                           ".//encryption or .//dataStore)]");
        _cleanup_free_ char *local = facts_get(need->value, FACT_LOCAL);

        LIST_FOREACH(xmlNode, disk, disks) {
                _cleanup_free_ char *name = xml_string(disk,
                                                       xml_first(disk, "source[@volume]")
                                                               ? "concat(source/@pool, '/', source/@volume)"
                                                               : "source/@file");
                _cleanup_free_ char *device = xml_string(disk, "target/@dev"),
                                    *format = xml_string(disk, "driver/@type");
                virDomainBlockInfo block;

                if (need_kind(need) == NEED_DISK && local && device && streq(name, need->name) &&
                    virDomainGetBlockInfo(domain, device, &block, 0) >= 0) {
                        _cleanup_free_ char *facts = TAKE_PTR(need->value);

                        need->value = xasprintf("%s " FACT_BYTES "%llu " FACT_FORMAT "%s " FACT_DEVICE "%s",
                                                facts,
                                                block.capacity,
                                                format,
                                                device);
                }
        }
}
