/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

/* Stops and starts VMs for larsd's own ends. A preempted VM is saved by libvirt on its own host, and resumed
 * when there is room. A dormant VM that a drain moves is started paused, so that it goes through the same
 * pre-flight and handover as any other, and is then put back as it was. Each step is stored in the VM's
 * annotations before it is taken. */

#include "policy/host/annotations.h"

/* Returns whether the VM may be suspended for a request of this priority. */
bool suspend_may_preempt(const Agent *agent, const Vm *vm, uint32_t priority);
/* Has it saved, and resumed once there is room for it again. */
void suspend_preempt(Agent *agent, const Vm *vm);

/* Returns whether this host has the memory to start the dormant VM paused, beside what is `taken`. */
bool suspend_can_load(const Agent *agent, const DormantVm *dormant, Resources taken);
/* Has it started paused, if it fits. It is stopped again on whichever host it ends up. */
void suspend_start_paused(Agent *agent, const DormantVm *dormant);
/* Stops such a VM again here, since it can't move for the reason given. Does nothing to any other. */
void suspend_give_up(Agent *agent, const char *vm_id, const char *why);

/* For put-away.c too. The first stores a VM's new state. The second starts a task for the VM, once its state
 * is stored and entry->retry_usec has come. */
void suspend_enter(Agent *agent, AnnotationsEntry *entry, SuspendState suspend_state);
void suspend_run_task(Agent *agent, AnnotationsEntry *entry, Task wanted);

/* Takes the result of a task, and passes over those that it didn't ask for. */
void suspend_task_done(Agent *agent, const TaskResult *result);
/* Lets go of a VM that has moved away. */
void suspend_move_ended(Agent *agent, const Move *move);
/* Takes the next step for each VM. */
void suspend_run(Agent *agent);
