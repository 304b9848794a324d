/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

/* Keeps the list of the files that moves have left behind on this host, and decides when they go. A file
 * is only ever removed or replaced by a task that has just found it LEFTOVER_UNUSED; see leftover_judge().
 */

#include "policy/core/context.h"

typedef struct Leftovers Leftovers;

Leftovers *leftovers_new(void);
void leftovers_free(Leftovers *leftovers);

/* Returns the list of Leftover, which may be NULL. */
const GPtrArray *leftovers_list(const Agent *agent);
/* Returns whether a check or a removal is under way or about to start. */
bool leftovers_are_pending(const Agent *agent);
/* Returns a new list of those that could be in the way of this incoming move. It leaves out those that
 * another open move needs. */
GPtrArray *leftovers_for_move(const Agent *agent, const Move *move);

void leftovers_request_check(Agent *agent);
/* `vm` is a name or a UUID, or NULL for all. Returns -ENOENT if it has none, and -EPERM if the journal or
 * libvirt can't be used. */
int leftovers_request_removal(Agent *agent, const char *vm, Error *error);

/* Has the carried medium of that name removed, whether or not a VM holds it, since its original is gone. */
void leftovers_note_orphan(Agent *agent, const char *name);

/* --- For agent.c --- */

void leftovers_restore(Agent *agent, const Leftover *stored);
void leftovers_move_ended(Agent *agent, const Move *move);
void leftovers_task_done(Agent *agent, const TaskResult *result);
/* Returns when to run it again. */
usec_t leftovers_run(Agent *agent);
