/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

/* Reads and follows the agent's jobs, which are its long operations: a drain, a search for room, a
 * placement. */

#include "cli/client/client.h"

/* Replaces `*ret` by the job with that id, or by the drain if `id` is NULL. Returns 0, -ENOENT if there
 * is no such job, or another -errno. */
int job_read(sd_bus *bus, const char *id, ShownJob **ret, Error *error);

/* Waits for the end of the job at that object path, and gives it. This is for a job that is listed nowhere,
 * so that no signal tells of its end. Returns 0, or -errno as soon as a call fails. */
int job_poll(sd_bus *bus, const char *path, ShownJob **ret, Error *error);

/* Calls `check` now, whenever the agent signals a change, and every few seconds, until it returns
 * something other than 0, and returns that. It waits out a restart of the agent, or a break in the
 * link to it. */
int job_follow(sd_bus *bus,
               int (*check)(sd_bus *bus, void *userdata, Error *error),
               void *userdata,
               Error *error);

/* Gives the job whose object path a method has returned. With `wait` it first waits until the job has
 * ended, whether it succeeds or not. Returns 0 or -errno. */
int job_from_reply(sd_bus *bus, sd_bus_message *reply, bool wait, ShownJob **ret, Error *error);
