/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

/* While a move has a VM's snapshots and checkpoints off, each is also a file in a directory of that move's.
 * A file shows that it was larsd that took the snapshot off, and it outlasts the loss of the journal. The
 * files are numbered parents first, so that an operator can define them in that order. These calls block. */

#include "agent/libvirt/snapshot-xml.h"

/* Returns the path of a move's directory as a new string. `vm_id` must be a UUID. */
char *snapshot_files_directory(const char *state_directory, const char *vm_id, uint64_t move_id);

/* Returns the path for the snapshot at this place in a list, as a new string. */
char *snapshot_file_path(const char *directory, const GPtrArray *snapshots, size_t index);

/* Writes a file for each snapshot. They are durable on return. */
int snapshot_files_write(const char *directory, const GPtrArray *snapshots, Error *error);

/* Removes the directory and its files. Succeeds if there is none. */
int snapshot_files_remove(const char *directory, Error *error);
