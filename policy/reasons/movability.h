/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

/* Whether each VM could move now, if it alone did. That takes a survey, so it is found out only when
 * somebody asks, and costs an idle host nothing. */

#include "policy/core/context.h"

typedef enum Movable {
        MOVABLE_UNKNOWN,
        MOVABLE_CHECKING,
        MOVABLE_YES,
        MOVABLE_NO,
} Movable;

extern const Names movable_names;

typedef struct Movability Movability;

Movability *movability_new(void);
void movability_free(Movability *movability);

/* Has those VMs checked that have no recent answer. */
void movability_check(Agent *agent, Movability *movability);
/* Returns the last answer, unless the VM has changed since. With MOVABLE_NO it gives the cause, and else
 * NULL. */
Movable movability_of(const Movability *movability, const Vm *vm, usec_t now_usec, const char **ret_cause);

void movability_task_done(Agent *agent, Movability *movability, const TaskResult *result);
void movability_run(Agent *agent, Movability *movability);
