/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

/* The reason "operator": "larsctl move", and its trial run. These work in either mode, and while moves are
 * paused. */

#include "policy/reasons/dry-run.h"
#include "policy/reasons/movability.h"

/* Moves the VM, and those that it is kept with, to `target`, or to the best host if that is NULL. Sets
 * answer->move_id, or returns -EPERM. */
int operator_move(Agent *agent, Vm *vm, Peer *target, Answer *answer);

/* Asks that host whether it could take the VM. Returns -ENOENT if none was named and none would do. */
int operator_trial(Agent *agent, Vm *vm, const Peer *target, Answer *answer);

/* Gives up the VM's outgoing move, sets answer->move_id, and has the VM left alone for a while. Returns
 * -EPERM if it has no such move, or it is too late. */
int operator_cancel(Agent *agent, const char *name, Answer *answer);

/* Begins a dry run of a drain, and sets answer->job_id. */
int operator_try_drain(Agent *agent, const RequestOptions *options, Answer *answer);
/* Returns NULL if there is none of that id. */
const DryRun *operator_dry_run(const Agent *agent, uint64_t id);
/* Returns what is known of whether each VM could move. */
Movability *operator_movability(const Agent *agent);
