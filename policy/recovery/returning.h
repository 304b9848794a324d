/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

/* What a host does when it learns that its VMs were recovered on others. It holds each such VM, puts its
 * definition aside as soon as no copy is active here, and closes the record. It destroys no copy. */

#include "policy/core/context.h"

typedef struct Returning Returning;

/* Returns where a record of one of this host's VMs stands and what the operator can do, as a new string. */
char *returning_describe(const Agent *agent, const Recovery *recovery);

/* Returns a new list of the Recovery records that the operator should see: the open ones, and then those of
 * the last week that left something to tell, the latest first. */
GPtrArray *returning_list(const Agent *agent);

/* --- For agent.c --- */

Returning *returning_new(void);
void returning_free(Returning *returning);
void returning_on_notice(Agent *agent, const Notice *notice);
void returning_event(Agent *agent, const Event *event);
/* Returns when it has to run again. */
usec_t returning_run(Agent *agent);
