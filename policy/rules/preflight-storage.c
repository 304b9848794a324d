/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* Judges whether a target can reach a VM's disks and media, or take copies of them. */

#include "policy/rules/preflight-storage.h"

#include "base/alloc.h"
#include "policy/records/disk-copy.h"
#include "policy/records/leftover.h"

static bool fails_for_unknown_type(const NeedContext *c, const char *facts, const char *host) {
        _cleanup_free_ char *type = facts_get(facts, FACT_FILE_SYSTEM);

        return fails(c,
                     "On the %s, %s %s is on a file system of the type %s, and larsd can't tell whether "
                     "other hosts share it; use storage that it knows, such as NFS, GlusterFS or the "
                     "kernel's CephFS.",
                     host,
                     c->noun,
                     c->name,
                     strempty(type));
}

static const char *ownership_remedy(const char *setting) {
        if (streq(setting, LOST_BY_OLD_SETTINGS))
                return "restart libvirtd or virtqemud there, which may not have read dynamic_ownership = 0 "
                       "in "
                       "qemu.conf yet";
        if (streq(setting, LOST_BY_REMEMBER_OWNER))
                return "set remember_owner = 1 or dynamic_ownership = 0 in qemu.conf there, and restart "
                       "libvirtd";
        return "set dynamic_ownership = 0 in qemu.conf there and restart libvirtd, or export the disk with "
               "root_squash in place of no_root_squash";
}

static bool disk_stays_usable(const NeedContext *c, const char *facts, const char *host) {
        _cleanup_free_ char *setting = facts_get(facts, FACT_LOST_BY);

        return !setting ||
               fails(c,
                     "If the %s had to drop its copy, libvirt would give the disk %s to root, and so take "
                     "it "
                     "from the running VM; %s.%s",
                     host,
                     c->name,
                     ownership_remedy(setting),
                     facts_have(facts, FACT_MAY_SQUASH)
                             ? " If root is squashed already, larsd sees that once the disk is closed to "
                               "other users (chmod o=)."
                             : "");
}

static bool disk_can_be_copied(const NeedContext *c) {
        _cleanup_free_ char *overlay = facts_text(c->value, FACT_UNDER);

        if (needs_find(c->needs, NEED_TUNNEL, NULL))
                return fails(c, "libvirt can't copy the disk %s over ssh; use its TLS.", c->name);
        if (overlay)
                return fails(c,
                             "The disk %s is the base of %s, so the VM stays with it; a target fetches a "
                             "base when an overlay needs it.",
                             c->name,
                             overlay);
        /* The snapshots that libvirt knows of have a refusal of their own. */
        if (facts_have(c->value, FACT_SNAPSHOTS) && !needs_find(c->needs, NEED_SNAPSHOT, NULL))
                return fails(c,
                             "The disk %s holds internal snapshots, which a copy would lose. libvirt has no "
                             "record of them, so shut the VM "
                             "down, list them with \"qemu-img snapshot -l\", and delete each with "
                             "\"qemu-img snapshot -d\".",
                             c->name);
        return true;
}

bool disk_can_leave(const NeedContext *c) {
        _cleanup_free_ char *type = facts_get(c->value, FACT_FILE_SYSTEM);

        if (c->mechanism != MECHANISM_LIVE)
                return true;
        if (need_is_copied(c->need, c->vm_settings, c->mechanism))
                return disk_can_be_copied(c);
        if (facts_have(c->value, FACT_LOCAL) && facts_have(c->value, FACT_BYTES))
                return fails_until(c,
                                   REMEDY_COPY_DISKS,
                                   "The disk %s is on a local file system; put it on shared storage, or set "
                                   "CopyDisks=yes.",
                                   c->name);
        if (facts_have(c->value, FACT_LOCAL))
                return fails(c,
                             "The disk %s is on a local file system; put it on shared storage. "
                             "CopyDisks=yes covers only "
                             "raw and qcow2 files that the running VM has, and that aren't encrypted or "
                             "shareable.",
                             c->name);
        if (facts_have(c->value, FACT_UNKNOWN_TYPE))
                return fails_for_unknown_type(c, c->value, "source");
        if (facts_have(c->value, FACT_NOT_LIVE))
                return fails(c,
                             "The disk %s is on %s, from which libvirt doesn't migrate a VM live; allow "
                             "another mechanism.",
                             c->name,
                             strempty(type));
        /* Only a live migration can leave the source with a paused copy to drop. */
        return disk_stays_usable(c, c->value, "source");
}

