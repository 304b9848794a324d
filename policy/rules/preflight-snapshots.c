/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* Judges whether a VM's snapshots and checkpoints can travel with it. */

#include "policy/rules/preflight-snapshots.h"

static const char *noun_of(const NeedContext *c) {
        return need_kind(c->need) == NEED_CHECKPOINT ? "checkpoint" : "snapshot";
}

/* Returns the virsh command that does `verb` to the need's snapshot or checkpoint. */
static char *command(const NeedContext *c, const char *verb) {
        const Need *identity = needs_find(c->needs, NEED_IDENTITY, NULL);
        g_autofree char *vm = g_shell_quote(identity ? strempty(identity->name) : "VM");
        g_autofree char *name = g_shell_quote(c->name);

        return g_strdup_printf(
                "virsh %s-%s --domain %s --%sname %s", noun_of(c), verb, vm, noun_of(c), name);
}

static bool fails_for_copy(const NeedContext *c, const Need *disk, const char *deletion) {
        /* libvirt deletes a tree with external snapshots only as records, which leaves their files. */
        return fails(c,
                     "A copy of the local disk %s would lose the %s %s. Put the disk on shared storage, or "
                     "delete that and its children%s: %s --children%s",
                     strempty(disk->name),
                     noun_of(c),
                     c->name,
                     need_kind(c->need) == NEED_CHECKPOINT ? ", and take a full backup afterwards" : "",
                     deletion,
                     streq(c->value, SNAPSHOTS_EXTERNAL) ? " --metadata" : "");
}

bool snapshots_can_leave(const NeedContext *c) {
        g_autofree char *deletion = command(c, "delete"), *edit = command(c, "edit");

        if (streq(c->value, SNAPSHOTS_SECRET))
                return fails(c,
                             "The %s %s holds a console password or other secret that differs from the VM's "
                             "own, and larsd records none. Make them the same: %s",
                             noun_of(c),
                             c->name,
                             edit);
        if (streq(c->value, SNAPSHOTS_TOO_MANY))
                return fails(
                        c,
                        "It has more snapshots and checkpoints than a move can carry. Delete some, such "
                        "as the oldest: %s",
                        deletion);
        if (!streq(c->value, SNAPSHOTS_INTERNAL) && !streq(c->value, SNAPSHOTS_EXTERNAL))
                return fails(c, "A move would lose the %s %s. Delete it: %s", noun_of(c), c->name, deletion);

        const Need *disk =
                c->vm_settings && c->vm_settings->copy_disks ? needs_find_local_disk(c->needs) : NULL;
        return !disk || fails_for_copy(c, disk, deletion);
}

bool snapshot_file_is_shared(const NeedContext *c) {
        if (facts_prove_same(c->value, c->found))
                return true;
        return fails(
                c,
                "One of its snapshots needs the file %s, %s. Put it on shared storage under that path, or "
                "delete the snapshot.",
                c->name,
                isempty(c->found) ? "which the target lacks"
                                  : "and nothing shows that the target's is the same one");
}
