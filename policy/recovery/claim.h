/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

/* The target's part of a recovery. It checks the VM as it would an offer, and then claims it. It defines and
 * starts the VM only once every living host, itself included, has stored the claim and voted for it. So of
 * two claims on one VM at most one wins, whichever jobs they come from. */

#include "policy/recovery/message.h"

/* Returns a new array for agent->claims. */
GPtrArray *claims_new(void);

/* Returns whether this host has won its claim on the VM, and is starting it. */
bool claims_is_starting(const Agent *agent, const char *vm_id);

/* Takes RECOVERY_STEP_TRY or RECOVERY_STEP_TAKE. */
void claims_ordered(Agent *agent, const char *asker, const RecoveryMessage *order);
/* Takes RECOVERY_STEP_VOTE. */
void claims_voted(Agent *agent, const char *voter, const RecoveryMessage *vote);
void claims_task_done(Agent *agent, const TaskResult *result);
void claims_run(Agent *agent);
