/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

/* For CopyDisks= and for new VMs: the target fetches a base, an ISO or a kernel that it lacks from the
 * source's libvirt. A whole copy stays, whatever becomes of the move, since other VMs may come to use it. */

#include "agent/tasks/work.h"

/* Returns whether the file at that path is only a part as yet. */
bool medium_is_being_fetched(const char *path);

/* Returns what the target finds for a file that it may fetch, as a new string. It changes nothing. */
char *medium_find(const Work *work, const Need *need);

/* Fetches the file unless it is there, and checks it against the source's digest. TASK_CANCEL ends it. */
int medium_fetch(const Work *work, const Need *need, Error *error);
