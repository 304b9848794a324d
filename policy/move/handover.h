/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

/* What both halves of a move, source.h and target.h, work with: the move's progress, the journal, tasks
 * and timers. Each half is a function that looks at where a move stands and does whatever is due, so a
 * lost message, a failed task and a restart need no code of their own. */

#include "policy/core/context.h"
#include "policy/move/convergence.h"
#include "policy/move/message.h"

/* A move that waits this long for something that should take seconds is shown as unsettled. */
#define UNSETTLED_AFTER_USEC USEC_PER_MINUTE
/* How long a peer or a task may keep a move waiting that can still be given up. */
#define ANSWER_TIMEOUT_USEC (30 * USEC_PER_SEC)
/* A booking ends this long after the source was last heard, unless a transfer may be under way. */
#define LEASE_USEC USEC_PER_MINUTE

/* Whether Script= has agreed to a move. */
typedef enum ScriptConsent {
        CONSENT_UNASKED,
        CONSENT_ASKED,
        CONSENT_GIVEN,
        CONSENT_NEEDLESS,
} ScriptConsent;

/* What is known of a move beyond its journal entry, and so is lost at a restart. The members down to
 * `copy` are also zeroed at each change of state. */
struct MoveProgress {
        usec_t entered_usec;
        uint32_t succeeded; /* tasks, as 1 << TaskKind */
        uint32_t failed;
        uint32_t issued;
        TaskKind last_kind;
        usec_t repeat_usec; /* no task of that kind before this */
        usec_t retry_usec;  /* no task at all before this, since one failed */
        unsigned failures;
        usec_t send_usec; /* when to repeat the order or report */
        unsigned sends;
        Observation copy; /* the latest observation of this host's copy */

        uint32_t running; /* tasks */
        uint32_t stale;   /* running tasks whose observation will be out of date */
        usec_t issued_usec[TASK_KIND_COUNT];
        char *task_error;

        uint64_t token; /* of the write under way, or 0 */

        char *write_error;
        usec_t rewrite_usec;

        char *cause; /* the move's detail from before it was unsettled */
        bool restored;
        usec_t heard_usec;        /* from the peer */
        usec_t link_usec;         /* when the peer last came or went, or this record was made */
        TargetState target_state; /* as the target last reported it */
        bool gone;                /* libvirt or the kernel has reported the end of this host's copy */
        usec_t gone_usec;
        bool resumed; /* this host's copy has run, so if it is paused now, somebody wants it so */

        /* The VM as it was edited on the source after the offer, or NULL */
        VmManifest *edited;
        bool edits_arrived; /* the target has made those edits too */

        TargetFindings findings; /* the source has them from the target's reports */

        /* On the source */
        bool cancelled;
        ScriptConsent consent;
        bool commanded;                   /* MoveCommand= has been started */
        Peer *alternates[ALTERNATES_MAX]; /* other targets that have the offer */
        Peer *runner_up;                  /* the first of them that booked */
        Convergence convergence;
        usec_t allowed_usec; /* the downtime that the migration was last allowed, or 0 */
        bool owns_mark;      /* the VM's mark here has been seen to be this move's */
        /* `edited` only says that somebody has removed the definition that a migration left here */
        bool tidied;
        bool unrecorded;        /* the target says that it has no record of the transfer */
        bool may_be_retired;    /* a DISCARD may have undefined the VM without saying so */
        usec_t migrated_usec;   /* when the migration's call succeeded, or 0 */
        VmManifest *sent_edits; /* to a target that has the VM; only the first edits are sent */
        usec_t edits_usec;      /* when they were sent */
        bool target_edited;     /* the target has made edits, perhaps before this agent was restarted */
        Observation target;     /* the latest of the target's copy */

        /* On the target */
        size_t offer_bytes;
        GPtrArray *probed; /* Need, with what was found */
        uint64_t fetched_bytes;
        OrderStep step;    /* the furthest order heard */
        usec_t asked_usec; /* when the source first asked for a slot */
        Backlog backlog;
        unsigned overtaken;
        bool outage_told;  /* an order has said for how long the guest has stood still */
        bool was_whole;    /* the VM has been seen here as more than an arriving copy */
        bool was_dropping; /* it was in MOVE_DROPPING earlier, so may itself have destroyed a copy */
        bool handed_over;  /* the copy is a VM of this host now */
        bool edits_wanted; /* an order has brought edits, which are yet to be tried */
        bool forgotten;    /* the source has no record of the move */
        VmInfo *info;      /* libvirt's report of a copy that isn't handed over yet */
};

/* Returns whether `kind` is in a set of tasks, such as progress->running. */
static inline bool task_in(uint32_t tasks, TaskKind kind) {
        return tasks & (1U << kind);
}

/* Returns whether a QEMU process was seen for the VM. */
static inline bool copy_is_active(const Observation *copy) {
        return copy->state != COPY_UNKNOWN && copy->state != COPY_ABSENT;
}

/* Returns the latest state of this host's copy. An active copy without this move's stamp counts as
 * COPY_ABSENT. */
static inline CopyState stamped_state(const Move *move) {
        const Observation *copy = &move->progress->copy;

        return copy_is_active(copy) && copy->move_id != move->id ? COPY_ABSENT : copy->state;
}

/* Returns whether the source's hook holds back any start of the VM; see VmManifest. */
static inline bool move_is_guarded(const Move *move) {
        return move->offer->manifest->guarded;
}

/* Gives `move` its progress, and adds it to agent->moves, which takes over the caller's reference. */
void handover_add(Agent *agent, Move *move);

/* Writes the move to the journal; move->durable follows. A write that fails is repeated. */
void handover_persist(Agent *agent, Move *move);
/* Changes the move's state, resets its timers, and announces and journals it. */
void handover_enter(Agent *agent, Move *move, MoveState state);
/* Sets the move's refusal and the sentence that the operator is told. The move is no longer unsettled. */
void handover_explain(Move *move, Refusal refusal, const char *format, ...) _printf_(3, 4);
/* Shows the move to the operator as unsettled, until it changes state or is explained anew. */
void handover_unsettle(Agent *agent, Move *move, const char *format, ...) _printf_(3, 4);
/* Undoes handover_unsettle(), and restores the earlier sentence. */
void handover_settle(Move *move);
/* Adds a sentence to what the operator is told when the move ends. */
void handover_remark(Move *move, const char *format, ...) _printf_(2, 3);
/* Sets the outcome, adds the remarks to the sentence, and enters MOVE_DONE. */
void handover_finish(Agent *agent, Move *move, Outcome outcome);

/* Returns whether the time `usec` has come. If not, the mover will run then. */
bool handover_due(Agent *agent, usec_t usec);
/* Returns whether to repeat the order or report now. If so, it sets the time for the next repeat, after a
 * pause that grows. */
bool handover_send_due(Agent *agent, Move *move);

/* Starts the task unless another is in its way, or it is too soon after the last. Call it until it has had
 * its effect. */
void handover_task(Agent *agent, Move *move, TaskKind kind);

/* For both halves: repeats failed writes, flags a move that is stuck, and tidies up after one that is done.
 */
void handover_advance(Agent *agent, Move *move);

/* Takes an EVENT_STORED, and sets `durable` in the move whose write it was. */
void handover_stored(Agent *agent, uint64_t token, const char *error);
/* Takes a task's result into the move's progress, and hands it to the source or the target unless it is
 * out of date. */
void handover_task_done(Agent *agent, const TaskResult *result);
