/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* Follows the backing files of a definition's qcow2 disks, through libvirt's storage driver. */

#include "agent/tasks/backing-chain.h"

#include "agent/libvirt/domain-needs.h"
#include "agent/libvirt/xml.h"
#include "agent/preflight/storage-facts.h"
#include "base/alloc.h"
#include "base/record.h"

/* libvirt's own limit. It also ends a chain that loops. */
#define DEPTH_MAX 200

/* Returns the new <backingStore> within `image`, or NULL if it has no base that is a file. */
static xmlNode *add_base(virConnectPtr connection, xmlNode *image) {
        _cleanup_free_ char *name = domain_source_name(xml_first(image, "source[@volume or @file]"));
        _cleanup_host_file_ HostFile file = { 0 };

        if (!name || storage_open(&file, connection, name, NULL) < 0 ||
            host_file_borrow_volume(&file, NULL) < 0)
                return NULL;

        _cleanup_free_ char *xml = virStorageVolGetXMLDesc(file.volume, 0);
        _cleanup_xml_ xmlDoc *volume = xml_parse(xml);
        _cleanup_free_ char *written =
                xml_string(xml_root(volume), "backingStore/path[starts-with(., '/')]");
        _cleanup_free_ char *format = xml_string(xml_root(volume), "backingStore/format/@type");
        if (!written)
                return NULL;

        g_autofree char *path = g_canonicalize_filename(written, NULL);
        xmlNode *base = xmlNewChild(image, NULL, BAD_CAST "backingStore", NULL);
        (void) xmlSetProp(base, BAD_CAST "type", BAD_CAST "file");
        (void) xmlSetProp(xmlNewChild(base, NULL, BAD_CAST "format", NULL),
                          BAD_CAST "type",
                          BAD_CAST(format ?: "raw"));
        (void) xmlSetProp(xmlNewChild(base, NULL, BAD_CAST "source", NULL), BAD_CAST "file", BAD_CAST path);
        return base;
}

char *backing_chains_add(virConnectPtr connection, const char *xml) {
        _cleanup_xml_ xmlDoc *document = xml_parse(xml);
        g_autoptr(GPtrArray) disks =
                xml_select(xml_root(document), "devices/disk[driver/@type='qcow2'][not(backingStore)]");

        LIST_FOREACH(xmlNode, disk, disks) {
                xmlNode *base = add_base(connection, disk);

                for (int depth = 1; base && xml_lists(base, "format/@type", "qcow2") && depth < DEPTH_MAX;
                     depth++)
                        base = add_base(connection, base);
        }
        return xml_format(xml_root(document));
}
