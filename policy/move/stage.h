/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

/* How far a move has got, for the operator. A move's state says what the handover must remember; its stage
 * says what it is doing or waiting for. A stage is worked out on request, and nothing decides by it. */

#include "policy/records/move.h"

/* The progress of a stage that has no measure. */
#define PROGRESS_UNKNOWN (-1.0)

typedef struct MoveStage {
        const char *name; /* a keyword of docs/bus.md */
        Error summary;    /* the stage in words, or the outcome; without a full stop */
        double progress;  /* of this stage, from 0 to 1, or PROGRESS_UNKNOWN */
        bool cancellable;
} MoveStage;

/* Returns the move's stage. A copy from the journal lacks the latest observations, so its stage follows from
 * its state alone. */
MoveStage move_stage(const Move *move);
