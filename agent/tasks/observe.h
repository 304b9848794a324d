/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

/* Finds out where this host's copy of a VM stands. The handover believes nothing else, so whatever is in
 * doubt reads as a state from which nothing follows: COPY_UNKNOWN or COPY_RUNNING. */

#include "agent/tasks/work.h"

/* TASK_OBSERVE and TASK_OBSERVE_PEER. They fill in the result's copy. */
int task_observe(const Work *work);
int task_observe_peer(const Work *work);

/* Does what task_observe() does, and also gives the domain, or NULL if there is none. */
int observe_fully(const Work *work, virDomainPtr *ret_domain);
/* Fills in only what libvirt itself tells. `domain` is NULL if there is none. Fails for COPY_UNKNOWN. */
int observe_domain(const Work *work, virDomainPtr domain, Observation *ret);
/* Looks the domain up, and then does the same. It also succeeds if there is none. */
int observe_and_find(const Work *work, virDomainPtr *ret_domain, Observation *ret);
/* Returns 1 if this is the target's copy of the move and waits to be resumed, and 0 if not. The guest is
 * paused meanwhile, so it makes as few calls as it can. */
int observe_waiting(const Work *work, virDomainPtr domain);
/* Returns the virDomainJobOperation of the domain's job, or -ENOENT if it has none. A transfer's progress
 * goes into `ret`, which may be NULL. */
int observe_job(const Work *work, virDomainPtr domain, Observation *ret);
