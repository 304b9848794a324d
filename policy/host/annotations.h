/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

/* What larsd notes about a VM beyond its life: the costs and holds that were set on it, how often it has
 * been disturbed, where a drain took it from, and whether larsd has put it to sleep. A dossier is stored,
 * outlasts a stop of the VM, and travels with it. */

#include "policy/agent.h"

/* More controllers than anyone runs, and room for a name in reverse DNS. */
#define COSTS_PER_VM_MAX 64
#define COST_NAME_MAX 128
#define COST_MAX_USEC (100 * USEC_PER_YEAR)

/* A cost of this much is a hold: the VM isn't disturbed at any price. */
#define COST_HOLD USEC_INFINITY

typedef struct Cost {
        char *name;
        usec_t amount_usec;  /* in host time */
        usec_t expires_usec; /* or USEC_INFINITY */
} Cost;

typedef enum SuspendState {
        SUSPEND_NONE,
        SUSPEND_STOPPING,  /* it is to be saved or, if it was roused from being shut off, stopped */
        SUSPEND_PREEMPTED, /* it is preempted, until there is room */
        SUSPEND_RESUMING,
        SUSPEND_STARTED_PAUSED, /* it was dormant, and is started paused so that a drain can migrate it */
} SuspendState;

/* In an Order, `expires_usec` counts from now and `disturbed_usec` back from now. */
struct VmAnnotations {
        char *vm_id;
        char *name;
        Resources size;
        GPtrArray *costs; /* Cost */
        uint32_t disturbances;
        usec_t disturbed_usec; /* when it was last moved or woken */
        char *home;            /* the host that a drain took it from */

        SuspendState suspend_state;
        bool saved;     /* its sleep keeps its memory */
        bool preempted; /* and ends when there is room */
        bool paused;    /* by the operator, when it was preempted */
        uint32_t priority;
};

/* A dossier, and what is under way for it. */
typedef struct AnnotationsEntry {
        VmAnnotations *annotations;
        uint64_t token; /* of the write under way, or 0 */
        bool durable;
        bool busy;         /* with a task */
        usec_t retry_usec; /* of the write or the task */
        unsigned failures;
        char *error;      /* why the last of those failed */
        bool saved_again; /* the last task saved the VM */
        bool answered;    /* the task for this slumber has succeeded */
} AnnotationsEntry;

extern const Names suspend_state_names;
extern const Schema cost_schema, annotations_schema;

void annotations_entry_free(void *pointer);

/* NULL if there is nothing to note. */
AnnotationsEntry *annotations_entry(const Agent *agent, const char *vm_id);
/* An empty one in that case. */
const VmAnnotations *annotations_of(const Agent *agent, const char *vm_id);

/* A copy to change, for annotations_put(), which takes it over. */
VmAnnotations *annotations_edit(const Agent *agent, const char *vm_id);
void annotations_put(Agent *agent, VmAnnotations *annotations);

void annotations_restore(Agent *agent, const VmAnnotations *annotations);
void annotations_stored(Agent *agent, uint64_t token, const char *error);
/* Drops costs that have expired and dossiers of VMs that are gone. Returns when to run it again. */
usec_t annotations_run(Agent *agent);

/* New records, for an Order and from one. */
VmAnnotations *annotations_pack(const Agent *agent, const char *vm_id);
VmAnnotations *annotations_unpack(const Agent *agent, const VmAnnotations *packed);
/* Files the dossier that came with the move. */
void annotations_arrived(Agent *agent, const Move *move);

/* Of a VM that runs here or is dormant. An amount of 0 removes the cost. */
int annotations_set_cost(Agent *agent,
                         const char *vm_id,
                         const char *name,
                         usec_t amount_usec,
                         usec_t for_usec,
                         Error *error);

/* The first hold, or NULL. */
const Cost *annotations_hold(const Agent *agent, const char *vm_id);
/* What disturbing the VM is charged on top of the move itself: its named costs, and MigrationCost= for each
 * step of its Priority=. */
double annotations_charge_seconds(const Agent *agent, const Vm *vm);
