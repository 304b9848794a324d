/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

/* The files by which the hook holds VMs back while the agent is away. hooks/guard.h describes them. These
 * calls may block, except those on the boot's directory, which is in memory. */

#include <glib.h>

#include "base/error.h"

/* Makes or removes the mark of a strict guard. */
int guard_files_set_strict(bool strict, Error *error);

/* Makes the VMs whose ids are the keys of `vm_ids` the ones that have the mark of a recovery. */
int guard_files_set_recovered(GHashTable *vm_ids, Error *error);
bool guard_files_is_recovered(const char *vm_id);

/* --- In the boot's directory --- */

bool guard_files_is_cleared(void);
int guard_files_set_cleared(Error *error);

/* Returns the ids of the VMs whose start the hook has held. */
GStrv guard_files_list_held(void);
void guard_files_forget_held(const char *vm_id);
