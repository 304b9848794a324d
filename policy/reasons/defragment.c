/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* Answers a peer's request to move a VM aside, if the VM's rules allow it and the peer's gain is worth it.
 */

#include "policy/reasons/defragment.h"

#include "policy/fleet/forecast.h"
#include "policy/reasons/decision.h"
#include "policy/reasons/ops.h"
#include "policy/reasons/proposal.h"
#include "policy/rules/affinity.h"

DEFINE_SCHEMA(defragment_request_schema,
              DefragmentRequest,
              STRUCT_FIELD("Size", DefragmentRequest, size, resources_schema),
              STRING_FIELD("Target", DefragmentRequest, target),
              DOUBLE_FIELD("WorthSeconds", DefragmentRequest, worth_seconds));

/* Returns the VM of that size that is cheapest to move there, or NULL. One that is kept with others stays.
 */
static Vm *choose_vm(const Agent *agent, const DefragmentRequest *request, const Peer *target) {
        _cleanup_plan_ Plan *plan = plan_new(agent, REASON_DEFRAGMENT);
        double least_seconds = request->worth_seconds;
        Vm *best = NULL;

        LIST_FOREACH(Vm, vm, agent->vms) {
                if (vm->move || !resources_equal(vm->life.size, request->size) ||
                    forecast_cost_seconds(agent, vm) >= least_seconds)
                        continue;

                _cleanup_list_ GPtrArray *vms = affinity_group_of(agent, vm, true);
                if (vms->len == 1 && plan_check(plan, vms, target, NULL) == REFUSAL_NONE) {
                        best = vm;
                        least_seconds = forecast_cost_seconds(agent, vm);
                }
        }
        return best;
}

static void answer(Agent *agent, const char *asker, const DefragmentRequest *request) {
        Peer *target = agent_peer(agent, strempty(request->target));

        if (!target || !figure_is_sane(request->worth_seconds) || agent->status.surplus ||
            agent->status.maintenance || agent->settings->mode != MODE_ACT ||
            agent->settings->goal != GOAL_CONSOLIDATE || agent->settings->threshold <= 0)
                return;

        Vm *vm = choose_vm(agent, request, target);
        if (!vm)
                return;

        _cleanup_proposal_ Proposal proposal = {
                g_ptr_array_new(), target, request->worth_seconds, forecast_cost_seconds(agent, vm)
        };
        g_ptr_array_add(proposal.vms, vm);
        error_format(&proposal.why,
                     "Moving %s to %s leaves a gap here for a VM of %s, which can then be emptied. That is "
                     "worth %s of host time, for a cost of %s.",
                     vm->life.name,
                     target->name,
                     asker,
                     FORMAT_DURATION(usec_from_seconds(proposal.gain_seconds)),
                     FORMAT_DURATION(usec_from_seconds(proposal.cost_seconds)));
        proposal_decide(agent, REASON_DEFRAGMENT, &proposal);
}

static void on_event(Agent *agent, const Event *event) {
        if (event->kind == EVENT_MESSAGE && record_schema(event->record) == &defragment_request_schema &&
            agent->host_up)
                answer(agent, event->peer, event->record);
}

/* Its decision is in force only while its move is open. */
static void run(Agent *agent) {
        LIST_FOREACH(const Move, move, agent->moves)
                if (move->reason == REASON_DEFRAGMENT && !move->incoming && move->state != MOVE_DONE)
                        return;
        decision_put_in_force(agent, REASON_DEFRAGMENT, NULL);
}

const ReasonOps defragment_ops = { .on_event = on_event, .run = run };
