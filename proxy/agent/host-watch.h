/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

/* Keeps a map of the fleet up to date on a thread of its own, so that nobody waits for a refresh. Any thread
 * may call these functions. */

#include "base/error.h"
#include "policy/fleet/host-map.h"

/* Gives a reference to the latest map. The first call starts the watch, and waits for a map. Returns 0, or
 * -EIO if the local agent has never answered, or not for half a minute. */
int host_watch_map(HostMap **ret, Error *error);

/* Says that the host has let a question wait. It counts as late until it answers again, and soon as silent.
 */
void host_watch_suspect(const MappedHost *host);

/* Takes what a host has just said of itself. If the map differs, this has it refreshed, and waits a moment
 * for that. */
void host_watch_expect_closed(const MappedHost *host, bool closed);
