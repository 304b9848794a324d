/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

/* Asks hosts which of their volumes are the old copies that moves have left behind. Those have the names and
 * keys of the disks that the VMs use now, so the proxy doesn't show them. */

#include <glib.h>
#include <stdbool.h>

/* Asks all the hosts at once, which are names, and returns a new set. It blocks. A host whose agent doesn't
 * answer counts as having none. */
GHashTable *leftover_disks_of(const GPtrArray *hosts);

bool leftover_disks_have(
        GHashTable *disks, const char *host, const char *pool, const char *name, const char *key);
