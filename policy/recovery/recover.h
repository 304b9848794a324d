/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

/* "larsctl recover": restarts the VMs of dead hosts on the living ones. Nothing begins it but the operator.
 *
 *   1. Survey. Every other host must answer, and none may reach a dead host's agent or libvirt (witness.h).
 *   2. Plan. The VMs come from this host's copy of the dead hosts' rosters (plan.h), and each target checks
 *      those that are meant for it (orders.h).
 *   3. Fence, unless the operator has said that the hosts are off.
 *   4. Start. Each target claims its VMs before all living hosts (claim.h), which keeps two jobs from
 *      starting one VM twice. The job itself is trusted with nothing but the fence. */

#include "policy/recovery/job.h"

/* Takes REQUEST_RECOVER, whose `name` lists the dead hosts with spaces between. Sets answer->job_id, which
 * is that of the job under way if the request repeats it. */
int recover_begin(Agent *agent, const char *dead_hosts, const RequestOptions *options, Answer *answer);

/* Returns NULL if there is no such job. Don't keep one beyond the next step. */
const RecoveryJob *recover_job(const Agent *agent, uint64_t id);

/* --- For agent.c. These serve the witness and the claims too. --- */

void recover_init(Agent *agent);
void recover_done(Agent *agent);
void recover_event(Agent *agent, const Event *event);
/* Returns when it has to run again. */
usec_t recover_run(Agent *agent);
