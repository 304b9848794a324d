/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

/* Why consolidation's verdict on this host is what it is. explain.c puts each into words. */

#include "policy/records/decision.h"

typedef enum Rationale {
        RATIONALE_NO_LIBVIRT,
        RATIONALE_EMPTY,
        RATIONALE_ALONE,
        RATIONALE_FEW_BUSY,
        RATIONALE_RECEIVING,
        RATIONALE_JUST_NEEDED,
        RATIONALE_NEEDED,
        RATIONALE_CHEAPER_HOSTS,
        RATIONALE_NO_FIT,
        RATIONALE_NO_SPARE,
        RATIONALE_HALTED,
        RATIONALE_MAINTENANCE,
        RATIONALE_OTHER_GOAL,

        /* From here on the host is closed. */
        RATIONALE_NEXT_IN_LINE,

        /* From here on the fleet can do without it. */
        RATIONALE_BLOCKED,
        RATIONALE_NOT_LASTING,

        /* From here on it waits. */
        RATIONALE_ENDING,
        RATIONALE_LATER,
        RATIONALE_UNSURE,
        RATIONALE_HELD_BACK, /* by the model */
        RATIONALE_RESTING,
        RATIONALE_RATIONED,
        RATIONALE_NO_TARGET,
        RATIONALE_JOINING, /* for its peers to join up their free room */
        RATIONALE_SETTLING,
        RATIONALE_MEASURING,
        RATIONALE_RETRYING,

        /* From here on it moves. */
        RATIONALE_PAYS,
        RATIONALE_MOVING,
} Rationale;

/* Returns whether it says that the other hosts lack the room for this one's VMs. */
static inline bool rationale_is_about_room(Rationale rationale) {
        return (rationale >= RATIONALE_NEEDED && rationale <= RATIONALE_NO_SPARE) ||
               rationale == RATIONALE_NEXT_IN_LINE;
}

static inline bool rationale_is_closed(Rationale rationale) {
        return rationale >= RATIONALE_NEXT_IN_LINE;
}

static inline bool rationale_is_surplus(Rationale rationale) {
        return rationale >= RATIONALE_BLOCKED;
}

static inline Verdict rationale_verdict(Rationale rationale) {
        if (rationale >= RATIONALE_PAYS)
                return VERDICT_MOVE;
        return rationale >= RATIONALE_ENDING ? VERDICT_WAIT : VERDICT_STAY;
}
