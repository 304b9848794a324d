/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* Offers a VM to its target, and starts the transfer once it is booked and has a slot. */

#include "policy/move/offer.h"

#include "base/alloc.h"
#include "policy/fleet/targets.h"
#include "policy/host/backoff.h"
#include "policy/move/handover.h"
#include "policy/move/script.h"
#include "policy/move/slots.h"
#include "policy/move/source.h"
#include "policy/rules/estimate.h"
#include "policy/rules/limits.h"
#include "policy/rules/preflight.h"
#include "policy/rules/rules.h"

/* A VM that dirties more than this much of its share of the link gets the link to itself. */
#define SHARING_DIRTY_RATIO_MAX 0.5

/* How long the first choice has to answer, once an alternate target has booked. */
#define FIRST_CHOICE_USEC (2 * USEC_PER_SEC)

Move *
offer_create(Agent *agent, Vm *vm, const Peer *target, Reason reason, const Estimate *estimate, bool trial) {
        Move *move = record_new(&move_schema);
        Offer *offer = record_new(&offer_schema);

        *offer = (Offer){ .settings = record_ref(vm->settings),
                          .reason = reason,
                          .mechanism = estimate->mechanism,
                          .trial = trial,
                          .age_known = vm->life.age_known,
                          .manager = xstrdup(vm_manager(vm)) };
        *move = (Move){
                .id = random_u64(&agent->random) | 1,
                .peer = xstrdup(target->name),
                .vm_id = xstrdup(vm->life.vm_id),
                .vm_name = xstrdup(vm->info->name),
                .reason = reason,
                .offer = offer,
                .born_usec = vm->life.born_usec,
                .estimate = *estimate,
                .state = MOVE_INSPECTING,
                .refusal = REFUSAL_NONE,
                .created_usec = agent->now_usec,
        };
        move->plan_id = move->id;
        handover_add(agent, move);
        if (!trial)
                vm->move = move;
        return move;
}

/* --- Alternate targets. Only one target is ever told to begin, so there is never a second copy. --- */

static void tell_alternates(Agent *agent, Move *move, OrderStep step) {
        for (size_t i = 0; i < ALTERNATES_MAX; i++) {
                if (move->progress->alternates[i])
                        source_send_to(agent, move, move->progress->alternates[i]->name, step);
                if (step == STEP_ABORT)
                        move->progress->alternates[i] = NULL;
        }
}

static bool remove_alternate(MoveProgress *progress, const Peer *alternate) {
        for (size_t i = 0; i < ALTERNATES_MAX; i++)
                if (progress->alternates[i] == alternate) {
                        progress->alternates[i] = NULL;
                        return true;
                }
        return false;
}

static void booked(Agent *agent, Move *move) {
        tell_alternates(agent, move, STEP_ABORT);
        move->progress->heard_usec = agent->now_usec;
        handover_enter(agent, move, MOVE_WAITING);
        (void) handover_send_due(agent, move);
}

/* Makes an alternate the target. Returns false if none is left. */
static bool promote_alternate(Agent *agent, Move *move) {
        MoveProgress *progress = move->progress;
        Peer *alternate = progress->runner_up;

        for (size_t i = 0; !alternate && i < ALTERNATES_MAX; i++)
                alternate = progress->alternates[i];
        if (!alternate)
                return false;

        source_send(agent, move, STEP_ABORT);
        (void) remove_alternate(progress, alternate);
        set_string(&move->peer, alternate->name);
        if (TAKE_PTR(progress->runner_up))
                booked(agent, move);
        return true;
}

static void
remember_refusal(Agent *agent, const Move *move, const char *peer, const Report *report, Error *why) {
        Vm *vm = agent_vm(agent, move->vm_id);

        error_format(why, "%s refuses: %s", peer, strempty(report->detail));
        if (vm && !move_is_trial(move))
                backoff_remember(agent,
                                 vm,
                                 peer,
                                 move->estimate.mechanism,
                                 report->refusal == REFUSAL_NONE ? REFUSAL_OTHER : report->refusal,
                                 why->message);
}

