/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* Lists, defines and undefines a VM's snapshots and checkpoints. */

#include "agent/libvirt/snapshot-calls.h"

#include "agent/libvirt/virt.h"
#include "base/record.h"

DEFINE_CLEANUP(virDomainSnapshotPtr, virDomainSnapshotFree)
DEFINE_CLEANUP(virDomainCheckpointPtr, virDomainCheckpointFree)

static int call_failed(const Snapshot *snapshot, const char *verb, Error *error) {
        int code = virGetLastErrorCode();
        _cleanup_free_ char *what = xasprintf("%s the %s %s", verb, snapshot_noun(snapshot), snapshot->name);

        int r = virt_error(error, what);
        return code == VIR_ERR_NO_DOMAIN_SNAPSHOT || code == VIR_ERR_NO_DOMAIN_CHECKPOINT ? -ENOENT : r;
}

static char *read_xml(virDomainPtr domain, bool checkpoint, const char *name, bool secure) {
        if (checkpoint) {
                _cleanup_(virDomainCheckpointFreep) virDomainCheckpointPtr found =
                        virDomainCheckpointLookupByName(domain, name, 0);

                return found ? virDomainCheckpointGetXMLDesc(found,
                                                             secure ? VIR_DOMAIN_CHECKPOINT_XML_SECURE : 0)
                             : NULL;
        }

        _cleanup_(virDomainSnapshotFreep) virDomainSnapshotPtr found =
                virDomainSnapshotLookupByName(domain, name, 0);
        return found ? virDomainSnapshotGetXMLDesc(found, secure ? VIR_DOMAIN_SNAPSHOT_XML_SECURE : 0)
                     : NULL;
}

static char *read_secure_definition(virDomainPtr domain) {
        return virDomainGetXMLDesc(domain, VIR_DOMAIN_XML_INACTIVE | VIR_DOMAIN_XML_SECURE);
}

/* Returns NULL if libvirt fails. */
static GPtrArray *read_names(virDomainPtr domain, bool checkpoints) {
        _cleanup_free_ virDomainSnapshotPtr *found_snapshots = NULL;
        _cleanup_free_ virDomainCheckpointPtr *found_checkpoints = NULL;

        int count = checkpoints ? virDomainListAllCheckpoints(domain, &found_checkpoints, 0)
                                : virDomainListAllSnapshots(domain, &found_snapshots, 0);
        if (count < 0)
                return NULL;

        GPtrArray *names = g_ptr_array_new_with_free_func(free);
        for (int i = 0; i < count; i++)
                if (checkpoints) {
                        g_ptr_array_add(names, xstrdup(virDomainCheckpointGetName(found_checkpoints[i])));
                        virDomainCheckpointFree(found_checkpoints[i]);
                } else {
                        g_ptr_array_add(names, xstrdup(virDomainSnapshotGetName(found_snapshots[i])));
                        virDomainSnapshotFree(found_snapshots[i]);
                }
        return names;
}

/* One that is deleted meanwhile is left out. */
static int read_kind(virDomainPtr domain, bool checkpoints, GPtrArray *snapshots, Error *error) {
        g_autoptr(GPtrArray) names = read_names(domain, checkpoints);
        _cleanup_free_ char *definition = list_length(names) > 0 ? read_secure_definition(domain) : NULL;

        if (!names || (names->len > 0 && !definition))
                return virt_error(error,
                                  checkpoints ? "list the VM's checkpoints" : "list the VM's snapshots");

        LIST_FOREACH(char, name, names) {
                _cleanup_free_ char *xml = read_xml(domain, checkpoints, name, false);
                _cleanup_free_ char *secure = xml ? read_xml(domain, checkpoints, name, true) : NULL;
                Snapshot *snapshot = secure ? snapshot_new(xml) : NULL;

                if (snapshot) {
                        snapshot_classify_secrets(snapshot, secure, definition);
                        g_ptr_array_add(snapshots, snapshot);
                        continue;
                }

                int r = call_failed(
                        &(Snapshot){ .checkpoint = checkpoints, .name = name }, "describe", error);
                if (r != -ENOENT)
                        return r;
        }
        return 0;
}

