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

static void send_home(Agent *agent, const Vm *vm, Peer *home) {
        _cleanup_plan_ Plan *plan = plan_new(agent, REASON_RETURN);
        _cleanup_list_ GPtrArray *vms = affinity_group_of(agent, vm, false);

        if (plan_check(plan, vms, home, NULL) == REFUSAL_NONE)
                (void) propose_moves(agent, REASON_RETURN, 0, vms, &(TargetChoice){ home });
}

/* A home that doesn't name the VMs that it wants gets those that were last drained from it. */
static Peer *recalling_home(const Agent *agent, const VmAnnotations *annotations) {
        g_auto(GStrv) homes = homes_list(annotations);

        for (char **name = homes; *name; name++) {
                Peer *home = agent_peer(agent, *name);
                const Profile *profile = home ? profile_of(home) : NULL;

                if (!profile || !profile->recalling)
                        continue;

                if (isempty(profile->recalled) ? !name[1]
                                               : text_has_word(profile->recalled, annotations->vm_id))
                        return home;
        }
        return NULL;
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
                Peer *home = vm ? recalling_home(agent, entry->annotations) : NULL;

                if (!home)
                        continue;
                (void) agent_reasons_due(agent, agent->now_usec + RETRY_USEC);
                if (!vm->move && limits_check_host(agent, NULL) == REFUSAL_NONE &&
                    mover_outgoing(agent) < (size_t) MOVES_PER_SLOT * agent->settings->slots)
                        send_home(agent, vm, home);
        }
}

const ReasonOps return_ops = { .run = run };
