/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

/* Can this VM run there? The source lists what the VM needs. The target looks each need up and notes what it
 * found. Both are plain facts, gathered by the daemon; the verdicts on them are given here. What can't be
 * established is a refusal. */

#include "policy/records/refusal.h"
#include "policy/records/vm.h"

/* Returns REFUSAL_NONE if a VM with these needs can leave by this mechanism, whatever the target.
 * Otherwise sets `why`. */
Refusal preflight_source(const Settings *settings,
                         const VmSettings *vm_settings,
                         const GPtrArray *needs,
                         Mechanism mechanism,
                         Error *why);

/* The same on the target, once each need's `found` is filled in. With `consolidating`, an older QEMU is
 * refused too; it is false for a last resort. */
Refusal preflight_target(const Settings *settings,
                         const VmSettings *vm_settings,
                         const GPtrArray *needs,
                         Mechanism mechanism,
                         bool consolidating,
                         Error *why);

/* For preflight-new-vm.h: whether a host that has found this can start a VM with that need, which is not one
 * of storage. */
bool preflight_host_has(const Need *need, const char *found, Error *why);

/* Returns whether one of these needs may keep a VM from a mechanism, whatever the hosts have. */
bool preflight_rules_out_a_mechanism(const GPtrArray *needs);

/* Returns sentences on what a move by this mechanism changes about the VM, as a new string, or NULL. */
char *preflight_remark(const GPtrArray *needs, Mechanism mechanism);
