/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

/* Decides whether a drain puts away a VM that it can't move, and how. */

#include "policy/reasons/drain-record.h"
#include "policy/reasons/findings.h"

/* Take a step that is FATE_BLOCKED, and change it if a fallback applies. A running VM's becomes
 * FATE_FALLBACK, or is told why it can't. A dormant VM needs nothing done, so its step becomes FATE_DORMANT.
 */
void fallback_consider(
        const Agent *agent, const Drain *drain, const Vm *vm, const VmFindings *found, DrainStep *step);
void fallback_consider_dormant(const Agent *agent,
                               const Drain *drain,
                               const DormantVm *dormant,
                               DrainStep *step);

/* Returns how long it should take to put the VM away. */
usec_t fallback_duration_usec(const Vm *vm, DrainFallback how);
