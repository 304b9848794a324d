/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* Answers a peer's request to move a VM aside, if the VM's rules allow it and the peer's gain is worth it.
 */

#include "policy/reasons/defragment.h"

#include "base/alloc.h"
#include "policy/fleet/forecast.h"
#include "policy/reasons/decision.h"
#include "policy/reasons/ops.h"
#include "policy/reasons/proposal.h"
#include "policy/rules/affinity.h"
#include "policy/rules/limits.h"

/* The peer waits no longer than this for its gap. */
#define WANTED_PACES 32

DEFINE_SCHEMA(defragment_request_schema,
              DefragmentRequest,
              STRUCT_FIELD("Size", DefragmentRequest, size, resources_schema),
              HOSTS_FIELD("Target", DefragmentRequest, target),
              DOUBLE_FIELD("WorthSeconds", DefragmentRequest, worth_seconds));

/* Returns the VM of that size that is cheapest to move there, or NULL. One that is kept with others stays.
 */
static Vm *choose_vm(const Agent *agent, const DefragmentRequest *request, const Peer *target, Error *why) {
        _cleanup_plan_ Plan *plan = plan_new(agent, REASON_DEFRAGMENT);
        double least_seconds = request->worth_seconds;
        Vm *best = NULL;

        LIST_FOREACH(Vm, vm, agent->vms) {
                if (vm->move || !resources_equal(vm->life.size, request->size) ||
                    forecast_cost_seconds(agent, vm) >= least_seconds)
                        continue;

                _cleanup_list_ GPtrArray *vms = affinity_group_of(agent, vm, true);
                if (vms->len == 1 && plan_check(plan, vms, target, why) == REFUSAL_NONE) {
                        best = vm;
                        least_seconds = forecast_cost_seconds(agent, vm);
                }
        }
        return best;
}

static bool may_move_aside(const Agent *agent) {
        return !agent->status.maintenance && agent->settings->mode == MODE_ACT &&
               agent->settings->goal == GOAL_CONSOLIDATE && agent->settings->threshold > 0;
}

static bool has_open_move(const Agent *agent) {
        LIST_FOREACH(const Move, move, agent->moves)
                if (move->reason == REASON_DEFRAGMENT && !move->incoming && move->state != MOVE_DONE)
                        return true;
        return false;
}

/* A gap may take several moves. They share a decision, since only the one in force learns its outcome. */
static void add_to_decision(Agent *agent, const Decision *in_force, const Proposal *proposal) {
        _cleanup_record_ Decision *decision = record_copy(in_force);
        _cleanup_free_ char *figures = proposal_explain(proposal);
        const Vm *vm = proposal->vms->pdata[0];

        decision->benefit_seconds += proposal->gain_seconds;
        decision->cost_seconds += proposal->cost_seconds;
        free(decision->explanation);
        decision->explanation = xasprintf("%s %s", in_force->explanation, figures);
        free(decision->summary);
        decision->summary = xasprintf("%s %s", in_force->summary, proposal->why.message);
        decision_add_choice(decision,
                            vm->life.vm_id,
                            vm->life.name,
                            proposal->target->name,
                            proposal->cost_seconds,
                            NULL);
        decision_record(agent, decision);
        decision_put_in_force(agent, REASON_DEFRAGMENT, decision);
        (void) propose_moves(
                agent, REASON_DEFRAGMENT, decision->id, proposal->vms, &(TargetChoice){ proposal->target });
}

/* Of two hosts that ask each other at the same moment, the dearer gives way. */
static bool is_to_be_emptied_first(const Agent *agent, const char *asker) {
        double theirs = host_status(agent, agent_peer(agent, asker)).price_seconds,
               ours = agent->status.price_seconds;

        if (!agent->status.joining)
                return agent->status.surplus;
        return ours != theirs ? ours < theirs : strcmp(agent->name, agent_own_name(agent, asker)) < 0;
}

static void decline(Agent *agent, const char *asker, const Peer *target, const Error *why) {
        _cleanup_free_ char *explanation =
                xasprintf("%s asked for a VM to be moved to %s, to leave a gap here, but none goes. %s",
                          asker,
                          target->name,
                          why->message);
        DecisionDraft draft = { REASON_DEFRAGMENT, TRIGGER_FLEET, asker,           VERDICT_STAY,
                                "stayed",          explanation,   .probability = 1 };
        _cleanup_record_ Decision *decision = decision_new(agent, &draft);

        if (decision_is_due(agent, REASON_DEFRAGMENT))
                decision_record(agent, decision);
        /* A peer that keeps asking mustn't fill the history. */
        decision_postpone(agent, REASON_DEFRAGMENT, agent->now_usec + agent->pace_usec);
}

static void answer(Agent *agent, const char *asker, const DefragmentRequest *request) {
        Peer *target = agent_peer(agent, strempty(request->target));

        if (!target || !figure_is_sane(request->worth_seconds) || !may_move_aside(agent) ||
            is_to_be_emptied_first(agent, asker))
                return;

        Error why = { "No VM of that size is free to move for so little." };
        Vm *vm = choose_vm(agent, request, target, &why);
        if (!vm) {
                decline(agent, asker, target, &why);
                return;
        }

        _cleanup_proposal_ Proposal proposal = {
                g_ptr_array_new(), target, request->worth_seconds, forecast_cost_seconds(agent, vm)
        };
        g_ptr_array_add(proposal.vms, vm);
        error_format(&proposal.why,
                     "Moving %s to %s leaves a gap here for a VM of %s, which can then be emptied.",
                     vm->life.name,
                     target->name,
                     asker);

        const Decision *in_force = decision_in_force(agent, REASON_DEFRAGMENT);
        if (!in_force || !has_open_move(agent))
                proposal_decide(agent, REASON_DEFRAGMENT, &proposal);
        else if (limits_check_host(agent, NULL) == REFUSAL_NONE &&
                 limits_next_start(agent, NULL) <= agent->now_usec)
                add_to_decision(agent, in_force, &proposal);
}

static void on_event(Agent *agent, const Event *event) {
        if (event->kind == EVENT_MESSAGE && record_schema(event->record) == &defragment_request_schema &&
            agent->host_up)
                answer(agent, event->peer, event->record);
}

/* Its decision is in force only while its move is open. */
static void run(Agent *agent) {
        if (!has_open_move(agent))
                decision_put_in_force(agent, REASON_DEFRAGMENT, NULL);
}

/* A move may have waited long, for a slot or for MaxMovesPerHour=. */
static bool confirm(Agent *agent, const Move *move, Error *why) {
        if (agent->now_usec > move->created_usec + WANTED_PACES * agent->pace_usec)
                return error_set(why, false, "The host that asked for this move no longer waits for it.");
        return may_move_aside(agent) ||
               error_set(why, false, "This host no longer makes gaps for its peers.");
}

const ReasonOps defragment_ops = { .on_event = on_event, .run = run, .confirm = confirm };
