/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

/* Asks DNS for the hosts behind one name's SRV records. */

#include "agent/config/config.h"

/* Blocks. Gives ListedHosts, at least one, in the order of their names, and for how long that holds. */
int srv_lookup(const char *name, GPtrArray **ret_hosts, usec_t *ret_valid_usec, Error *error);
