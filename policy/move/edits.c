/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* Compares a VM's manifest as it was offered with the one after somebody's edits. */

#include "policy/move/edits.h"

bool edits_have_snapshots(const VmManifest *edited) {
        return needs_find(edited->needs, NEED_SNAPSHOT, NULL) ||
               needs_find(edited->needs, NEED_CHECKPOINT, NULL);
}

static bool has_other_disk(const VmManifest *manifest, const VmManifest *other) {
        LIST_FOREACH(const Need, need, manifest->needs)
                if (need_kind(need) == NEED_DISK && !needs_find(other->needs, NEED_DISK, need->name))
                        return true;
        return false;
}

bool edits_replace_disk(const VmManifest *offered, const VmManifest *edited) {
        return has_other_disk(offered, edited) && has_other_disk(edited, offered);
}

const char *edits_describe(const VmManifest *offered, const VmManifest *edited) {
        if (offered->persistent != edited->persistent)
                return edited->persistent ? "defined the VM" : "undefined the VM";
        if (!streq(offered->name, edited->name))
                return "renamed the VM";
        if (edits_have_snapshots(edited))
                return "took a snapshot of the VM";
        if (edits_replace_disk(offered, edited))
                return "replaced one of the VM's disks";
        return offered->autostart != edited->autostart ? "changed the VM's autostart"
                                                       : "changed the VM's definition";
}

bool edits_keep_memory(const VmManifest *offered, const VmManifest *edited) {
        return streq(offered->name, edited->name) && !edits_replace_disk(offered, edited);
}

bool edits_can_travel(const VmManifest *offered, const VmManifest *edited) {
        return edits_keep_memory(offered, edited) && !edits_have_snapshots(edited) &&
               !edited->passwords_changed;
}

uint64_t edits_digest(const VmManifest *edited) {
        uint64_t flags = (edited->persistent ? 8U : 0) | (edited->autostart ? 4U : 0) |
                         (edited->passwords_changed ? 2U : 0) | 1;

        return text_hash(strempty(edited->definition)) << 4 | flags;
}
