/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* Starts the moves and fallbacks of a drain's plan as they fall due, and judges what is left. */

#include "policy/reasons/drain-follow.h"

#include "policy/fleet/summaries.h"
#include "policy/move/mover.h"
#include "policy/move/slots.h"
#include "policy/reasons/proposal.h"
#include "policy/reasons/put-away.h"
#include "policy/reasons/score.h"
#include "policy/reasons/suspend.h"
#include "policy/rules/affinity.h"
#include "policy/rules/limits.h"

/* A drain is replanned this often while it waits for a deadline, and while a VM is due but can't go. */
#define REPLAN_USEC USEC_PER_MINUTE
#define RETRY_USEC (2 * USEC_PER_SEC)

/* A refusal that should pass by itself blocks a drain only when it has outlasted a survey. Peers that don't
 * tell their room when asked are given a pace more. */
#define BLOCKED_AFTER_USEC (10 * USEC_PER_SEC)

/* A VM is put away for a cause that may pass only when that has lasted this long. */
#define FALLBACK_PATIENCE_USEC USEC_PER_MINUTE

/* A move that waits this long for a crowded target's slot looks for another. */
#define QUEUE_PATIENCE_USEC (10 * USEC_PER_SEC)

static size_t start(Agent *agent, Vm *vm, const DrainStep *step) {
        _cleanup_list_ GPtrArray *vms = affinity_group_of(agent, vm, false);

        LIST_FOREACH(const Vm, member, vms)
                if (member->move)
                        return 0;

        /* An alternate would set space aside for disks that never come. */
        (void) propose_moves(agent,
                             REASON_DRAIN,
                             drainer_of(agent)->drain->id,
                             vms,
                             vm->settings->copy_disks ? &(TargetChoice){ step->choice.peer }
                                                      : &step->choice);
        return vms->len;
}

static size_t take_step(Agent *agent, const DrainStep *step) {
        Vm *vm = agent_vm(agent, step->vm_id);

        if (vm)
                return start(agent, vm, step);
        if (limits_check_host(agent, NULL) == REFUSAL_NONE)
                suspend_start_paused(agent, agent_dormant(agent, step->vm_id));
        return annotations_of(agent, step->vm_id)->suspend_state == SUSPEND_STARTED_PAUSED;
}

/* Gives a move that queues at a crowded target to one that isn't, if the other VMs leave room there. */
static void leave_queues(Agent *agent, const Drain *ahead) {
        LIST_FOREACH(Move, move, agent->moves) {
                if (move->reason != REASON_DRAIN || mover_queued_usec(agent, move) < QUEUE_PATIENCE_USEC)
                        continue;

                Vm *vm = agent_vm(agent, move->vm_id);
                if (!vm || list_length(vm->settings->affinity) > 0)
                        continue;

                _cleanup_plan_ Plan *plan = plan_new_without(agent, REASON_DRAIN, move);
                _cleanup_list_ GPtrArray *vms = affinity_group_of(agent, vm, false);
                TargetChoice best;

                LIST_FOREACH(const DrainStep, step, ahead->steps) {
                        const Vm *other = agent_vm(agent, step->vm_id);

                        if (other && !other->move)
                                plan_assign(plan, other, step->choice.peer);
                }
                if (plan_choose(plan, vms, score_default, NULL, &best, NULL) == REFUSAL_NONE &&
                    !profile_of(best.peer)->crowded && !streq(best.peer->name, move->peer) &&
                    profile_of(agent_peer(agent, move->peer))->crowded)
                        mover_cancel_move(agent, move, "Another target has a free slot.");
        }
}

/* What keeps a drain from being done. */
typedef struct Remainder {
        size_t open;     /* moves, and dormant VMs that are being started for one */
        size_t repeated; /* of those moves, the ones that have failed before */
        size_t waiting;  /* for their time, or for a slot */
        size_t saving;   /* VMs that are being put away so, and share this host's disk */
        size_t blocked;
        bool transient; /* some of those may be freed at any moment */
} Remainder;

static void count_blocked(Agent *agent, const DrainStep *step, Remainder *remainder) {
        bool due = step->start_usec <= agent->now_usec;

        /* Until its time has come, a VM may yet end or be freed. */
        remainder->waiting += !due;
        remainder->blocked += due;
        remainder->transient |= refusal_is_transient(step->refusal);
        if (agent_vm(agent, step->vm_id) &&
            (!refusal_is_transient(step->refusal) || drainer_of(agent)->drain->state == DRAIN_BLOCKED))
                suspend_give_up(agent, step->vm_id, step->detail);
}

