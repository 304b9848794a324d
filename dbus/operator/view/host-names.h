/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

/* Gives each host one name on the bus. Whatever the agent shows passes through here, where a peer's alias
 * (dbus/peer/aliases.h) is replaced by its own name, in lists of hosts and in sentences alike. */

#include "dbus/operator/view/backend.h"

/* Returns a new reference to a record like this one, with the hosts' own names at any depth. Accepts NULL.
 */
void *host_names_show(const BusBackend *backend, const void *record);
/* The same for a sentence. The caller frees the result. */
char *host_names_show_text(const BusBackend *backend, const char *text);

/* The other way round, for a caller's names with spaces between. The caller frees the result. */
char *host_names_as_listed(const BusBackend *backend, const char *names);
