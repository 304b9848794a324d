/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

/* Which of the dead hosts' VMs are to be recovered, in which order, and where. */

#include "policy/recovery/job.h"

/* Once the rosters are read: sorts the job's items, drops those that another dead host has a later copy of,
 * and settles those that need no target or can have none. */
void recovery_plan_sift(const Agent *agent, RecoveryJob *job);
/* Settles the planned items that have turned up on a living host since. Returns whether another recovery is
 * taking one of the rest. */
bool recovery_plan_sift_again(const Agent *agent, RecoveryJob *job);

/* Chooses a target for each item that is still planned, in order, so that room goes to the highest priority.
 * It leaves out the hosts that have refused the VM. An item that has no target is left with NULL, and with
 * the cause in its refusal and detail. */
void recovery_plan_assign(const Agent *agent, RecoveryJob *job);
/* The same for one item whose target has refused it after all. It may take the room of those after it. */
void recovery_plan_reassign(const Agent *agent, const RecoveryJob *job, RecoveryItem *item);
