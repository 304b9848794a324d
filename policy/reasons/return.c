/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* The reason "return": sends VMs back to the host that a drain took them from, while that host asks for them
 * after "larsctl undrain --recall". */

#include "policy/host/annotations.h"
#include "policy/move/mover.h"
#include "policy/reasons/ops.h"
#include "policy/reasons/proposal.h"
#include "policy/records/homes.h"
#include "policy/rules/affinity.h"
#include "policy/rules/limits.h"

/* A VM that can't go home yet is tried again this often. */
#define RETRY_USEC (2 * USEC_PER_SEC)

/* Returns whether its move has begun. */
static bool send_home(Agent *agent, const Vm *vm, Peer *home) {
        if (vm->move || limits_check_host(agent, NULL) != REFUSAL_NONE ||
            mover_outgoing(agent) >= (size_t) MOVES_PER_SLOT * agent->settings->slots)
                return false;

        _cleanup_plan_ Plan *plan = plan_new(agent, REASON_RETURN);
        _cleanup_list_ GPtrArray *vms = affinity_group_of(agent, vm, false);
        if (plan_check(plan, vms, home, NULL) != REFUSAL_NONE)
                return false;

        (void) propose_moves(agent, REASON_RETURN, 0, vms, &(TargetChoice){ home });
        return true;
}

/* A home that doesn't name the VMs that it wants gets those that were last drained from it. */
static bool recalls(const Peer *home, const VmAnnotations *annotations) {
        const Profile *profile = profile_of(home);

        return profile->recalling &&
               (isempty(profile->recalled) ? streq(annotations->home, home->name)
                                           : text_has_word(profile->recalled, annotations->vm_id));
}

/* Sends the VM to the earliest of its homes that recalls it and can take it. */
static void answer_recalls(Agent *agent, const Vm *vm, const VmAnnotations *annotations) {
        g_auto(GStrv) homes = homes_list(annotations);

        for (char **name = homes; *name; name++) {
                Peer *home = agent_peer(agent, *name);

                if (!home || !recalls(home, annotations))
                        continue;
                (void) agent_reasons_due(agent, agent->now_usec + RETRY_USEC);
                if (send_home(agent, vm, home))
                        return;
        }
}

static bool is_any_recalling(const Agent *agent) {
        LIST_FOREACH(const Peer, peer, agent->peers)
                if (profile_of(peer)->recalling)
                        return true;
        return false;
}

static void run(Agent *agent) {
        if (!is_any_recalling(agent))
                return;

        LIST_FOREACH(const AnnotationsEntry, entry, agent->annotations) {
                Vm *vm = entry->annotations->home ? agent_vm(agent, entry->annotations->vm_id) : NULL;

                if (vm)
                        answer_recalls(agent, vm, entry->annotations);
        }
}

const ReasonOps return_ops = { .run = run };
