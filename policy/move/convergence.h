/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

/* Whether a transfer is getting anywhere. What remains to send says nothing about that: QEMU looks for dirty
 * pages only as a pass over the memory ends, so the figure falls to nearly nothing in each pass and jumps up
 * again. A migration converges if its passes get smaller, and it has stalled if it sends nothing. */

#include "policy/records/task.h"

/* How a transfer has gone so far. Initialise it to zero, with `sent_usec` set to its start. */
typedef struct Convergence {
        bool sending; /* it has begun, and has more to send */
        uint64_t bytes;
        usec_t sent_usec; /* when `bytes` last rose */

        /* Of the disks' mirror: the least that has remained, and `bytes` at that time */
        uint64_t least_remaining_bytes;
        uint64_t nearest_bytes;
        uint64_t pass;
        unsigned passes_seen;
        uint64_t pass_began_bytes; /* of memory */

        /* The last pass that was clearly smaller than the one noted here before it */
        uint64_t least_pass_bytes;
        uint64_t least_pass;
        usec_t least_usec;
} Convergence;

/* Updates `convergence` from an observation of a COPY_LEAVING. */
void convergence_note(Convergence *convergence, const Observation *copy, usec_t now_usec);

/* Returns for how long the migration may pause the guest by now. That rises in steps to MaxDowntime=. */
usec_t convergence_downtime_usec(const Convergence *convergence, const Offer *offer);

/* Returns REFUSAL_NONE for as long as the transfer makes headway, however slowly. Otherwise sets `why`. */
Refusal convergence_judge(const Convergence *convergence, const Offer *offer, usec_t now_usec, Error *why);
