/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* How a leftover is stored, and the verdict on whether larsd may touch it. */

#include "policy/records/leftover.h"

#include "base/alloc.h"
#include "base/text.h"

DEFINE_NAMES(leftover_kind_names,
             [LEFTOVER_DISK] = "disk",
             [LEFTOVER_UEFI] = "uefi",
             [LEFTOVER_TPM] = "tpm",
             [LEFTOVER_MEDIUM] = "medium",
             [LEFTOVER_BASE] = "base");
DEFINE_NAMES(leftover_state_names,
             [LEFTOVER_UNKNOWN] = "unknown",
             [LEFTOVER_UNUSED] = "unused",
             [LEFTOVER_IN_USE] = "in-use",
             [LEFTOVER_CHANGED] = "changed",
             [LEFTOVER_GONE] = "gone");

DEFINE_SCHEMA(leftover_schema,
              Leftover,
              STRING_FIELD("Name", Leftover, name),
              STRING_FIELD("Path", Leftover, path),
              ENUM_FIELD("Kind", Leftover, kind, leftover_kind_names),
              STRING_FIELD("VMId", Leftover, vm_id),
              STRING_FIELD("VMName", Leftover, vm_name),
              STRING_FIELD("Peer", Leftover, peer),
              TIME_FIELD("LeftUSec", Leftover, left_usec),
              U64_FIELD("LogBytes", Leftover, log_bytes),
              STRING_FIELD("Version", Leftover, version),
              U64_FIELD("Bytes", Leftover, bytes),
              ENUM_FIELD("State", Leftover, state, leftover_state_names),
              STRING_FIELD("Detail", Leftover, detail),
              BOOL_FIELD("Remove", Leftover, remove),
              BOOL_FIELD("Carried", Leftover, carried),
              BOOL_FIELD("Orphaned", Leftover, orphaned));

static Leftover *with_state(Leftover *leftover, LeftoverState state, const char *detail) {
        leftover->state = state;
        set_string(&leftover->detail, detail);
        return leftover;
}

Leftover *leftover_judge(const Leftover *recorded, const LeftoverFacts *facts) {
        Leftover *leftover = record_copy(recorded);

        leftover->remove = false;
        if (facts->path)
                set_string(&leftover->path, facts->path);
        if (facts->error)
                return recorded->state == LEFTOVER_CHANGED
                               ? leftover
                               : with_state(leftover, LEFTOVER_UNKNOWN, facts->error);
        if (!facts->exists || (facts->vm_is_here && !leftover_was_fetched(leftover)))
                return with_state(leftover, LEFTOVER_GONE, NULL);

        leftover->bytes = facts->bytes;
        if (!facts->plain)
                return with_state(
                        leftover, LEFTOVER_CHANGED, "It is not a plain file on this host's own disk.");

        /* A file that once failed the proof doesn't pass it later, when the log may have been rotated. */
        if (isempty(leftover->version) && facts->untouched && recorded->state != LEFTOVER_CHANGED)
                set_string(&leftover->version, facts->version);
        if (isempty(leftover->version))
                return with_state(leftover, LEFTOVER_CHANGED, "Nothing shows that it is as its VM left it.");

        if (facts->user && !leftover->orphaned) {
                _cleanup_free_ char *detail = xasprintf("It is used by %s.", facts->user);

                return with_state(leftover, LEFTOVER_IN_USE, detail);
        }
        /* The operator has put a file of their own there. */
        if (!streq(leftover->version, facts->version) && leftover_was_fetched(leftover))
                return with_state(leftover, LEFTOVER_GONE, NULL);
        if (!streq(leftover->version, facts->version))
                return with_state(leftover, LEFTOVER_CHANGED, "It has been changed since its VM left.");
        return with_state(leftover, LEFTOVER_UNUSED, NULL);
}
