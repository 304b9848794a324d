/* SPDX-License-Identifier: LGPL-2.1-or-later */
#include <math.h>

#include "base/alloc.h"
#include "policy/fleet/profile.h"
#include "policy/host/annotations.h"
#include "policy/reasons/state.h"
#include "policy/rules/rules.h"

/* A gain counts for a day at most, since load and rules change. */
#define HORIZON_SECONDS 86400.0
/* Survival is integrated over this many doubling steps, down from the horizon. */
#define LASTING_STEPS 14

Reasons *reasons_new(void) {
        Reasons *reasons = new0(Reasons, 1);

        reasons->starts = g_array_new(false, false, sizeof(usec_t));
        reasons->drain = record_new(&drain_schema);
        reasons->hunts = g_ptr_array_new_with_free_func(hunt_free);
        reasons->claims = g_ptr_array_new_with_free_func(claim_free);
        return reasons;
}

void reasons_free(Reasons *reasons) {
        for (Reason reason = 0; reason < REASON_COUNT; reason++)
                record_unref(reasons->decisions[reason]);
        record_unref(reasons->profile);
        record_unref(reasons->drain);
        g_array_unref(reasons->starts);
        list_clear(&reasons->hunts);
        list_clear(&reasons->claims);
        free(reasons);
}

void reasons_restore(Agent *agent, const Drain *drain) {
        record_assign(&agent->reasons->drain, drain);
}

/* --- Parties --- */

double party_cost_seconds(const Agent *agent, const GPtrArray *party) {
        double seconds = 0;

        LIST_FOREACH(const Vm, vm, party)
                seconds += forecast_cost_seconds(agent, vm);
        return seconds;
}

Resources party_size(const GPtrArray *party) {
        Resources size = { 0 };

        LIST_FOREACH(const Vm, vm, party)
                size = resources_add(size, vm->life.size);
        return size;
}

Demand party_demand(const GPtrArray *party) {
        Demand demand = { 0 };

        LIST_FOREACH(const Vm, vm, party)
                demand = demand_sum(demand, vm->demand);
        return demand;
}

double party_lasting_seconds(const Agent *agent,
                             const GPtrArray *party,
                             double (*weight)(const void *data, double seconds),
                             const void *data) {
        double sum = 0;

        for (int step = 0; step < LASTING_STEPS; step++) {
                double to = ldexp(HORIZON_SECONDS, -step), from = step == LASTING_STEPS - 1 ? 0 : to / 2;
                double middle = (from + to) / 2;

                sum += (to - from) * (weight ? weight(data, middle) : 1) *
                       lifetime_survival(agent, party->pdata[0], agent->now_usec, usec_from_seconds(middle));
        }
        return sum;
}

uint64_t reasons_propose(
        Agent *agent, Reason reason, uint64_t decision_id, const GPtrArray *party, Peer *const *targets) {
        _cleanup_free_ PlannedMove *proposals = new0(PlannedMove, party->len);

        LIST_FOREACH(Vm, vm, party)
                proposals[vm_index] = (PlannedMove){ vm, targets[0] };
        /* A party's VMs could each be won by another host. */
        for (size_t i = 0; party->len == 1 && i < ALTERNATES_MAX && targets[i + 1]; i++)
                proposals[0].alternates[i] = targets[i + 1];

        mover_propose(agent, reason, decision_id, proposals, party->len);
        return proposals[0].vm->move->id;
}

/* --- Decisions --- */

void motion_done(Proposal *motion) {
        list_clear(&motion->party);
}

bool reasons_may_plan(Agent *agent, Reason reason) {
        LIST_FOREACH(const Move, move, agent->moves)
                if (!move->incoming && move->reason == reason && move->state != MOVE_DONE)
                        return false;
        return reasons_due(agent, agent->reasons->retry_usec[reason]);
}

static Decision *
decision_of(const Agent *agent, Reason reason, const Proposal *motion, const char *obstacle) {
        Decision *decision = record_new(&decision_schema);
        bool acts = agent->settings->mode == MODE_ACT;

        *decision = (Decision){
                .reason = reason,
                .time_usec = agent->now_usec,
                .trigger = TRIGGER_VM_CHANGED,
                .benefit_seconds = motion->gain_seconds,
                .cost_seconds = motion->cost_seconds,
                .probability = motion->target ? 0 : 1,
                .verdict = VERDICT_STAY,
        };
        if (!motion->target) {
                decision->explanation = xstrdup(motion->why.message);
                decision->outcome = xstrdup("stayed");
        } else if (obstacle) {
                decision->verdict = VERDICT_WAIT;
                decision->explanation = xasprintf("%s %s", motion->why.message, obstacle);
                decision->outcome = xstrdup("stayed");
        } else {
                decision->verdict = VERDICT_MOVE;
                decision->explanation = xasprintf(
                        "%s%s", motion->why.message, acts ? "" : " Nothing is moved, since Mode=advise.");
                decision->outcome = xstrdup(acts ? "moving" : "advised");
        }

        LIST_FOREACH(const Vm, vm, motion->party) {
                Choice *choice = record_new(&choice_schema);

                *choice = (Choice){ xstrdup(vm->life.vm_id),
                                    xstrdup(vm->life.name),
                                    xstrdup(motion->target ? motion->target->name : NULL),
                                    forecast_cost_seconds(agent, vm) };
                list_append(&decision->choices, choice);
        }
        return decision;
}