void offer_alternate_report(Agent *agent, Move *move, Peer *alternate, const Report *report) {
        MoveProgress *progress = move->progress;
        bool racing = false;

        for (size_t i = 0; move->state == MOVE_OFFERED && i < ALTERNATES_MAX; i++)
                racing |= progress->alternates[i] == alternate;

        if (report->target_state == TARGET_BOOKED && !racing)
                source_send_to(agent, move, alternate->name, STEP_ABORT);
        else if (report->target_state == TARGET_BOOKED && !progress->runner_up) {
                progress->runner_up = alternate;
                agent->mover_wake_usec = 0;
        } else if (report->target_state == TARGET_DROPPED && racing) {
                remember_refusal(agent, move, alternate->name, report, &(Error){ "" });
                (void) remove_alternate(progress, alternate);
                if (progress->runner_up == alternate)
                        progress->runner_up = NULL;
        }
}

/* --- The offer --- */

static void give_up(Agent *agent, Move *move, Outcome outcome) {
        if (move->state != MOVE_INSPECTING) {
                source_send(agent, move, STEP_ABORT);
                tell_alternates(agent, move, STEP_ABORT);
        }
        source_finish(agent, move, outcome);
}

/* `peer` is NULL if the cause lies with the VM, so that every target would refuse it. */
static void refused(Agent *agent, Move *move, const char *peer, Refusal refusal, const char *detail) {
        Vm *vm = agent_vm(agent, move->vm_id);

        if (vm && !move_is_trial(move))
                backoff_remember(agent, vm, peer, move->estimate.mechanism, refusal, detail);
        handover_explain(move, refusal, "%s", detail);
        give_up(agent, move, OUTCOME_REFUSED);
}

void offer_refuse(Agent *agent, Move *move, Refusal refusal, const char *detail) {
        Vm *vm = agent_vm(agent, move->vm_id);

        handover_explain(move, refusal, "%s", detail);
        if (vm)
                backoff_remember_failure(agent, vm, move->peer, move);
        give_up(agent, move, OUTCOME_REFUSED);
}

static void cancelled(Agent *agent, Move *move, const char *detail) {
        handover_explain(move, REFUSAL_STALE, "%s", detail);
        give_up(agent, move, OUTCOME_CANCELLED);
}

static void complete_offer(Agent *agent, Move *move, const Vm *vm, const VmManifest *inspected) {
        Offer *offer = record_copy(move->offer);

        record_unref(offer->manifest);
        offer->manifest = record_copy(inspected);
        set_string(&offer->manifest->group, vm->life.group);
        offer->mechanism = move->estimate.mechanism;
        /* A restarted VM has the size of its definition, whatever it has now. */
        if (offer->mechanism == MECHANISM_RESTART && inspected->defined_size.vcpus > 0)
                offer->manifest->size = inspected->defined_size;
        offer->demand = vm->demand;
        OlderQemu older_qemu = reason_info(move->reason)->older_qemu;
        offer->last_resort = older_qemu == OLDER_QEMU_ALLOWED || (older_qemu == OLDER_QEMU_LAST_RESORT &&
                                                                  backoff_has_older_qemu(vm, move->peer));
        offer->age_usec = usec_sub(agent->now_usec, move->born_usec);
        record_unref(move->offer);
        move->offer = offer;
        move->offered_usec = agent->now_usec;
        move->paused = inspected->paused;
}

/* Estimates the move again, with its mechanism and its share of the link. Returns false if that has ended
 * it. */
static bool estimate_or_refuse(Agent *agent, Move *move, const Vm *vm, const GPtrArray *needs) {
        Error why;

        Refusal refusal = estimate_move(agent,
                                        vm,
                                        needs,
                                        move->estimate.mechanism,
                                        move->estimate.bytes_per_sec,
                                        &move->estimate,
                                        &why);
        if (refusal != REFUSAL_NONE)
                refused(agent, move, move->peer, refusal, why.message);
        return refusal == REFUSAL_NONE;
}

void offer_try(Agent *agent, Move *move, const Vm *vm, const VmManifest *manifest) {
        if (!estimate_or_refuse(agent, move, vm, manifest->needs))
                return;
        complete_offer(agent, move, vm, manifest);
        handover_enter(agent, move, MOVE_OFFERED);
}

