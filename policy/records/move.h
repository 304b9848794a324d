/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

/* The record of one move. Source and target each keep their own in their journal. docs/design/handover.md
 * describes the handover, and move/source.h and move/target.h are its two halves. */

#include "policy/records/annotations.h"
#include "policy/records/reason.h"
#include "policy/records/refusal.h"
#include "policy/records/vm.h"

/* How many more targets a drain asks beside its first choice. */
#define ALTERNATES_MAX 2

/* What is left of the job that a move belongs to. All zero if nobody waits for it. */
typedef struct Backlog {
        uint32_t moves;
        usec_t work_usec; /* predicted */
        double margin;    /* the factor by which stragglers inflate that */
} Backlog;

/* What a move is predicted to take. */
typedef struct Estimate {
        Mechanism mechanism;
        uint64_t bytes; /* that cross the link */
        uint64_t bytes_per_sec;
        usec_t duration_usec;
        usec_t downtime_usec;
} Estimate;

/* All that a target needs in order to judge a VM, and that either side needs to define and start it
 * again. It holds no secret. */
typedef struct VmManifest {
        char *vm_id;
        char *name;
        char *group;
        Resources size;
        bool persistent;
        bool autostart;
        bool paused;
        GPtrArray *needs; /* Need */
        char *definition; /* its persistent XML, or a transient VM's live XML */
        char *image_path; /* where suspend/resume saves it */
        char *snapshots;  /* and checkpoints, as agent/libvirt/snapshot-xml.h packs them; NULL if it has none
                           */

        Resources defined_size; /* that its next start gives it; zero if unknown */
        /* The source's hook holds back any start of the VM during the move, so larsd leaves its definition
         * and autostart as they are until the end. */
        bool guarded;
        bool passwords_changed; /* since the transfer began; `definition` doesn't show them */
} VmManifest;

/* What a source asks a target to take. */
typedef struct Offer {
        VmManifest *manifest;
        VmSettings *settings;
        Reason reason;
        Mechanism mechanism;
        bool trial; /* only asks whether the VM could come: books nothing, and changes nothing */
        bool age_known;
        usec_t age_usec;
        Demand demand;
        bool last_resort; /* an older QEMU will do */
        char *manager;    /* that will carry the move out, if not larsd */
} Offer;

typedef enum MoveState {
        MOVE_UNKNOWN, /* what a state from a newer release reads as */

        /* On the source */
        MOVE_INSPECTING,
        MOVE_OFFERED,
        MOVE_WAITING,      /* booked; waits for the rest of its plan, and for a slot */
        MOVE_STARTING,     /* the target checks its room again */
        MOVE_TRANSFERRING, /* migrating, saving or shutting down */
        MOVE_LOADING,      /* the target makes a paused copy of the saved or shut-off VM */
        MOVE_COMMITTING,   /* the source's copy can never run again */
        MOVE_RETURNING,    /* the VM is defined and run on the source again */
        MOVE_ABORTING,     /* the target is told to drop its copy and its booking */

        /* On the target */
        MOVE_PROBING,
        MOVE_BOOKED,
        MOVE_RECEIVING, /* a transfer may be under way, so no lease frees this booking */
        MOVE_ADOPTING,  /* committed: the copy is resumed and defined */
        MOVE_DROPPING,

        MOVE_DONE,
} MoveState;

typedef enum Outcome {
        OUTCOME_PENDING,
        OUTCOME_MOVED,
        OUTCOME_POSSIBLE,  /* of a trial */
        OUTCOME_REFUSED,   /* before any byte moved */
        OUTCOME_CANCELLED, /* the decision changed, or somebody changed the VM or took it elsewhere */
        OUTCOME_FAILED,    /* the VM runs on at the source */
        OUTCOME_STOPPED,   /* the VM stopped on the way; `detail` says where it is */
} Outcome;

typedef struct MoveProgress MoveProgress;

typedef struct Move {
        uint64_t id; /* random, and never 0 */
        bool incoming;
        char *peer;
        char *vm_id;
        char *vm_name;
        Reason reason;
        uint64_t plan_id;     /* moves of one plan are all booked before the first starts */
        uint64_t decision_id; /* of the Decision behind it, or 0 */
        /* Its manifest is NULL while inspecting, and history keeps that only for a VM that stopped. */
        Offer *offer;
        usec_t born_usec; /* the VM's, on this agent's clock */
        Estimate estimate;
        VmAnnotations *annotations; /* on the target: the VM's, until it has arrived */

        MoveState state;
        bool unsettled; /* it is stuck, and `detail` says why. larsd keeps trying; the operator may resolve
                           it */
        bool resolved;  /* the operator has done so */
        bool may_have_run; /* the VM may have run here since it was saved, loaded or copied */
        bool migrated;     /* libvirt says that this move's migration ended the source's copy */
        bool fresh;        /* the source's copy is known not to have run on after the transfer */
        bool keep_off;     /* nothing shows that larsd stopped the VM, so larsd doesn't start it */
        bool taken;       /* the VM may have run on the target, or been taken from there, unknown to larsd */
        bool leaves_mark; /* see Observation.marked; false for a move that an earlier release began */
        bool paused;      /* the operator has paused the VM, so it stays paused */
        bool acknowledged;   /* the source knows the outcome */
        bool arrived;        /* on the source: the target has taken the VM, even if it has stopped there */
        uint64_t log_bytes;  /* the size of libvirt's log of the VM on this host before the move */
        usec_t watched_usec; /* written by earlier releases, and only kept */

        Outcome outcome;
        Refusal refusal;
        char *detail; /* a sentence for the operator */
        char *remark; /* more sentences, which join `detail` when the move ends */

        usec_t created_usec;
        usec_t offered_usec; /* on the source; not stored */
        usec_t started_usec; /* the transfer; 0 before it */
        usec_t ended_usec;
        uint64_t bytes;       /* so far */
        usec_t duration_usec; /* of the transfer */
        usec_t stopped_usec;  /* since when the move has kept the guest from running, or 0 */
        usec_t downtime_usec; /* the sum of such periods that have ended; see move/downtime.h */

        /* Not stored */
        usec_t switchover_usec; /* libvirt's figure for a migration's pause, which omits the handover */
        bool durable;           /* the journal holds the move as it is now */
        MoveProgress *progress; /* the handover's timers and last observations, private to move/ */
} Move;

static inline bool move_is_live(const Move *move) {
        return move->estimate.mechanism == MECHANISM_LIVE;
}

/* Returns whether the VM's manager carries the move out, through MoveCommand=. */
static inline bool move_is_delegated(const Move *move) {
        return move->offer && !isempty(move->offer->manager);
}

static inline bool move_is_trial(const Move *move) {
        return move->offer && move->offer->trial;
}

/* Returns whether the move still has charge of its VM, so that no other may touch it. That lasts until
 * its end is durable, since a restart would otherwise take it up again. */
static inline bool move_is_open(const Move *move) {
        return move->state != MOVE_DONE || (move->started_usec > 0 && !move->durable);
}

extern const Names move_state_names, outcome_names;
extern const Schema backlog_schema, estimate_schema, manifest_schema, offer_schema, move_schema;

/* Whether it has just ended, with the VM on this host as its target. */
static inline bool move_has_brought_vm(const Move *move) {
        return move->incoming && move->state == MOVE_DONE && !move->acknowledged &&
               (move->outcome == OUTCOME_MOVED || move->outcome == OUTCOME_STOPPED);
}
