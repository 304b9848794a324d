/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

/* Describes jobs in words. A step is what a drain does with one VM. */

#include "cli/client/client.h"

/* Returns the job's state and progress as text, which the caller frees. */
char *describe_job(const ShownJob *job);
/* Returns a sentence on what becomes of the step's VM, which the caller frees. */
char *describe_step(const ShownStep *step);

/* Return how many of the job's steps have that fate, and how many VMs a recovery has started or defined. */
size_t count_steps(const ShownJob *job, const char *fate);
size_t count_recovered(const ShownJob *job);

/* Returns whether the VM has left the host, by moving or by ending. */
bool step_is_past(const ShownStep *step);
/* Returns whether the VM stopped during a move of this drain, and never arrived. */
bool step_is_lost(const ShownJob *job, const ShownStep *step);

/* Prints the jobs that still affect the host: its drain, and room that is sought or held. With a `vm_id`
 * it prints only what the drain means for that VM. */
void print_jobs(const GPtrArray *jobs, const ShownHost *host, const char *vm_id);
