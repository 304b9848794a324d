/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

/* The target's side of CopyDisks=: the empty files that a migration copies a VM's disks into. */

#include "agent/tasks/work.h"

/* Returns what the target finds for a disk that is to be copied, as a new string. It changes nothing. */
char *disk_copy_find(const Work *work, const Need *need);

/* TASK_CREATE_DISKS */
int disk_copy_create(const Work *work);

/* Lets the files stay, as the VM's disks. */
int disk_copy_keep(const Work *work);

/* Removes the files, unless they have been kept. */
int disk_copy_drop(const Work *work);
