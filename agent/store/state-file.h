/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

/* Small files in the state directory that must outlast a crash of the host: moves' marks, kept definitions
 * and the lists of copied disks. These calls block. */

#include "base/error.h"

/* Replaces the file atomically and durably, and makes its directory if need be. Only larsd's user may read
 * it. Returns -errno. */
int state_file_write(const char *path, const char *text, Error *error);

/* Makes it durable that the file was added, renamed or removed. Returns -errno. */
int state_file_sync_directory(const char *path);
