/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

/* Lets a test read consolidation's decision within an expression, without releasing it. */

#include "policy/reasons/consolidate/consolidate.h"

/* Returns what consolidate_describe() does. The result lasts for the next few calls. */
static inline const Decision *last_decision(const Agent *agent) {
        static Decision *kept[64];
        static size_t count;
        Decision **slot = &kept[count++ % ELEMENTSOF(kept)];

        record_unref(*slot);
        *slot = consolidate_describe(agent);
        return *slot;
}
