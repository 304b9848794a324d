/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

/* The answer to "larsctl why VM HOST": what keeps a VM from a peer, as far as is known here. */

#include "policy/core/context.h"

typedef struct TargetExplanation {
        Refusal refusal;
        /* With a refusal, its cause. Without one, why larsd wouldn't choose that peer by itself although the
         * operator may; or empty. */
        Error detail;
        Estimate estimate; /* without a refusal */
} TargetExplanation;

/* It changes nothing. */
TargetExplanation why_target(const Agent *agent, const Vm *vm, const Peer *peer);
