/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* Says which VMs have been recovered on other hosts, or may have been. */

#include "policy/host/ownership.h"

const Recovery *ownership_recovery(const Agent *agent, const char *vm_id) {
        if (g_hash_table_size(agent->recovered) == 0)
                return NULL;
        return g_hash_table_lookup(agent->recovered, strempty(vm_id));
}

Refusal ownership_check(const Agent *agent, const char *vm_id, Error *why) {
        const Recovery *recovery = ownership_recovery(agent, vm_id);

        if (!recovery)
                return REFUSAL_NONE;
        if (recovery->state == RECOVERY_CLAIMED)
                return refuse(
                        why,
                        REFUSAL_DUPLICATE,
                        "%s was being recovered on %s, which has yet to say whether it has started it.",
                        recovery->vm_name,
                        recovery->target);
        return refuse(why,
                      REFUSAL_DUPLICATE,
                      "%s was recovered on %s while %s was taken for dead.",
                      recovery->vm_name,
                      recovery->target,
                      agent->name);
}

bool ownership_awaits_peers(const Agent *agent) {
        return settings_guard_is_strict(agent->settings) && !agent->status.cleared;
}

bool ownership_is_certain(const Agent *agent, const char *vm_id) {
        return !agent->status.listening && !ownership_awaits_peers(agent) &&
               !ownership_recovery(agent, vm_id);
}

bool ownership_is_being_taken(const Agent *agent, const char *vm_id) {
        return agent->is_recovering && agent->is_recovering(agent, vm_id);
}
