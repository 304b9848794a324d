/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

/* Reading, following and describing the agent's jobs. */

#include "cli/client/client.h"

/* `id` may be NULL for the drain, whichever that is. Returns -ENOENT if there is none. */
int job_read(sd_bus *bus, const char *id, ShownJob **ret, Error *error);

/* Calls `check` now, whenever the agent signals a change, and every few seconds, until that returns anything
 * but 0. A restart of the agent is waited out. */
int job_follow(sd_bus *bus,
               int (*check)(sd_bus *bus, void *userdata, Error *error),
               void *userdata,
               Error *error);

/* The caller frees these. */
char *describe_job(const ShownJob *job);
/* Whether the VM stopped in a move of this drain, and never arrived. */
bool step_is_lost(const ShownJob *job, const ShownStep *step);
char *describe_step(const ShownStep *step);

/* Those that still bear on the host. With a `vm_id`, only what they mean for that VM. */
void print_jobs(const GPtrArray *jobs, const ShownHost *host, const char *vm_id);

static inline bool step_is_past(const ShownStep *step) {
        return streq(step->fate, "moved") || streq(step->fate, "ended");
}
