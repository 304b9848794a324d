/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* Changes between the two ways in which a domain's XML can name a file in a pool. */

#include "agent/tasks/pool-disks.h"

#include "agent/preflight/storage-facts.h"
#include "base/alloc.h"

void pool_disk_name_by_path(xmlNode *disk, const char *path) {
        xmlNode *source = xml_first(disk, "source[@volume]");

        if (!source)
                return;
        (void) xmlSetProp(disk, BAD_CAST "type", BAD_CAST "file");
        (void) xmlUnsetProp(source, BAD_CAST "pool");
        (void) xmlUnsetProp(source, BAD_CAST "volume");
        (void) xmlSetProp(source, BAD_CAST "file", BAD_CAST path);
}

/* Returns whether the running VM has the volume as a file. */
static bool name_as_volume(virConnectPtr connection, xmlNode *live, xmlNode *defined_source) {
        g_autoptr(GPtrArray) sources = xml_select(live, "devices/disk[@type='file']/source");
        _cleanup_free_ char *pool = xml_string(defined_source, "@pool"),
                            *volume = xml_string(defined_source, "@volume");
        _cleanup_free_ char *name = xasprintf("%s/%s", strempty(pool), strempty(volume)), *path = NULL;

        if (sources->len == 0 || storage_locate(connection, name, &path, NULL) < 0)
                return false;

        LIST_FOREACH(xmlNode, source, sources)
                if (xml_lists(source, "@file", path)) {
                        (void) xmlSetProp(source->parent, BAD_CAST "type", BAD_CAST "volume");
                        (void) xmlUnsetProp(source, BAD_CAST "file");
                        (void) xmlSetProp(source, BAD_CAST "pool", BAD_CAST pool);
                        (void) xmlSetProp(source, BAD_CAST "volume", BAD_CAST volume);
                        return true;
                }
        return false;
}

char *pool_disks_name_as_defined(virDomainPtr domain, const char *live_xml) {
        _cleanup_free_ char *defined_xml = virDomainGetXMLDesc(domain, VIR_DOMAIN_XML_INACTIVE);
        _cleanup_xml_ xmlDoc *defined = xml_parse(defined_xml), *live = xml_parse(live_xml);
        g_autoptr(GPtrArray) volumes = xml_select(xml_root(defined), "devices/disk/source[@volume]");
        bool changed = false;

        LIST_FOREACH(xmlNode, source, volumes)
                changed |= name_as_volume(virDomainGetConnect(domain), xml_root(live), source);
        return changed ? xml_format(xml_root(live)) : xstrdup(live_xml);
}
