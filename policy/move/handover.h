/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

/* What the two halves of the handover share. Each half is a function that looks at where a move stands and
 * does whatever is due, so a lost message, a failed task and a restart all need no code of their own.
 * handover.c gives them the means: the journal, tasks and timers. */

#include "policy/move/convergence.h"
#include "policy/move/message.h"
#include "policy/move/mover.h"

/* A move that waits this long for something that should take seconds is shown as unsettled. */
#define UNSETTLED_AFTER_USEC USEC_PER_MINUTE
/* How long a peer or a task may keep a move waiting that can still be given up. */
#define ANSWER_TIMEOUT_USEC (30 * USEC_PER_SEC)
/* A booking ends this long after the source was last heard, unless a transfer may be under way. */
#define LEASE_USEC USEC_PER_MINUTE

/* Of the operator's script, to a move. */
typedef enum ScriptConsent {
        CONSENT_UNASKED,
        CONSENT_ASKED,
        CONSENT_GIVEN,
        CONSENT_NEEDLESS,
} ScriptConsent;

/* Forgotten at a restart, and, down to `copy`, at each change of state. */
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
        Observation copy; /* the latest */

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
        TargetState target_state; /* the source: the target's last word; the target: its own */
        bool gone;                /* libvirt or the kernel has reported the end of this host's copy */
        usec_t gone_usec;
        bool resumed; /* this host's copy has run, so if it is paused now, somebody wants it so */

        /* The VM as it was edited on the source after the offer, or NULL */
        VmManifest *edited;
        bool edits_arrived; /* the target has made those edits too */

        /* On the source */
        bool cancelled;
        ScriptConsent consent;
        bool commanded;                   /* MoveCommand= has been started */
        Peer *alternates[ALTERNATES_MAX]; /* other targets that have the offer */
        Peer *runner_up;                  /* the first of them that booked */
        Convergence convergence;
        bool owns_mark;         /* the VM's mark here has been seen to be this move's */
        bool tidied;            /* `edited` only says that what a migration left here has been removed */
        bool unrecorded;        /* the target says that it has no record of the transfer */
        bool may_be_retired;    /* a DISCARD may have undefined the VM without saying so */
        usec_t migrated_usec;   /* when the migration's call succeeded, or 0 */
        VmManifest *sent_edits; /* to a target that has the VM; only the first edits are sent */
        usec_t edits_usec;      /* when */
        bool target_edited;     /* the target has made edits, perhaps before this agent was restarted */
        Observation target;     /* the latest of the target's copy */

        /* On the target */
        size_t offer_bytes;
        OrderStep step;    /* the furthest order heard */
        usec_t asked_usec; /* for a slot */
        Backlog backlog;
        unsigned overtaken;
        bool was_dropping; /* earlier, so the move itself may have destroyed a copy here */
        bool handed_over;  /* the copy is a VM of this host now */
        bool edits_wanted; /* an order has brought edits, which are yet to be tried */
        bool forgotten;    /* the source has no record */
        VmInfo *info;      /* libvirt's report of a copy that isn't handed over yet */
};

static inline bool task_in(uint32_t tasks, TaskKind kind) {
        return tasks & (1U << kind);
}

static inline bool copy_is_active(const Observation *copy) {
        return copy->state != COPY_UNKNOWN && copy->state != COPY_ABSENT;
}

/* The latest observation, in which an active copy that isn't this move's counts as none. */
static inline CopyState stamped_state(const Move *move) {
        const Observation *copy = &move->progress->copy;

        return copy_is_active(copy) && copy->move_id != move->id ? COPY_ABSENT : copy->state;
}

static inline bool move_is_guarded(const Move *move) {
        return move->offer->manifest->guarded;
}

/* --- handover.c --- */

/* Takes over `move`, and lists it. */
void handover_add(Agent *agent, Move *move);

/* Writes the move to the journal; move->durable follows. A write that fails is repeated. */
void handover_persist(Agent *agent, Move *move);
void handover_enter(Agent *agent, Move *move, MoveState state);
void handover_explain(Move *move, Refusal refusal, const char *format, ...) _printf_(3, 4);
/* Shows the move to the operator as unsettled, until it changes state or is explained anew. */
void handover_unsettle(Agent *agent, Move *move, const char *format, ...) _printf_(3, 4);
void handover_settle(Move *move);
/* Adds a sentence to what the operator is told when the move ends. */
void handover_remark(Move *move, const char *format, ...) _printf_(2, 3);
/* Enters MOVE_DONE. */
void handover_finish(Agent *agent, Move *move, Outcome outcome);

/* Whether `usec` has come. If not, the mover will run then. */
bool handover_due(Agent *agent, usec_t usec);
/* Whether to repeat the order or report now. The pauses between grow. */
bool handover_send_due(Agent *agent, Move *move);

