/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* The reason "return": sends VMs back to the host that a drain took them from, while that host asks for them
 * after "larsctl undrain --recall". */

#include "policy/host/annotations.h"
#include "policy/move/mover.h"
#include "policy/reasons/ops.h"
#include "policy/reasons/proposal.h"
#include "policy/rules/affinity.h"
#include "policy/rules/limits.h"

/* A VM that can't go home yet is tried again this often. */
#define RETRY_USEC (2 * USEC_PER_SEC)

static void send_home(Agent *agent, const Vm *vm, Peer *home) {
        _cleanup_plan_ Plan *plan = plan_new(agent, REASON_RETURN);
        _cleanup_list_ GPtrArray *vms = affinity_group_of(agent, vm, false);

        if (plan_check(plan, vms, home, NULL) == REFUSAL_NONE)
                (void) propose_moves(agent, REASON_RETURN, 0, vms, &(TargetChoice){ home });
}

static void run(Agent *agent) {
        LIST_FOREACH(const AnnotationsEntry, entry, agent->annotations) {
                Peer *home = entry->annotations->home ? agent_peer(agent, entry->annotations->home) : NULL;
                Vm *vm = home && profile_of(home)->recalling ? agent_vm(agent, entry->annotations->vm_id)
                                                             : NULL;

                if (!vm)
                        continue;
                (void) agent_reasons_due(agent, agent->now_usec + RETRY_USEC);
                if (!vm->move && limits_check_host(agent, NULL) == REFUSAL_NONE &&
                    mover_outgoing(agent) < (size_t) MOVES_PER_SLOT * agent->settings->slots)
                        send_home(agent, vm, home);
        }
}

const ReasonOps return_ops = { .run = run };
