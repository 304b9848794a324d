/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

/* The reason "operator": "larsctl move", and its trial run. These work in either mode, and while moves are
 * paused. */

#include "policy/core/context.h"

/* Moves the VM, and those that it is kept with, to `target`, or to the best host if that is NULL. Sets
 * answer->move_id, or returns -EPERM. */
int operator_move(Agent *agent, Vm *vm, Peer *target, Answer *answer);

/* Asks that host whether it could take the VM. Returns -ENOENT if none was named and none would do. */
int operator_trial(Agent *agent, Vm *vm, const Peer *target, Answer *answer);