/* Starts the task unless another is in its way, or it is too soon after the last. Call it until it has had
 * its effect. */
void handover_task(Agent *agent, Move *move, TaskKind kind);

/* For both halves: repeats failed writes, flags a move that is stuck, and tidies up after one that is done.
 */
void handover_advance(Agent *agent, Move *move);

void handover_stored(Agent *agent, uint64_t token, const char *error);
void handover_task_done(Agent *agent, const TaskResult *result);

/* --- offer.c: the source, until the transfer starts --- */

Move *
offer_create(Agent *agent, Vm *vm, const Peer *target, Reason reason, const Estimate *estimate, bool trial);
void offer_advance(Agent *agent, Move *move);
void offer_inspected(Agent *agent, Move *move, const TaskResult *result);
void offer_report(Agent *agent, Move *move, const Report *report);
/* Gives the move up, and remembers why for its target. */
void offer_refuse(Agent *agent, Move *move, Refusal refusal, const char *detail);
void offer_alternate_report(Agent *agent, Move *move, Peer *alternate, const Report *report);

/* --- source.c: the source, from the transfer on --- */

void source_advance(Agent *agent, Move *move);
void source_observed(Agent *agent, Move *move, const TaskResult *result);
void source_report(Agent *agent, Peer *peer, const Report *report);
void source_resolve(Agent *agent, Move *move, bool keep);
void source_send(Agent *agent, const Move *move, OrderStep step);
void source_send_to(Agent *agent, const Move *move, const char *peer, OrderStep step);
void source_finish(Agent *agent, Move *move, Outcome outcome);

void source_migrated_out(Agent *agent, const char *vm_id);
void source_vm_seen(Agent *agent, const VmInfo *info);
/* Returns whether a move's transfer accounts for it. */
bool source_vm_gone(Agent *agent, const char *vm_id, Ending ending, usec_t at_usec);

/* For the three files below. Repeats the order when that is due. */
void source_repeat(Agent *agent, Move *move, OrderStep step);
/* Notes that the move is to be given up. The first cause is the one that the operator is told. */
void source_fail(Move *move, Refusal refusal, const char *why);
/* Likewise, because of what somebody did: a clause such as "destroyed the VM". That is no failure. */
void source_withdraw(Move *move, const char *clause);
/* The clause for a start of the VM on the source. */
const char *source_restart_clause(const Move *move);

/* --- source-transfer.c: MOVE_TRANSFERRING and MOVE_LOADING --- */

void source_advance_transferring(Agent *agent, Move *move);
void source_transfer_observed(Agent *agent, Move *move, const TaskResult *result);
void source_advance_loading(Agent *agent, Move *move);

/* --- source-commit.c: MOVE_COMMITTING --- */

/* Without `fresh` this only tells the target that the copy here has ended, for a cause that isn't known. */
void source_commit(Agent *agent, Move *move, bool fresh);
void source_advance_committing(Agent *agent, Move *move);
void source_commit_observed(Agent *agent, Move *move, const TaskResult *result);
/* Fills in which edits TASK_DISCARD may pass over. */
void source_plan_discard(const Move *move, Task *task);

/* --- source-return.c: MOVE_RETURNING and MOVE_ABORTING --- */

void source_advance_returning(Agent *agent, Move *move);
void source_advance_aborting(Agent *agent, Move *move);

/* Fills in what TASK_ADOPT is to do on this host. */
void source_plan_adoption(const Move *move, Task *task);

/* --- booking.c: the target, until the transfer starts --- */

void booking_offered(Agent *agent, const Peer *peer, const Order *order);
void booking_probed(Agent *agent, Move *move, const TaskResult *result);
void booking_advance(Agent *agent, Move *move);

/* --- target.c: the target, from the transfer on --- */

void target_advance(Agent *agent, Move *move);
void target_observed(Agent *agent, Move *move, const TaskResult *result);
void target_order(Agent *agent, const Peer *peer, const Order *order);
void target_resolve(Agent *agent, Move *move, bool keep);
void target_finish(Agent *agent, Move *move, Outcome outcome);
/* Fills in what TASK_ADOPT is to do on this host. */
void target_plan_adoption(const Move *move, Task *task);

/* Whether this is a copy that a move hasn't handed over, and so no VM of this host. */
bool target_claims_copy(Agent *agent, const VmInfo *info);
void target_copy_gone(Agent *agent, const char *vm_id);

/* --- delegate.c: both hosts, from the transfer on, if a manager carries it out --- */

void delegate_advance(Agent *agent, Move *move);
void delegate_commanded(Move *move, const char *failure);
void delegate_report(Move *move, const Report *report);

/* --- mover.c --- */

/* Takes note of how an outgoing move ended: for the fuse, the estimates, its plan and its reason. */
void mover_ended(Agent *agent, Move *move);
void mover_measured(Agent *agent, const TaskResult *result);
