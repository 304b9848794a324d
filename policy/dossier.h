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

typedef enum Slumber {
        SLUMBER_AWAKE,
        SLUMBER_FALLING, /* it is to be saved or, if it was roused from being shut off, stopped */
        SLUMBER_ASLEEP,  /* it is preempted, until there is room */
        SLUMBER_WAKING,
        SLUMBER_ROUSED, /* it was dormant, and is started paused so that a drain can migrate it */
} Slumber;

/* In an Order, `expires_usec` counts from now and `disturbed_usec` back from now. */
struct Dossier {
        char *vm_id;
        char *name;
        Resources size;
        GPtrArray *costs; /* Cost */
        uint32_t disturbances;
        usec_t disturbed_usec; /* when it was last moved or woken */
        char *home;            /* the host that a drain took it from */

        Slumber slumber;
        bool saved;     /* its sleep keeps its memory */
        bool preempted; /* and ends when there is room */
        bool paused;    /* by the operator, when it was preempted */
        uint32_t priority;
};

/* A dossier, and what is under way for it. */
typedef struct Folder {
        Dossier *dossier;
        uint64_t token; /* of the write under way, or 0 */
        bool durable;
        bool busy;         /* with a task */
        usec_t retry_usec; /* of the write or the task */
        unsigned failures;
        char *error;      /* why the last of those failed */
        bool saved_again; /* the last task saved the VM */
        bool answered;    /* the task for this slumber has succeeded */
} Folder;

extern const Names slumber_names;
extern const Schema cost_schema, dossier_schema;

void folder_free(void *pointer);

/* NULL if there is nothing to note. */
Folder *dossier_folder(const Agent *agent, const char *vm_id);
/* An empty one in that case. */
const Dossier *dossier_of(const Agent *agent, const char *vm_id);

/* A copy to change, for dossier_put(), which takes it over. */
Dossier *dossier_edit(const Agent *agent, const char *vm_id);
void dossier_put(Agent *agent, Dossier *dossier);

void dossier_restore(Agent *agent, const Dossier *dossier);
void dossier_stored(Agent *agent, uint64_t token, const char *error);
/* Drops costs that have expired and dossiers of VMs that are gone. Returns when to run it again. */
usec_t dossiers_run(Agent *agent);

/* New records, for an Order and from one. */
Dossier *dossier_pack(const Agent *agent, const char *vm_id);
Dossier *dossier_unpack(const Agent *agent, const Dossier *packed);
/* Files the dossier that came with the move. */
void dossier_arrived(Agent *agent, const Move *move);

/* Of a VM that runs here or is dormant. An amount of 0 removes the cost. */
int dossier_set_cost(Agent *agent,
                     const char *vm_id,
                     const char *name,
                     usec_t amount_usec,
                     usec_t for_usec,
                     Error *error);

/* The first hold, or NULL. */
const Cost *dossier_hold(const Agent *agent, const char *vm_id);
/* What disturbing the VM is charged on top of the move itself: its named costs, and MigrationCost= for each
 * step of its Priority=. */
double dossier_charge_seconds(const Agent *agent, const Vm *vm);