bool storage_is_same(const NeedContext *c) {
        if (!is_there(c))
                return false;
        if (facts_prove_same(c->value, c->found))
                return true;
        if (facts_have(c->value, FACT_UNKNOWN_TYPE))
                return fails_for_unknown_type(c, c->value, "source");
        if (facts_have(c->found, FACT_UNKNOWN_TYPE))
                return fails_for_unknown_type(c, c->found, "target");
        return fails(c,
                     "The target has %s %s, but nothing shows it to be the same one; both hosts must reach "
                     "it on shared storage.",
                     c->noun,
                     c->name);
}

/* The leftover's state is as the target's agent has just judged it. */
static bool leftover_makes_way(const NeedContext *c) {
        _cleanup_free_ char *state = facts_get(c->found, FACT_LEFTOVER),
                            *vm = facts_text(c->found, FACT_LEFT_BY);

        if (value_of(&leftover_state_names, state) != LEFTOVER_UNUSED)
                return fails(c,
                             "The target has a file %s that a move left there, but its state is \"%s\", so "
                             "larsd leaves it alone. "
                             "\"larsctl leftovers\" there says why; rename or remove the file if nothing "
                             "needs it.",
                             c->name,
                             state);
        if (!vm)
                return true;

        g_autofree char *quoted = g_shell_quote(vm);
        return fails(c,
                     "The target has a file %s that another VM left there. Remove it on that host: larsctl "
                     "leftovers --remove %s",
                     c->name,
                     quoted);
}

/* A file that is in the way may be the disk itself: the source may export its directory to the target. */
static bool copy_has_room(const NeedContext *c) {
        if (facts_have(c->found, FACT_ROOM))
                return true;
        if (!facts_have(c->found, FACT_LOCAL) || facts_prove_same(c->value, c->found))
                return fails(c,
                             "The target has a file %s already, which may be the very disk that the VM runs "
                             "on, so leave it there; both hosts must reach it on shared storage.",
                             c->name);
        if (facts_have(c->found, FACT_LEFTOVER))
                return leftover_makes_way(c);
        return fails(c,
                     "The target has another file %s on its own disk, which a copy would overwrite, and "
                     "which larsd has no record of; rename "
                     "it there if it is left from an earlier stay.",
                     c->name);
}

bool disk_can_arrive(const NeedContext *c) {
        if (need_is_copied(c->need, c->vm_settings, c->mechanism))
                return copy_has_room(c);
        if (c->mechanism != MECHANISM_LIVE && facts_have(c->value, FACT_BYTES) &&
            !facts_prove_same(c->value, c->found))
                return fails_until(
                        c,
                        c->vm_settings->copy_disks ? REMEDY_ALLOW_LIVE : REMEDY_COPY_DISKS,
                        "The disk %s is on a local file system, and only a live migration copies a "
                        "disk; %s, or put it on shared storage.",
                        c->name,
                        c->vm_settings->copy_disks ? "add live to Mechanisms="
                                                   : "set CopyDisks=yes and add live to Mechanisms=");
        return storage_is_same(c) && disk_stays_usable(c, c->found, "target");
}

bool medium_can_arrive(const NeedContext *c) {
        if (facts_prove_same(c->value, c->found) ||
            (need_may_be_fetched(c->need, c->vm_settings) && facts_have(c->found, FACT_ROOM)))
                return true;
        if (need_may_be_fetched(c->need, c->vm_settings) && facts_have(c->found, FACT_LEFTOVER))
                return leftover_makes_way(c);
        if (!facts_have(c->value, FACT_LOCAL))
                return storage_is_same(c);
        if (isempty(c->found) && facts_have(c->value, FACT_BYTES))
                return fails_until(c,
                                   REMEDY_COPY_DISKS,
                                   "The target lacks the file %s; copy it there, or set CopyDisks=yes.",
                                   c->name);
        if (!is_there(c))
                return false;
        return fails(c,
                     "The target has a file %s too, but nothing shows it to be the same one, as its "
                     "contents differ or can't be read; make the two equal, or rename the target's if "
                     "nothing there uses it.",
                     c->name);
}
