/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

/* Can a VM that is yet to be created start on a host? Unlike a move, that asks only whether the host has
 * each thing: a NAT network or a local file will do. */

#include "policy/records/need.h"

/* Among a medium's facts: its path may lead elsewhere than it says, and on each host to another place. */
#define FACT_INDIRECT "indirect"
#define CANONICAL_PATH_TEXT "a path without symbolic links or \"..\", in directories that larsd may search"

typedef enum NewVmVerdict {
        NEW_VM_NEED_MET,
        NEW_VM_NEED_COPIED,   /* it is met once the host has a copy of the asking host's file */
        NEW_VM_NEED_DOUBTFUL, /* a tool may yet make it, so it counts only if another host has it */
        NEW_VM_NEED_UNMET,
} NewVmVerdict;

static inline bool need_is_storage(const Need *need) {
        return need_kind(need) == NEED_DISK || need_kind(need) == NEED_MEDIUM;
}

/* Returns whether a new VM's hosts are checked for this need of its XML. */
bool preflight_new_vm_checks(const Need *need);

/* Judges what a host has found. `asker_found` is the asking host's finding if that is another host, or NULL.
 * Sets `why` unless the need is met. */
NewVmVerdict
preflight_new_vm(const Need *need, const char *found, const char *asker_found, bool may_copy, Error *why);
