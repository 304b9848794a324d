/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

/* A Vm that stands for a dormant one in a plan or a trial, as it will be once a drain has started it paused.
 * The agent doesn't list it. */

#include "policy/core/context.h"

Vm *stand_in_new(const Agent *agent, const DormantVm *dormant);
/* Accepts NULL. */
void stand_in_free(Vm *vm);
