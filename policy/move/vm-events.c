/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* libvirt's reports of VMs pass the moves on their way to the inventory. A copy that is still arriving is no
 * VM of this host, and a VM that a transfer has stopped has migrated, whatever libvirt calls it. */

#include "policy/host/inventory.h"
#include "policy/move/handover.h"
#include "policy/move/mover.h"
#include "policy/move/source.h"
#include "policy/move/target.h"

void mover_vm_seen(Agent *agent, const VmInfo *info, usec_t at_usec) {
        if (isempty(info->id) || target_claims_copy(agent, info))
                return;

        inventory_drop_outdated(agent, info);
        source_vm_seen(agent, info);
        inventory_seen(agent, info, at_usec);
}

static void remove_vm(Agent *agent, const char *id, Ending ending, usec_t at_usec) {
        usec_t gone_usec = at_usec > 0 ? MIN(at_usec, agent->now_usec) : agent->now_usec;

        inventory_gone(agent,
                       id,
                       source_vm_gone(agent, id, ending, gone_usec) ? ENDING_MIGRATED : ending,
                       gone_usec);
}

void mover_vm_gone(Agent *agent, const char *id, Ending ending, usec_t at_usec) {
        target_copy_gone(agent, id);
        remove_vm(agent, id, ending, at_usec);
}

void mover_drop_unconfirmed_vms(Agent *agent) {
        for (size_t i = agent->vms->len; i > 0; i--) {
                const Vm *vm = agent->vms->pdata[i - 1];

                if (vm->unconfirmed)
                        remove_vm(agent, vm->life.vm_id, ENDING_INTERRUPTED, 0);
        }
}
