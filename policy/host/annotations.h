/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

/* Keeps the annotations of this host's VMs, stores them, and lets their costs expire. */

#include "policy/core/context.h"

/* A VM's annotations, with the write and the task that are under way for them. */
typedef struct AnnotationsEntry {
        VmAnnotations *annotations;
        uint64_t token;     /* of the write under way, or 0 */
        bool durable;       /* the store holds the annotations as they stand */
        bool busy;          /* with a task */
        usec_t retry_usec;  /* of the write or the task */
        usec_t issued_usec; /* when the last task began */
        unsigned failures;
        char *error;      /* why the last of those failed */
        bool saved_again; /* the last task saved the VM */
        bool answered;    /* the task for this SuspendState has succeeded */
        bool acted;       /* see TaskResult */
        bool starting;    /* it is SUSPEND_STARTED_PAUSED for "larsctl start", and not for a drain */
} AnnotationsEntry;

void annotations_entry_free(void *pointer);

/* Returns NULL if nothing is noted of the VM. */
AnnotationsEntry *annotations_entry(const Agent *agent, const char *vm_id);
/* Returns empty annotations in that case. */
const VmAnnotations *annotations_of(const Agent *agent, const char *vm_id);

/* Returns a copy to change and to pass to annotations_put(). */
VmAnnotations *annotations_edit(const Agent *agent, const char *vm_id);
/* Takes the reference over, stores the annotations, and wakes the reasons. */
void annotations_put(Agent *agent, VmAnnotations *annotations);

/* For EVENT_RESTORE and EVENT_STORED. */
void annotations_restore(Agent *agent, const VmAnnotations *annotations);
void annotations_stored(Agent *agent, uint64_t token, const char *error);
/* Drops costs that have expired and the annotations of VMs that are gone. Returns when to run it again. */
usec_t annotations_run(Agent *agent);

/* Return new records: the first with times relative to now, for an Order, and the second back from that. */
VmAnnotations *annotations_pack(const Agent *agent, const char *vm_id);
VmAnnotations *annotations_unpack(const Agent *agent, const VmAnnotations *packed);
/* Keeps the annotations that came with an incoming move, and counts the move in them. */
void annotations_arrived(Agent *agent, const Move *move);
/* Returns how the move ends that has brought this VM: OUTCOME_PENDING until a VM that was saved on the
 * source is saved here too. `why` is made empty, or says what became of the VM instead. */
Outcome annotations_arrival_outcome(const Agent *agent, const char *vm_id, Error *why);

/* Sets a named cost on a VM that runs here or is dormant; an amount of 0 removes it. A hold cancels the VM's
 * move, or returns -EBUSY if it comes too late. */
int annotations_set_cost(Agent *agent,
                         const char *vm_id,
                         const char *name,
                         usec_t amount_usec,
                         usec_t for_usec,
                         Error *error);
/* Returns whether "larsctl start" has charge of the VM. */
bool annotations_being_started(const Agent *agent, const char *vm_id);
/* Returns whether a drain is saving the VM or shutting it down, and hasn't given up on that. */
bool annotations_being_put_away(const Agent *agent, const char *vm_id);
/* Refuses for a while after the operator has cancelled the VM's move. */
Refusal annotations_check_cancelled(const Agent *agent, const char *vm_id, Error *why);
/* Refuses a move for this reason if larsd is stopping or starting the VM, or is to leave it alone. */
Refusal annotations_check_leave(const Agent *agent, const char *vm_id, Reason reason, Error *why);

/* Returns the VM's first hold, or NULL. */
const Cost *annotations_hold(const Agent *agent, const char *vm_id);
/* Returns what disturbing the VM is charged on top of the move itself: its named costs, and MigrationCost=
 * for each step of its Priority=. */
double annotations_charge_seconds(const Agent *agent, const Vm *vm);
