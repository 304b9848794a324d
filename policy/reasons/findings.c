/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* Keeps and looks up what trials have shown. */

#include "policy/reasons/findings.h"

#include "base/alloc.h"
#include "policy/host/backoff.h"
#include "policy/host/stand-in.h"
#include "policy/rules/estimate.h"

static void vm_findings_free(void *pointer) {
        VmFindings *found = pointer;

        free(found->vm_id);
        stand_in_free(found->stand_in);
        list_clear(&found->refusals);
        g_array_unref(found->passed);
        record_unref(found->manifest);
        free(found);
}

GHashTable *findings_new(void) {
        return g_hash_table_new_full(g_str_hash, g_str_equal, NULL, vm_findings_free);
}

VmFindings *findings_insert(GHashTable *findings, const Agent *agent, const char *vm_id) {
        const DormantVm *dormant = agent_dormant(agent, vm_id);
        VmFindings *found = new0(VmFindings, 1);

        *found = (VmFindings){ xstrdup(vm_id),
                               dormant ? stand_in_new(agent, dormant) : NULL,
                               .passed = g_array_new(false, false, sizeof(PassedTrial)) };
        g_hash_table_replace(findings, found->vm_id, found);
        return found;
}

VmFindings *findings_of(GHashTable *findings, const char *vm_id) {
        return findings ? g_hash_table_lookup(findings, vm_id) : NULL;
}

Vm *findings_vm(const Agent *agent, const VmFindings *found) {
        if (found->stand_in)
                return agent_dormant(agent, found->vm_id) ? found->stand_in : NULL;
        return agent_vm(agent, found->vm_id);
}

const PassedTrial *findings_passed(const VmFindings *found, const Peer *peer, Mechanism mechanism) {
        ARRAY_FOREACH(const PassedTrial, passed, found->passed)
                if (passed->peer == peer && passed->estimate.mechanism == mechanism)
                        return passed;
        return NULL;
}

Refusal findings_assess_dormant(
        const Agent *agent, const VmFindings *found, const Peer *peer, Estimate *ret, Error *why) {
        const Vm *vm = found->stand_in;
        Refusal first = REFUSAL_NONE;

        for (Mechanism mechanism = 0; mechanism < MECHANISM_COUNT; mechanism++) {
                if (!(vm->settings->mechanisms & 1U << mechanism) ||
                    (mechanism == MECHANISM_SUSPEND && isempty(agent->settings->save_directory)))
                        continue;

                Refusal refusal = backoff_check(
                        agent, vm, peer->name, mechanism, REASON_DRAIN, first == REFUSAL_NONE ? why : NULL);
                if (refusal == REFUSAL_NONE)
                        return estimate_move(agent,
                                             vm,
                                             NULL,
                                             mechanism,
                                             estimate_bandwidth(agent, peer, REASON_DRAIN),
                                             ret,
                                             why);
                first = first == REFUSAL_NONE ? refusal : first;
        }
        return first;
}
