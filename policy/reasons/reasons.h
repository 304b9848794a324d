/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

/* Every reason to move a VM but consolidation, which is the planner's. A reason proposes VMs, targets and a
 * gain; rules filter, costs charge, and the mover carries out. docs/rules.md and docs/drain.md describe
 * them. */

#include "policy/move/mover.h"
#include "policy/records/decision.h"

/* --- Drains --- */

typedef enum DrainState {
        DRAIN_NONE,
        DRAIN_RUNNING,
        DRAIN_BLOCKED, /* it keeps trying, but all that remains is held */
        DRAIN_DONE,
        DRAIN_CANCELLED,
} DrainState;

typedef enum Fate {
        FATE_MOVE, /* it will be moved at start_usec */
        FATE_END,  /* likewise, but it will probably have ended by then */
        FATE_MOVING,
        FATE_BLOCKED,
        FATE_DORMANT, /* shut off or saved, and left here */
        FATE_MOVED,
        FATE_ENDED,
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
        char *detail; /* what holds it, or a warning */
} DrainStep;

/* A drain as it is stored, and, with its future filled in, as it is shown. */
typedef struct Drain {
        uint64_t id;
        DrainState state;
        bool maintenance;
        bool dormant_too; /* it moves shut-off and saved VMs as well */
        usec_t started_usec;
        usec_t deadline_usec; /* 0 for at once */
        usec_t done_usec;     /* when it ended, or is expected to */
        usec_t recall_usec;   /* until when peers are asked to send its VMs back */
        GPtrArray *steps;     /* DrainStep: what has happened, then what is to come */
} Drain;

extern const Names drain_state_names, fate_names;
extern const Schema drain_step_schema, drain_schema;

/* New records: the last drain as it stands, and what one begun now with these terms would do. */
Drain *drain_describe(const Agent *agent, usec_t now_usec);
Drain *drain_preview(const Agent *agent, usec_t now_usec, const RequestOptions *options);

/* The last drain without its future, which costs nothing. Its id is 0 if there has been none. */
const Drain *drain_stored(const Agent *agent);
bool drain_in_maintenance(const Agent *agent);

/* --- Making room --- */

typedef enum SearchState {
        SEARCH_ASKING,   /* hosts are naming their price */
        SEARCH_CLEARING, /* `host` is moving or suspending VMs */
        SEARCH_HELD,
        SEARCH_QUOTED, /* the end of a dry run */
        SEARCH_FAILED,
} SearchState;

/* A request for room, on the host where it was made. */
typedef struct RoomSearch {
        uint64_t id;
        SearchState state;
        Resources size;
        uint32_t priority;
        bool dry_run;
        char *host;
        double cost_seconds;
        uint32_t moves;
        uint32_t suspensions;
        usec_t hold_usec;  /* for how long the room is held once it is clear */
        usec_t ended_usec; /* when it was held, quoted or given up */
        char *detail;      /* which VMs make way, or why there is no room */
        VmSettings *vm;    /* of the one new VM that is being placed, for which nothing makes way; or NULL */
} RoomSearch;

extern const Names search_state_names;
extern const Schema search_schema, room_request_schema, room_answer_schema;

/* NULL if there is none, or it ended long ago. Don't keep it beyond the next step. */
const RoomSearch *room_search(const Agent *agent, uint64_t id);
/* Likewise, oldest first; NULL past the last. */
const RoomSearch *room_search_at(const Agent *agent, size_t index);

/* --- For anyone --- */

/* The decision in force of a reason other than consolidation or a drain, or NULL if it has nothing to say.
 */
const Decision *reasons_decision(const Agent *agent, Reason reason);

/* Whether the host has been overloaded for a sustained time. */
bool overload_is_sustained(const Agent *agent);

/* --- For the rest of policy/ --- */

Reasons *reasons_new(void);
void reasons_free(Reasons *reasons);
void reasons_restore(Agent *agent, const Drain *drain);

/* Something that they depend on has changed. */
void reasons_changed(Agent *agent);
void reasons_usage(Agent *agent, Vm *vm, const VmUsage *usage);
void reasons_memory_pressure(Agent *agent, double share);
/* A VM that no move has brought, and one that has ended or left. */
void reasons_vm_started(Agent *agent, const Vm *vm);
void reasons_vm_removed(Agent *agent, const Vm *vm);
void reasons_move_ended(Agent *agent, const Move *move);
/* How the move ends that has brought this VM: OUTCOME_PENDING until a VM that was saved is saved again.
 * `why` is empty, or says what became of it instead. */
Outcome slumber_arrival(Agent *agent, const char *vm_id, Error *why);
void reasons_task_done(Agent *agent, const TaskResult *result);
void reasons_message(Agent *agent, Peer *peer, const void *message);
/* Lowers `wake_usec` to when it wants to run again. Returns whether it did anything, which the planner may
 * have to hear of. */
bool reasons_run(Agent *agent, usec_t *wake_usec);

int drain_begin(Agent *agent, const RequestOptions *options, Answer *answer);
int drain_end(Agent *agent, const RequestOptions *options, Answer *answer);
/* What is left of the drain. */
Backlog drain_backlog(const Agent *agent);

int room_find(Agent *agent, const RequestOptions *options, Answer *answer);
int room_release(Agent *agent, uint64_t id, Answer *answer);
/* The room that is held for VMs yet to be started. */
Resources room_held(const Agent *agent);
/* The VmSettings of those of them that were placed here. The caller frees the array. */
GPtrArray *room_expected(const Agent *agent);
int place_find(Agent *agent, const VmInfo *info, const RequestOptions *options, Answer *answer);

/* Moves the VM, and those that it is kept with, to `target`, or to the best host if that is NULL. */
int reasons_move_party(Agent *agent, Vm *vm, Peer *target, Answer *answer);
/* Where that would be, or NULL. */
Peer *reasons_best_target(const Agent *agent, const Vm *vm);
