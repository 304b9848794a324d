/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

/* The operator's requests. They work in either mode, and while moves are paused. */

#include "policy/core/context.h"

/* Returns what agent_step() does. */
int request_handle(Agent *agent, const Event *event, Answer *answer);

/* For the requests that need no step, and change nothing here. Both return 0, or fail as agent_step() does.
 */

/* Checks whether the settings in a VM's metadata may be changed now, and gives the VM's id. */
int request_check_configure(const Agent *agent, const char *name, const char **ret_vm_id, Error *error);
/* Checks whether drain_preview() would tell the truth now. */
int request_check_preview(const Agent *agent, Error *error);