void offer_inspected(Agent *agent, Move *move, const TaskResult *result) {
        Vm *vm = agent_vm(agent, move->vm_id);
        const Peer *target = agent_peer(agent, move->peer);
        Mechanism mechanism = move->estimate.mechanism;
        Error why;

        if (!vm) {
                cancelled(agent, move, "The VM has left this host.");
                return;
        }
        if (!isempty(result->error) || !result->manifest) {
                refused(agent, move, NULL, REFUSAL_BUSY, strempty(result->error));
                return;
        }

        const GPtrArray *needs = result->manifest->needs;
        Refusal refusal = preflight_source(agent->settings, vm->settings, needs, mechanism, &why);
        if (refusal == REFUSAL_NONE)
                refusal = estimate_move(agent,
                                        vm,
                                        needs,
                                        mechanism,
                                        estimate_bandwidth(agent, target, move->reason),
                                        &move->estimate,
                                        &why);
        if (refusal == REFUSAL_NONE) {
                complete_offer(agent, move, vm, result->manifest);
                handover_enter(agent, move, MOVE_OFFERED);
                return;
        }

        /* Now that more is known, another mechanism may do. So may another target, if this one's link is too
         * slow. */
        backoff_remember(
                agent, vm, refusal == REFUSAL_TOO_BUSY ? move->peer : NULL, mechanism, refusal, why.message);
        _cleanup_plan_ Plan *plan = plan_new_without(agent, move->reason, move);
        if (plan_assess_vm(plan, vm, target, &move->estimate, NULL) == REFUSAL_NONE) {
                handover_enter(agent, move, MOVE_INSPECTING);
                return;
        }
        handover_explain(move, refusal, "%s", why.message);
        give_up(agent, move, OUTCOME_REFUSED);
}

static bool holds_slot(const Move *move) {
        return !move->incoming && !move->unsettled && move->state >= MOVE_STARTING &&
               move->state <= MOVE_LOADING;
}

/* Returns whether the move's turn has come, and if so gives it its share of the link. */
static bool take_slot(Agent *agent, Move *move, const Vm *vm) {
        uint64_t budget = estimate_bandwidth(agent, agent_peer(agent, move->peer), move->reason), taken = 0;
        size_t active = 0, waiting = 0, slots = agent->settings->slots;

        LIST_FOREACH(const Move, other, agent->moves) {
                bool in_plan = !other->incoming && other->plan_id == move->plan_id;

                /* A host half emptied saves nothing, so the whole plan is booked first. It runs in order. */
                if (in_plan && (other->state < MOVE_WAITING || other->progress->cancelled))
                        return false;
                if (in_plan && other->state == MOVE_WAITING && waiting++ == 0 && other != move)
                        return false;
                if (holds_slot(other)) {
                        active++;
                        taken += other->estimate.bytes_per_sec;

                        /* A drain doesn't wait for a straggler: it may use one slot more than is
                         * configured. */
                        if (reason_info(move->reason)->evacuates && slots_is_straggler(agent, other))
                                slots = agent->settings->slots + 1;
                }
        }
        if (active >= slots ||
            (reason_info(move->reason)->automatic && !handover_due(agent, limits_next_start(agent, NULL))))
                return false;

        size_t sharers =
                reason_info(move->reason)->evacuates ? agent->status.backlog.moves : active + waiting;
        uint64_t share = budget / MAX(MIN(agent->settings->slots, sharers), 1);
        if (move_is_live(move) && vm->dirty_bytes_per_sec > SHARING_DIRTY_RATIO_MAX * (double) share)
                share = budget;

        /* The operator's moves needn't wait for bandwidth, unless there is a cap to keep. */
        if (active > 0 && (reason_info(move->reason)->automatic || agent->settings->max_bytes_per_sec > 0)) {
                uint64_t left = budget - MIN(budget, taken);

                if (left < share / 2 || (share == budget && left < share))
                        return false;
                share = MIN(share, left);
        }
        move->estimate.bytes_per_sec = MAX(share, 1);
        return true;
}

static bool is_still_wanted(Agent *agent, const Move *move, const Vm *vm, Error *why) {
        if (rules_leave(agent, vm, move->reason, why) != REFUSAL_NONE ||
            (!reason_info(move->reason)->ignores_pause && limits_check_host(agent, why) != REFUSAL_NONE))
                return false;
        if (!streq(strempty(vm_manager(vm)), strempty(move->offer->manager)))
                return error_set(why, false, "The VM's manager has changed.");
        if (!reason_info(move->reason)->automatic)
                return agent->confirm_move(agent, move, why);
        if (agent->settings->mode != MODE_ACT)
                return error_set(why, false, "The mode has changed to advise.");
        return limits_in_window(agent, why) && agent->confirm_move(agent, move, why);
}

