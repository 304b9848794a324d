/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

/* Lets one of this proxy's clients at a time find that a name is free, and take it. Between the proxies of
 * different hosts, the agents' booking does that job. */

#include "base/macro.h"

typedef struct NameLock NameLock;

/* Waits until nobody else holds the name or the UUID, which may be NULL. */
NameLock *name_lock_take(const char *name, const char *uuid);
void name_lock_release(NameLock *lock);
DEFINE_CLEANUP(NameLock *, name_lock_release)
#define _cleanup_name_lock_ _cleanup_(name_lock_releasep)
