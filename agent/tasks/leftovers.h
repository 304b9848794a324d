/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

/* Looks at the files that moves have left behind, and removes them. policy/records/leftover.h judges them.
 */

#include "agent/tasks/work.h"

/* The purpose of the path lock that is held from looking at a file until it has been removed or replaced. */
#define LOCK_CHANGE "change"

int task_check_leftovers(const Work *work);

/* Returns the task's leftover at that path as it is now, or NULL if it has none there. It belongs to the
 * task's result. With `remove`, it is removed if it is unused, and is then LEFTOVER_GONE. */
const Leftover *leftover_look_at(const Work *work, const char *path, bool remove);

/* Returns whether a leftover is at that path, and if so adds what a pre-flight must know of it. */
bool leftover_add_facts(const Work *work, const char *path, char **facts);
