/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* Lists the writable disks in a domain's XML, under names that can be compared between hosts. */

#include "agent/storage/domain-disks.h"

#include <sys/stat.h>
#include <sys/sysmacros.h>

#include "agent/libvirt/xml.h"
#include "agent/storage/mounts.h"
#include "base/alloc.h"
#include "policy/rules/preflight.h"

#define SOURCES "devices/disk[not(readonly or shareable or transient or @device='cdrom')]/source"
#define REMOTE_SERVER "host[@name][not(@name='localhost' or @name='::1' or starts-with(@name, '127.'))]"

/* The servers of one cluster may be listed in any order, so the least stands for all. */
static char *url_of(xmlNode *source) {
        g_autoptr(GPtrArray) servers = xml_select(source, REMOTE_SERVER);
        _cleanup_free_ char *protocol = xml_string(source, "@protocol"), *name = xml_string(source, "@name"),
                            *least = NULL;

        LIST_FOREACH(xmlNode, server, servers) {
                _cleanup_free_ char *address = xml_string(server, "concat(@name, ':', @port)");

                if (!least || strcmp(address, least) < 0)
                        set_string(&least, address);
        }
        return least ? xasprintf("%s://%s/%s", strempty(protocol), least, strempty(name)) : NULL;
}

/* Names such as /dev/sdb are given out in the order of probing. */
static bool is_shared_device(const char *path) {
        struct stat status;

        if (!strchr(path + strlen("/dev/"), '/') || stat(path, &status) < 0 || !S_ISBLK(status.st_mode))
                return false;

        _cleanup_free_ char *directory =
                xasprintf("/sys/dev/block/%u:%u", major(status.st_rdev), minor(status.st_rdev));
        _cleanup_free_ char *identity = block_identity(directory);
        return identity != NULL;
}

static bool is_shared(const char *path, const char *mountinfo) {
        if (g_str_has_prefix(path, "/dev/"))
                return is_shared_device(path);

        /* Only the kind of mount matters here, so any inode will do. */
        _cleanup_free_ char *facts = mount_facts(mountinfo, "/sys", path, 1);
        return facts_have(facts, FACT_FILE_SYSTEM) && !facts_have(facts, FACT_UNKNOWN_TYPE);
}

char *domain_disks_shared_by(const char *xml, const char *mountinfo) {
        _cleanup_xml_ xmlDoc *document = xml_parse(xml);
        g_autoptr(GPtrArray) sources = xml_select(xml_root(document), SOURCES);
        g_autoptr(GString) lines = g_string_new(NULL);

        LIST_FOREACH(xmlNode, source, sources) {
                _cleanup_free_ char *given = xml_string(source, "@file | @dev"), *url = url_of(source);
                g_autofree char *path = given ? g_canonicalize_filename(given, "/") : NULL;

                if (url || (path && (!mountinfo || is_shared(path, mountinfo))))
                        g_string_append_printf(lines, "%s%s", lines->len > 0 ? "\n" : "", url ? url : path);
        }
        return lines->len > 0 ? xstrdup(lines->str) : NULL;
}

char *domain_disks(const char *xml) {
        return domain_disks_shared_by(xml, NULL);
}

char *domain_disks_shared(const char *xml) {
        _cleanup_free_ char *mountinfo = mountinfo_read();

        return domain_disks_shared_by(xml, mountinfo);
}
