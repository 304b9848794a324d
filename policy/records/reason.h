/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

/* Why a VM is moved, and how that changes the way in which its move is treated. Shared code asks for a
 * column of the reason's row in reason-table.h, and only a reason's own files know it by name. */

#include "base/text.h"

typedef enum Reason {
#define REASON(enumerator, ...) enumerator,
#include "policy/records/reason-table.h"
#undef REASON
        REASON_COUNT,
        REASON_UNKNOWN = REASON_COUNT, /* of a move that a newer peer offers */
} Reason;

/* Whether a VM may go to a host whose QEMU is older than the one that it runs on. */
typedef enum OlderQemu {
        OLDER_QEMU_REFUSED,
        OLDER_QEMU_LAST_RESORT, /* only if no other host can take it */
        OLDER_QEMU_ALLOWED,
} OlderQemu;

/* What a move does to the VM's home, the host to which "undrain --recall" brings it back. */
typedef enum HomeChange {
        HOME_KEPT,
        HOME_IS_SOURCE,
        HOME_CLEARED,
} HomeChange;

typedef struct ReasonInfo {
        /* Nobody asked for the move. It needs Mode=act on both hosts, and keeps to MoveWindows=,
         * MaxMovesPerHour=, LinkShare= and Rest=. A drain cancels it. */
        bool automatic;
        /* Nobody waits for the move, so it is the last to get one of the target's slots. */
        bool background;
        /* It goes ahead although the source or the target is paused. */
        bool ignores_pause;
        /* The reason also runs while this host is in maintenance. */
        bool runs_in_maintenance;
        /* PreferWith= and PreferApart= forbid a target, instead of only counting against it. */
        bool keeps_soft_rules;
        /* The reason waits for Rest= to pass by itself, so a resting VM doesn't count as unmovable. */
        bool waits_out_rest;
        /* Targets must hold VMs already, and must not be about to empty themselves. */
        bool busy_targets_only;
        /* A target refuses it while it expects a VM from a third host. Otherwise all the hosts would
         * choose the same target at once. */
        bool one_source_at_a_time;
        /* The move is one of many that empty the source by a deadline. They share the source's link, are
         * queued by the work that is left, and include dormant VMs. */
        bool evacuates;
        /* The VM was dormant, and the source has started it paused. The target resumes it at the commit. */
        bool starts_vm;
        OlderQemu older_qemu;
        HomeChange home;
} ReasonInfo;

extern const Names reason_names;

/* Returns the reason's row. An unknown reason gets the caution of an automatic one. */
const ReasonInfo *reason_info(Reason reason);
