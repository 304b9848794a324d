/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* Makes a Vm of a DormantVm. */

#include "policy/host/stand-in.h"

#include "base/alloc.h"
#include "policy/host/inventory.h"

/* A guest that has never run has touched hardly any memory. */
#define UNTOUCHED_BYTES (32 * MIB)

Vm *stand_in_new(const Agent *agent, const DormantVm *dormant) {
        _cleanup_record_ VmSettings *settings =
                vm_settings_resolve(agent->settings, dormant->name, dormant->settings, &(Error){ "" });
        Vm *vm = new0(Vm, 1);

        vm->info = record_new(&vm_info_schema);
        *vm->info = (VmInfo){ .id = xstrdup(dormant->vm_id),
                              .name = xstrdup(dormant->name),
                              .manager = xstrdup(dormant->manager),
                              .size = dormant->size,
                              .persistent = true,
                              .has_disks = dormant->has_disks,
                              .paused = true };
        vm->life = (Life){ .vm_id = xstrdup(dormant->vm_id),
                           .name = xstrdup(dormant->name),
                           .size = dormant->size };
        vm->usage.resident_bytes = dormant->saved ? 0 : UNTOUCHED_BYTES;

        /* As estimate_cheapest() has it for a VM that was started paused. */
        vm->settings = record_copy(settings);
        vm->settings->mechanisms =
                dormant->saved && dormant->has_disks
                        ? 1U << MECHANISM_SUSPEND
                        : (settings->mechanisms & 1U << MECHANISM_SUSPEND) | 1U << MECHANISM_LIVE;
        return vm;
}

void stand_in_free(Vm *vm) {
        if (vm)
                vm_free(vm);
}
