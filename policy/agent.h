/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

/* One host's agent, as a step function: an event goes in, and actions come out. It has no clock, socket,
 * file, thread or global, and its random numbers come from a seed. The daemon feeds it real events; the
 * simulators feed a fleet of them. */

#include "policy/core/context.h"
#include "policy/formats.h"

/* The seed must differ between the agents of a fleet, and between the starts of one: move ids come from it.
 */
Agent *agent_new(const char *name, const Settings *settings, uint64_t seed);
void agent_free(Agent *agent);
DEFINE_CLEANUP(Agent *, agent_free)

/* `now_usec` counts from 1970 and never goes back, except perhaps across a restart. Appends to `actions`.
 * Only EVENT_REQUEST can fail, or fills in `answer`, which may be NULL: -ENOENT for an unknown VM, peer or
 * move, -EPERM for a refusal, -EINVAL for bad options, and -EBUSY for a hold that comes too late. */
int agent_step(Agent *agent, usec_t now_usec, const Event *event, Actions *actions, Answer *answer);
