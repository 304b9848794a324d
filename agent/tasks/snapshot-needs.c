/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* Describes a VM's snapshots and checkpoints, and what a host must have for the VM to be reverted to them.
 * policy/rules/preflight-snapshots.c judges these needs. */

#include "agent/tasks/snapshot-needs.h"

#include "agent/libvirt/domain-needs.h"
#include "agent/libvirt/snapshot-calls.h"
#include "agent/libvirt/xml.h"
#include "agent/preflight/storage-facts.h"
#include "policy/rules/preflight-snapshots.h"

/* Its saved memory, the overlays that it began, and the disks and media that the VM had then. */
#define FILES "memory[@file] | (disks/disk | domain/devices/disk)//source[@file or @dev or @volume]"

static NeedKind kind_of(const Snapshot *snapshot) {
        return snapshot->checkpoint ? NEED_CHECKPOINT : NEED_SNAPSHOT;
}

/* A file that is gone already ties the VM to no host. */
static void add_files(const Work *work, xmlNode *snapshot, GPtrArray **needs) {
        g_autoptr(GPtrArray) files = xml_select(snapshot, FILES);

        LIST_FOREACH(xmlNode, file, files) {
                _cleanup_free_ char *name = domain_source_name(file);

                if (!name || needs_find(*needs, NEED_DISK, name) || needs_find(*needs, NEED_MEDIUM, name) ||
                    needs_find(*needs, NEED_SNAPSHOT_FILE, name))
                        continue;

                _cleanup_free_ char *facts = medium_facts(work->connection, name, NULL);
                if (facts)
                        needs_add(needs, NEED_SNAPSHOT_FILE, name, facts);
        }
}

static bool is_external(const Snapshot *snapshot) {
        _cleanup_xml_ xmlDoc *document = xml_parse(snapshot->xml);

        return xml_first(xml_root(document), "(memory | disks/disk)[@snapshot = 'external']") != NULL;
}

static void add_trees(const GPtrArray *snapshots, bool fit, GPtrArray **needs) {
        const char *value = SNAPSHOTS_INTERNAL;

        LIST_FOREACH(const Snapshot, snapshot, snapshots) {
                if (snapshot->has_secrets)
                        needs_add(needs, kind_of(snapshot), snapshot->name, SNAPSHOTS_SECRET);
                if (is_external(snapshot))
                        value = SNAPSHOTS_EXTERNAL;
        }
        LIST_FOREACH(const Snapshot, snapshot, snapshots)
                if (!snapshots_find(snapshots, snapshot->checkpoint, snapshot->parent))
                        needs_add(needs,
                                  kind_of(snapshot),
                                  snapshot->name,
                                  !fit                   ? SNAPSHOTS_TOO_MANY
                                  : snapshot->checkpoint ? SNAPSHOTS_INTERNAL
                                                         : value);
}

int snapshots_describe(const Work *work, virDomainPtr domain, VmManifest *manifest) {
        g_autoptr(GPtrArray) snapshots = NULL;

        int r = snapshots_read(domain, &snapshots, work->error);
        if (r < 0 || snapshots->len == 0)
                return r;

        manifest->snapshots = snapshots_pack(snapshots);
        add_trees(snapshots, manifest->snapshots != NULL, &manifest->needs);

        /* Only an offer needs the files' facts, which take long to get. */
        if (work->task->kind != TASK_INSPECT || !manifest->snapshots)
                return 0;
        LIST_FOREACH(const Snapshot, snapshot, snapshots) {
                _cleanup_xml_ xmlDoc *document = snapshot->checkpoint ? NULL : xml_parse(snapshot->xml);

                add_files(work, xml_root(document), &manifest->needs);
        }
        return 0;
}

int snapshots_describe_new(const Work *work, virDomainPtr domain, VmManifest *manifest) {
        g_autoptr(GPtrArray) snapshots = NULL, offered = NULL;

        int r = snapshots_read(domain, &snapshots, work->error);
        if (r < 0 || snapshots->len == 0)
                return r;

        r = snapshots_unpack(work->task->manifest->snapshots, &offered, work->error);
        if (r < 0)
                return r;

        LIST_FOREACH(const Snapshot, snapshot, snapshots)
                if (!snapshots_include(offered, snapshot))
                        needs_add(&manifest->needs, kind_of(snapshot), snapshot->name, NULL);
        return 0;
}
