/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

/* Reads a host's PeerAliases: the names in its Hosts= that differ from what those peers call themselves. */

#include "cli/client/client.h"

typedef struct HostAlias {
        char *listed;
        char *own;
} HostAlias;

/* Returns a new list of HostAlias, which the caller frees. */
GPtrArray *host_aliases(const ShownHost *host);
/* Returns the name by which the host lists the peer of that name. The caller frees it. */
char *host_listed_name(const ShownHost *host, const char *own);
