/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

/* Asks DNS for the hosts behind one name's SRV records. */

#include "agent/config/config.h"

/* Gives a new list of at least one ListedHost, sorted by name, and the records' time to live. It blocks, and
 * returns -errno. */
int srv_lookup(const char *name, GPtrArray **ret_hosts, usec_t *ret_valid_usec, Error *error);