void reasons_decide(Agent *agent, Reason reason, const Proposal *motion) {
        Reasons *reasons = agent->reasons;
        const Decision *old = reasons->decisions[reason];
        Error obstacle;

        bool ready = mover_ready(agent, &obstacle) == REFUSAL_NONE &&
                     rules_next_start(agent, &obstacle) <= agent->now_usec;
        _cleanup_record_ Decision *decision =
                decision_of(agent, reason, motion, ready ? NULL : obstacle.message);
        bool moves = decision->verdict == VERDICT_MOVE && agent->settings->mode == MODE_ACT;

        if (moves || !old || old->verdict != decision->verdict)
                planner_record(agent, decision);
        else
                decision->id = old->id;
        record_assign(&reasons->decisions[reason], decision);

        if (moves)
                (void) reasons_propose(
                        agent, reason, decision->id, motion->party, (Peer *[]){ motion->target, NULL });
        reasons->retry_usec[reason] = agent->now_usec + MIN(RECONSIDER_USEC, 8 * planner_pace_usec(agent));
        (void) reasons_due(agent, reasons->retry_usec[reason]);
}

void reasons_rest(Agent *agent, Reason reason) {
        record_assign(&agent->reasons->decisions[reason], NULL);
}

const Decision *reasons_decision(const Agent *agent, Reason reason) {
        return agent->reasons->decisions[reason];
}

static void record_outcome(Agent *agent, const Move *move) {
        Decision **latest = &agent->reasons->decisions[move->reason];

        if (!*latest || (*latest)->id != move->decision_id)
                return;

        _cleanup_record_ Decision *decision = record_copy(*latest);
        set_string(&decision->outcome, name_of(&outcome_names, (int) move->outcome));
        planner_record(agent, decision);
        record_assign(latest, decision);

        /* Summaries and readings need time to show the move. */
        agent->reasons->retry_usec[move->reason] = agent->now_usec + 2 * planner_pace_usec(agent);
}

/* --- News --- */

void reasons_changed(Agent *agent) {
        agent->reasons->wake_usec = agent->reasons->drain_due_usec = 0;
}

void reasons_vm_started(Agent *agent, const Vm *vm) {
        claims_vm_started(agent, vm);
}

void reasons_vm_removed(Agent *agent, const Vm *vm) {
        /* A move tells of its own end, and a VM that was roused is only dormant again. */
        if (drain_is_running(agent) && !(vm->move && vm->move->started_usec > 0) &&
            annotations_of(agent, vm->life.vm_id)->suspend_state == SUSPEND_NONE)
                drain_note(agent,
                           &(DrainStep){ vm->life.vm_id,
                                         vm->life.name,
                                         vm->life.ending == ENDING_MIGRATED ? FATE_MOVED : FATE_ENDED,
                                         .refusal = REFUSAL_NONE });
        if (vm->life.ending != ENDING_MIGRATED)
                agent->reasons->stopped_usec = agent->now_usec;
        reasons_changed(agent);
}

void reasons_move_ended(Agent *agent, const Move *move) {
        const VmAnnotations *before = annotations_of(agent, move->vm_id);
        bool moved = move->outcome == OUTCOME_MOVED;
        bool had_memory = before->suspend_state != SUSPEND_STARTED_PAUSED || before->saved;
        bool harmed = move->outcome == OUTCOME_STOPPED && move->refusal != REFUSAL_STALE && had_memory;

        if (moved && before->suspend_state != SUSPEND_NONE) {
                VmAnnotations *annotations = annotations_edit(agent, move->vm_id);

                annotations->suspend_state = SUSPEND_NONE;
                annotations_put(agent, annotations);
        }
        if (drain_is_running(agent) && move->started_usec > 0 && (moved || !agent_vm(agent, move->vm_id)))
                drain_note(agent,
                           &(DrainStep){ move->vm_id,
                                         move->vm_name,
                                         moved ? FATE_MOVED : FATE_ENDED,
                                         moved ? move->peer : NULL,
                                         .refusal = harmed ? REFUSAL_FAILED : REFUSAL_NONE,
                                         .detail = move->detail });
        record_outcome(agent, move);
        reasons_changed(agent);
}

void reasons_message(Agent *agent, Peer *peer, const void *message) {
        const Schema *schema = record_schema(message);

        if (schema == &profile_schema)
                profile_receive(agent, peer, message);
        else if (schema == &room_request_schema)
                claim_requested(agent, peer->name, message);
        else if (schema == &room_answer_schema)
                room_answered(agent, peer->name, message);
}

/* --- Running --- */

bool reasons_due(Agent *agent, usec_t usec) {
        if (usec <= agent->now_usec)
                return true;

        agent->reasons->wake_usec = MIN(agent->reasons->wake_usec, usec);
        return false;
}

bool reasons_run(Agent *agent, usec_t *wake_usec) {
        Reasons *reasons = agent->reasons;
        bool due = reasons->wake_usec <= agent->now_usec;

        while (reasons->wake_usec <= agent->now_usec) {
                reasons->wake_usec = USEC_INFINITY;
                (void) reasons_due(agent, annotations_run(agent));
                room_run(agent);
                if (!agent->host_up)
                        continue;

                slumber_run(agent);
                claims_run(agent);
                drain_run(agent);
                if (!drain_in_maintenance(agent)) {
                        recall_run(agent);
                        repair_run(agent);
                        overload_run(agent);
                        balance_run(agent);
                }
                profile_publish(agent);
        }
        *wake_usec = MIN(*wake_usec, reasons->wake_usec);
        return due;
}
