/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

/* A drain, as it is stored and shown. */

#include "policy/fleet/targets.h"

typedef enum DrainState {
        DRAIN_NONE,
        DRAIN_RUNNING,
        DRAIN_BLOCKED, /* it keeps trying, but every VM that remains is blocked */
        DRAIN_DONE,
        DRAIN_CANCELLED,
} DrainState;

/* What a drain does with a VM, or has done. */
typedef enum Fate {
        FATE_MOVE, /* it will be moved at start_usec */
        FATE_END,  /* likewise, but it will probably have ended by then */
        FATE_MOVING,
        FATE_BLOCKED,
        FATE_DORMANT, /* shut off or saved, and left here */
        FATE_MOVED,
        FATE_ENDED,
        FATE_FALLBACK, /* it can't move, so it will be put away, or is being */
        FATE_PUT_AWAY,
} Fate;

typedef struct DrainStep {
        char *vm_id;
        char *vm_name;
        Fate fate;
        char *target;
        usec_t start_usec;
        usec_t duration_usec; /* predicted */
        double end_chance;    /* by start_usec */
        Refusal refusal;
        char *detail;       /* what holds it, or a warning */
        bool only_recalled; /* an earlier maintenance has moved it, so it is shown only in the recall */

        /* Not stored. */
        TargetChoice choice;    /* of a move that is yet to be made */
        Estimate estimate;      /* likewise */
        DrainFallback fallback; /* with FATE_FALLBACK: how, or DRAIN_FALLBACK_NONE once that has begun */
        size_t cause_offset;    /* where in `detail` it says why the VM can't move */
        bool cause_may_pass;    /* with FATE_FALLBACK: it is worth waiting a while first */
} DrainStep;

/* A drain as it is stored, and, with its future filled in, as it is shown. */
typedef struct Drain {
        uint64_t id;
        DrainState state;
        bool maintenance;
        bool for_shutdown;      /* a shutdown began the maintenance, so the next boot ends it */
        bool dormant_too;       /* it moves shut-off and saved VMs as well */
        DrainFallback fallback; /* for the VMs that have no DrainFallback= */
        usec_t started_usec;
        usec_t deadline_usec; /* 0 for at once */
        usec_t done_usec;     /* when it ended, or is expected to */
        usec_t recall_usec;   /* until when peers are asked to send its VMs back */
        GPtrArray *steps;     /* DrainStep: what has happened, then what is to come */
} Drain;

extern const Names drain_state_names, fate_names;
extern const Schema drain_step_schema, drain_schema;
