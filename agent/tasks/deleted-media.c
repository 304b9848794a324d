/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* Notices deleted media in a VM's drives, and takes them out of its copy's XML. */

#include "agent/tasks/deleted-media.h"

#include "agent/libvirt/domain-needs.h"
#include "agent/libvirt/xml.h"
#include "base/alloc.h"

void deleted_media_note(Need *need) {
        if (need_kind(need) != NEED_MEDIUM || need->remedy != REMEDY_EJECT ||
            need->origin == ORIGIN_DEFINITION || need->origin == ORIGIN_SHUT_OFF ||
            !(streq(need->value, VALUE_MISSING) || streq(need->value, VALUE_UNUSED)))
                return;

        need_set_kind(need, NEED_DELETED_MEDIUM);
        set_string(&need->value, NULL);
        need->optional = false;
}

char *deleted_media_eject(const char *xml, const GPtrArray *needs) {
        _cleanup_xml_ xmlDoc *document = xml_parse(xml);
        g_autoptr(GPtrArray) drives =
                xml_select(xml_root(document), "devices/disk[@device='cdrom' or @device='floppy'][source]");

        LIST_FOREACH(xmlNode, drive, drives) {
                _cleanup_free_ char *name = domain_source_name(xml_first(drive, "source"));

                if (name && needs_find(needs, NEED_DELETED_MEDIUM, name)) {
                        xml_remove(drive, "source | backingStore");
                        xmlSetProp(drive, (const xmlChar *) "type", (const xmlChar *) "file");
                }
        }
        return xml_format(xml_root(document));
}