static int read_current(virDomainPtr domain, const GPtrArray *snapshots, Error *error) {
        int r = snapshots->len > 0 ? virDomainHasCurrentSnapshot(domain, 0) : 0;
        _cleanup_(virDomainSnapshotFreep) virDomainSnapshotPtr current =
                r > 0 ? virDomainSnapshotCurrent(domain, 0) : NULL;

        if (!current)
                return r == 0 || virGetLastErrorCode() == VIR_ERR_NO_DOMAIN_SNAPSHOT
                               ? 0
                               : virt_error(error, "tell the VM's current snapshot");

        Snapshot *snapshot = snapshots_find(snapshots, false, virDomainSnapshotGetName(current));
        if (snapshot)
                snapshot->current = true;
        return 0;
}

int snapshots_read(virDomainPtr domain, GPtrArray **ret_snapshots, Error *error) {
        g_autoptr(GPtrArray) snapshots = snapshots_new();

        int r = read_kind(domain, false, snapshots, error);
        if (r >= 0)
                r = read_current(domain, snapshots, error);
        if (r >= 0)
                r = read_kind(domain, true, snapshots, error);
        if (r < 0)
                return r;

        snapshots_sort(snapshots);
        *ret_snapshots = TAKE_PTR(snapshots);
        return 0;
}

/* libvirt takes the last checkpoint of a chain for the current one by itself. */
static bool
redefine(virDomainPtr domain, bool checkpoint, const char *xml, const char *parent, bool current) {
        _cleanup_free_ char *placed = snapshot_xml_with_parent(xml, parent);

        if (checkpoint) {
                _cleanup_(virDomainCheckpointFreep) virDomainCheckpointPtr defined =
                        virDomainCheckpointCreateXML(domain, placed, VIR_DOMAIN_CHECKPOINT_CREATE_REDEFINE);

                return defined != NULL;
        }

        _cleanup_(virDomainSnapshotFreep) virDomainSnapshotPtr defined = virDomainSnapshotCreateXML(
                domain,
                placed,
                VIR_DOMAIN_SNAPSHOT_CREATE_REDEFINE | (current ? VIR_DOMAIN_SNAPSHOT_CREATE_CURRENT : 0));
        return defined != NULL;
}

int snapshot_define(
        virDomainPtr domain, const Snapshot *snapshot, const char *parent, bool current, Error *error) {
        _cleanup_free_ char *definition = snapshot->has_passwords ? read_secure_definition(domain) : NULL;
        _cleanup_free_ char *xml = snapshot_xml_with_passwords(snapshot->xml, definition);

        if ((snapshot->has_passwords && !definition) ||
            !redefine(domain, snapshot->checkpoint, xml, parent, current))
                return call_failed(snapshot, "define", error);
        return 0;
}

int snapshot_set_parent(virDomainPtr domain, const Snapshot *snapshot, const char *parent, Error *error) {
        _cleanup_free_ char *xml = read_xml(domain, snapshot->checkpoint, snapshot->name, true);

        if (!xml || !redefine(domain, snapshot->checkpoint, xml, parent, snapshot->current))
                return call_failed(snapshot, "change", error);
        return 0;
}

int snapshot_undefine(virDomainPtr domain, const Snapshot *snapshot, Error *error) {
        if (snapshot->checkpoint) {
                _cleanup_(virDomainCheckpointFreep) virDomainCheckpointPtr found =
                        virDomainCheckpointLookupByName(domain, snapshot->name, 0);

                if (!found ||
                    virDomainCheckpointDelete(found, VIR_DOMAIN_CHECKPOINT_DELETE_METADATA_ONLY) < 0)
                        return call_failed(snapshot, "undefine", error);
                return 0;
        }

        _cleanup_(virDomainSnapshotFreep) virDomainSnapshotPtr found =
                virDomainSnapshotLookupByName(domain, snapshot->name, 0);
        if (!found || virDomainSnapshotDelete(found, VIR_DOMAIN_SNAPSHOT_DELETE_METADATA_ONLY) < 0)
                return call_failed(snapshot, "undefine", error);
        return 0;
}
