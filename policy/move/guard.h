/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

/* Whether libvirt may start a VM on this host. The guards refuse only what they know to be wrong. */

#include "policy/core/context.h"
#include "policy/move/message.h"

/* A VM in a peer's roster. */
typedef struct PeerVm {
        const char *peer;
        const RosterEntry *entry;
} PeerVm;

/* A start of a VM that libvirt asks about. It is never an incoming migration. */
typedef struct VmStart {
        const VmInfo *info;
        const char *disks; /* that it would write to alone, one a line; may be NULL */
        bool restoring;    /* from a saved image */
} VmStart;

/* Returns whether GuardDuplicates= or GuardClosed= is set. */
static inline bool guards_are_on(const Settings *settings) {
        return settings->guard_duplicates != GUARD_DUPLICATES_NO || settings->guard_closed;
}

/* Returns REFUSAL_NONE if a VM that bears the mark of a move from this host may start here, and otherwise
 * sets `why`. Unlike the guards, this is always in force, and refuses whatever isn't known to be safe. */
Refusal guard_judge_leaving(const Agent *agent, const VmInfo *info, Error *why);

/* The same for a VM that the hook holds because it may have been recovered on another host. The guards are
 * asked afterwards. */
Refusal guard_judge_held(const Agent *agent, const VmInfo *info, Error *why);

/* Returns REFUSAL_NONE if the guards let the VM start, and otherwise sets `why`. `peer_vms` is an array
 * of PeerVm, with those that run. */
Refusal
guard_judge(const Agent *agent, usec_t now_usec, const VmStart *start, const GArray *peer_vms, Error *why);
