/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

/* The file in SaveDirectory= that holds a VM's memory during a move by suspension. */

#include "agent/tasks/work.h"

/* Returns its path as a new string, or NULL without a save directory. */
char *saved_image_path(const Task *task);
/* Returns whether it exists, is complete, and belongs to this move. */
bool saved_image_is_complete(const Work *work);
/* Removes it. A failure is only remarked on in the result. */
void saved_image_remove(const Work *work);
