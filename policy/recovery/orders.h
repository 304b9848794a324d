/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

/* What a recovery's job asks of the targets: first whether each could take its VMs, and then to take them.
 */

#include "policy/recovery/job.h"

/* Each sends what is due, and returns whether every target has answered. The first ends with a plan in which
 * each item has a target that has agreed, or is settled. The second ends with every item settled. */
bool recovery_orders_try(Agent *agent, RecoveryJob *job);
bool recovery_orders_take(Agent *agent, RecoveryJob *job);

/* Takes a RECOVERY_STEP_REPORT, if it answers one of this job's orders. One that forbids the whole recovery
 * sets job->failure, and no more orders are given. */
void recovery_orders_reported(Agent *agent,
                              RecoveryJob *job,
                              const char *target,
                              const RecoveryMessage *report);
