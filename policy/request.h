/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

/* The operator's requests. They work in either mode, and while moves are paused. */

#include "policy/core/context.h"

/* Returns what agent_step() does. */
int request_handle(Agent *agent, const Event *event, Answer *answer);