static bool has_waited_enough(Agent *agent, const DrainStep *step) {
        const Refused *refused = drain_watch_refused(drainer_of(agent)->watch, step->vm_id);
        usec_t deadline_usec = drainer_of(agent)->drain->deadline_usec,
               waited_usec = agent->now_usec - refused->since_usec;

        if (!step->cause_may_pass)
                return true;
        if (deadline_usec > 0 &&
            usec_add(agent->now_usec + RETRY_USEC, step->duration_usec) >= deadline_usec)
                return waited_usec >= BLOCKED_AFTER_USEC;
        return waited_usec >= FALLBACK_PATIENCE_USEC && !agent->status.waking;
}

static void follow_fallback(Agent *agent, const DrainStep *step, Remainder *remainder) {
        remainder->waiting++;
        if (step->fallback == DRAIN_FALLBACK_NONE)
                return;
        if (step->start_usec > agent->now_usec || !has_waited_enough(agent, step) ||
            (step->fallback == DRAIN_FALLBACK_SAVE && remainder->saving >= agent->settings->slots))
                return;

        put_away_begin(agent, agent_vm(agent, step->vm_id), step->fallback);
        remainder->saving += step->fallback == DRAIN_FALLBACK_SAVE;
}

/* Another try at a move that has failed is no progress yet, so the drain stays blocked meanwhile. */
static bool has_failed(const Agent *agent, const char *vm_id) {
        const Refused *refused = drain_watch_refused(drainer_of(agent)->watch, vm_id);

        return refused && refused->failed;
}

static void follow_move(Agent *agent, const DrainStep *step, Remainder *remainder) {
        bool due = step->start_usec <= agent->now_usec, failed = has_failed(agent, step->vm_id);
        size_t started = 0;

        agent->status.backlog.moves++;
        agent->status.backlog.work_usec = usec_add(agent->status.backlog.work_usec, step->duration_usec);
        if (step->fate != FATE_MOVING &&
            remainder->open < (size_t) MOVES_PER_SLOT * agent->settings->slots &&
            (due || annotations_of(agent, step->vm_id)->suspend_state == SUSPEND_STARTED_PAUSED))
                started = take_step(agent, step);

        remainder->open += started;
        remainder->repeated += failed ? started : 0;
        remainder->blocked += failed && due;
        remainder->waiting += !failed || !due;
}

static void follow_step(Agent *agent, const DrainStep *step, Remainder *remainder) {
        Drainer *drainer = drainer_of(agent);

        drainer->due_usec =
                MIN(drainer->due_usec,
                    step->start_usec <= agent->now_usec ? agent->now_usec + RETRY_USEC : step->start_usec);
        if (step->fate == FATE_FALLBACK)
                follow_fallback(agent, step, remainder);
        else if (step->fate == FATE_BLOCKED)
                count_blocked(agent, step, remainder);
        else
                follow_move(agent, step, remainder);
}

static Remainder follow(Agent *agent, const Drain *plan) {
        Remainder remainder = { 0 };

        LIST_FOREACH(const Move, move, agent->moves)
                if (move_is_open(move) && !move->offer->trial && !move->unsettled) {
                        remainder.open++;
                        remainder.repeated += has_failed(agent, move->vm_id);
                }
        LIST_FOREACH(const AnnotationsEntry, entry, agent->annotations) {
                remainder.waiting += put_away_is_unfinished(agent, entry);
                remainder.saving += entry->annotations->saved &&
                                    annotations_being_put_away(agent, entry->annotations->vm_id);
        }

        agent->status.backlog = (Backlog){ .margin = slots_margin(agent->mover) };
        drainer_of(agent)->due_usec = agent->now_usec + REPLAN_USEC;

        /* The VMs whose moves have failed come last, so that they hold up no other. */
        for (int failed = 0; failed <= 1; failed++)
                LIST_FOREACH(const DrainStep, step, plan->steps)
                        if (step->fate != FATE_DORMANT && has_failed(agent, step->vm_id) == failed)
                                follow_step(agent, step, &remainder);
        return remainder;
}

/* Whether a VM has stopped in one of this drain's moves. The host may be empty, but the drain hasn't
 * succeeded, until the operator has seen that and asked again. */
