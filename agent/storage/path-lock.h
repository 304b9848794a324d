/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

/* Lets the daemon's threads take turns at a file or a directory. A lock is named by any string. */

#include <stdbool.h>

#include "base/macro.h"

typedef struct PathLock PathLock;

/* Waits for the lock on `path` for that `purpose`. */
PathLock *path_lock(const char *purpose, const char *path);
/* Accepts NULL. */
void path_unlock(PathLock *lock);
DEFINE_CLEANUP(PathLock *, path_unlock)
#define _cleanup_path_lock_ _cleanup_(path_unlockp) _unused_

bool path_is_locked(const char *purpose, const char *path);
