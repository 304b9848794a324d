/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

/* What larsd notes about a VM beyond its life: the costs and holds that were set on it, how often it has
 * been disturbed, where a drain took it from, and whether larsd has suspended it. Annotations are stored,
 * outlast a stop of the VM, and travel with it. */

#include "base/units.h"
#include "policy/settings/resources.h"

/* More controllers than anyone runs, and room for a name in reverse DNS. */
#define COSTS_PER_VM_MAX 64
#define COST_NAME_MAX 128
#define COST_MAX_USEC (100 * USEC_PER_YEAR)

/* A cost of this much is a hold: the VM isn't disturbed at any price. */
#define COST_HOLD USEC_INFINITY

/* A price that a controller or the operator has put on disturbing the VM. */
typedef struct Cost {
        char *name;
        usec_t amount_usec;  /* in host time */
        usec_t expires_usec; /* or USEC_INFINITY */
} Cost;

/* How far larsd has got with stopping or starting a VM outside a move: to make room, so that a drain
 * can migrate it, or because a drain can't. */
typedef enum SuspendState {
        SUSPEND_NONE,
        SUSPEND_STOPPING,       /* it is being saved or, if it was started paused from shut off, destroyed */
        SUSPEND_PREEMPTED,      /* it is saved, until there is room for it again */
        SUSPEND_RESUMING,       /* it is being started from that image */
        SUSPEND_STARTED_PAUSED, /* it was dormant, and is started paused so that it can be migrated */
        SUSPEND_PUTTING_AWAY,   /* a drain can't move it, so it is being saved or shut down */
        SUSPEND_PUT_AWAY,       /* that is done, and it waits for the end of maintenance */
        SUSPEND_BRINGING_BACK,  /* it is being made again what it was before */
} SuspendState;

/* In an Order, `expires_usec` counts from now and `disturbed_usec` back from now. */
typedef struct VmAnnotations {
        char *vm_id;
        char *name;
        Resources size;
        GPtrArray *costs; /* Cost */
        uint32_t disturbances;
        usec_t disturbed_usec; /* when it was last moved, resumed, or first asked to be put away */
        char *earlier_homes;   /* those that drains took it from before `home`, in order, with spaces between
                                */
        char *home;            /* the host that a drain took it from */
        SuspendState suspend_state;
        bool saved;     /* it is to be stopped by saving its memory, not by destroying it */
        bool preempted; /* it was saved to make room, and is resumed when there is room again */
        bool paused;    /* by the operator, when it was preempted */
        uint32_t priority;
        bool autostart;        /* it had autostart, which is off while it is put away */
        bool transient;        /* it had no definition, and has one only while it is put away */
        usec_t cancelled_usec; /* when the operator last cancelled its move, or 0 */
} VmAnnotations;

/* Returns whether a drain has put the VM away, or is doing or undoing that. */
static inline bool annotations_put_away(const VmAnnotations *annotations) {
        return annotations->suspend_state >= SUSPEND_PUTTING_AWAY;
}

extern const Names suspend_state_names;
extern const Schema cost_schema, annotations_schema;