static bool has_lost_a_vm(const Drain *drain) {
        LIST_FOREACH(const DrainStep, step, drain->steps)
                if (step->fate == FATE_ENDED && step->refusal == REFUSAL_FAILED &&
                    step->start_usec >= drain->started_usec)
                        return true;
        return false;
}

/* A VM that has just stopped may not be listed as dormant yet. Returns whether the drain would care. */
static bool awaits_listing(const Agent *agent) {
        LIST_FOREACH(const AnnotationsEntry, entry, agent->annotations)
                if (entry->annotations->suspend_state == SUSPEND_PUT_AWAY &&
                    !agent_dormant(agent, entry->annotations->vm_id))
                        return true;
        return drainer_of(agent)->drain->dormant_too;
}

static bool may_yet_pass(Agent *agent) {
        Drainer *drainer = drainer_of(agent);

        if (drainer->stuck_usec == 0) {
                drainer->stuck_usec = agent->now_usec;
                summaries_ask(agent);
        }
        if (agent->status.waking)
                return true;
        return drainer->drain->state != DRAIN_BLOCKED &&
               agent->now_usec <
                       drainer->stuck_usec + BLOCKED_AFTER_USEC +
                               (summaries_are_newer(agent, drainer->stuck_usec) ? 0 : agent->pace_usec);
}

static DrainState state_of(Agent *agent, const Remainder *remainder) {
        Drainer *drainer = drainer_of(agent);

        bool unlisted = agent->now_usec < drainer->stopped_usec + RETRY_USEC && awaits_listing(agent);
        if (unlisted)
                drainer->due_usec = MIN(drainer->due_usec, drainer->stopped_usec + RETRY_USEC);

        if (remainder->open > remainder->repeated || remainder->waiting > 0 || unlisted) {
                drainer->stuck_usec = 0;
                return DRAIN_RUNNING;
        }

        /* A saved or restarted VM is in no list while its move is stuck. */
        bool unsettled = false;
        LIST_FOREACH(const Move, move, agent->moves)
                unsettled |= move->unsettled;
        if (remainder->blocked == 0 && remainder->open == 0 && !unsettled)
                return has_lost_a_vm(drainer->drain) ? DRAIN_BLOCKED : DRAIN_DONE;

        return remainder->transient && may_yet_pass(agent) ? DRAIN_RUNNING : DRAIN_BLOCKED;
}

static void want_room(Agent *agent, const Drain *plan) {
        LIST_FOREACH(const DrainStep, step, plan->steps) {
                const Vm *vm = agent_vm(agent, step->vm_id);

                if (!vm || (step->refusal != REFUSAL_NO_ROOM && step->refusal != REFUSAL_NOT_TAKING))
                        continue;

                _cleanup_list_ GPtrArray *vms = affinity_group_of(agent, vm, false);
                agent_notify(agent,
                             (Notice){ NOTICE_ROOM_WANTED, .size = vms_size(vms), .reason = REASON_DRAIN });
        }
}

DrainState drain_follow(Agent *agent, const Drain *plan) {
        Drainer *drainer = drainer_of(agent);

        drain_watch_note(agent, drainer->watch, plan);
        Remainder remainder = follow(agent, plan);
        want_room(agent, plan);
        leave_queues(agent, plan);

        DrainState state = state_of(agent, &remainder);
        if (remainder.open > 0)
                drainer->due_usec = MIN(drainer->due_usec, agent->now_usec + RETRY_USEC);
        return state;
}

DrainState drain_wind_down(Agent *agent) {
        bool busy = false, unsettled = false;

        LIST_FOREACH(Move, move, agent->moves) {
                if (!move_is_open(move) || move_is_trial(move))
                        continue;
                if (!move->incoming && !move->unsettled && move->reason == REASON_DRAIN)
                        (void) mover_withdraw(agent, move, "The host's shutdown can't wait any longer.");
                busy |= !move->unsettled;
                unsettled |= move->unsettled;
        }
        LIST_FOREACH(const AnnotationsEntry, entry, agent->annotations)
                busy |= entry->annotations->saved &&
                        annotations_being_put_away(agent, entry->annotations->vm_id);

        agent->status.backlog = (Backlog){ 0 };
        if (busy) {
                (void) agent_reasons_due(agent, agent->now_usec + RETRY_USEC);
                return DRAIN_RUNNING;
        }
        return agent->vms->len > 0 || unsettled || has_lost_a_vm(drainer_of(agent)->drain) ? DRAIN_BLOCKED
                                                                                           : DRAIN_DONE;
}
