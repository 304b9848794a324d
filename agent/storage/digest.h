/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

/* Identifies a file by its contents. A file is read once, and its digest is remembered until it changes. */

#include "agent/storage/host-file.h"

/* Has the digests of large files kept there, so that they outlast the daemon. Call it before any thread
 * runs. */
void digests_keep_in(const char *state_directory);

/* Returns the file's SHA-256 in base64 as a new string, or NULL if it is too large or can't be read. */
char *file_digest(HostFile *file);