static void start_transfer(Agent *agent, Move *move) {
        const Vm *vm = agent_vm(agent, move->vm_id);
        Error why;

        if (!vm || move->progress->cancelled) {
                cancelled(agent, move, move->detail ? move->detail : "The VM has left this host.");
                return;
        }
        if (!is_still_wanted(agent, move, vm, &why)) {
                cancelled(agent, move, why.message);
                return;
        }
        if (!estimate_or_refuse(agent, move, vm, move->offer->manifest->needs))
                return;

        move->leaves_mark = true;
        move->started_usec = move->progress->convergence.sent_usec = agent->now_usec;
        handover_enter(agent, move, MOVE_TRANSFERRING);
}

void offer_report(Agent *agent, Move *move, const Report *report) {
        Error why;

        if (report->target_state == TARGET_DROPPED) {
                remember_refusal(agent, move, move->peer, report, &why);
                if (move->state == MOVE_OFFERED && promote_alternate(agent, move))
                        return;
                handover_explain(move,
                                 report->refusal == REFUSAL_NONE ? REFUSAL_OTHER : report->refusal,
                                 "%s",
                                 why.message);
                give_up(agent, move, OUTCOME_REFUSED);
        } else if (report->target_state == TARGET_UNKNOWN && move->state > MOVE_OFFERED)
                cancelled(agent, move, "The booking has ended.");
        else if (report->target_state == TARGET_POSSIBLE && move_is_trial(move)) {
                handover_explain(move, REFUSAL_NONE, "%s", strempty(report->detail));
                source_finish(agent, move, OUTCOME_POSSIBLE);
        } else if (report->target_state == TARGET_BOOKED && move->state == MOVE_OFFERED &&
                   !move_is_trial(move))
                booked(agent, move);
        else if (report->target_state == TARGET_READY && move->state == MOVE_STARTING &&
                 script_consents(agent, move))
                start_transfer(agent, move);
}

/* A manager prepares the target itself, so the offer lists no needs. */
static void offer_uninspected(Agent *agent, Move *move, const Vm *vm) {
        _cleanup_record_ VmManifest *manifest = record_new(&manifest_schema);

        *manifest = (VmManifest){ .vm_id = xstrdup(move->vm_id),
                                  .name = xstrdup(move->vm_name),
                                  .size = vm->info->size,
                                  .persistent = vm->info->persistent,
                                  .paused = vm->info->paused };
        complete_offer(agent, move, vm, manifest);
        handover_enter(agent, move, MOVE_OFFERED);
}

static void advance_inspecting(Agent *agent, Move *move, const Vm *vm) {
        if (move_is_delegated(move))
                offer_uninspected(agent, move, vm);
        else if (handover_due(agent, move->progress->entered_usec + ANSWER_TIMEOUT_USEC))
                refused(agent, move, NULL, REFUSAL_BUSY, "libvirt doesn't answer for this VM.");
        else
                handover_task(agent, move, TASK_INSPECT);
}

void offer_advance(Agent *agent, Move *move) {
        const MoveProgress *progress = move->progress;
        const Vm *vm = agent_vm(agent, move->vm_id);
        Error why;

        if (progress->cancelled)
                cancelled(agent, move, strempty(move->detail));
        else if (!vm && !(move_is_trial(move) && move->state == MOVE_OFFERED))
                cancelled(agent, move, "The VM has left this host.");
        else if (move->state == MOVE_INSPECTING)
                advance_inspecting(agent, move, vm);
        else if (move->state == MOVE_OFFERED && progress->runner_up &&
                 handover_due(agent, progress->entered_usec + FIRST_CHOICE_USEC))
                (void) promote_alternate(agent, move);
        else if (move->state == MOVE_WAITING && reason_info(move->reason)->automatic &&
                 !limits_in_window(agent, &why))
                cancelled(agent, move, why.message);
        else if (handover_due(agent,
                              (move->state == MOVE_OFFERED ? progress->entered_usec : progress->heard_usec) +
                                      ANSWER_TIMEOUT_USEC)) {
                error_format(&why, "%s doesn't answer.", move->peer);
                refused(agent, move, move->peer, REFUSAL_UNREACHABLE, why.message);
        } else if (move->state == MOVE_WAITING && take_slot(agent, move, vm)) {
                if (reason_info(move->reason)->automatic)
                        limits_count_start(agent);
                handover_enter(agent, move, MOVE_STARTING);
        } else if (handover_send_due(agent, move)) {
                /* Until Script= has agreed, repeating the offer keeps the booking alive. */
                bool begins = move->state == MOVE_STARTING && script_consents(agent, move);

                source_send(agent, move, begins ? STEP_BEGIN : STEP_OFFER);
                tell_alternates(agent, move, STEP_OFFER);
        }
}
