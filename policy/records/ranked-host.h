/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

/* A host's place in the ranking for a new VM. docs/bus.md describes the fields that the bus shows. */

#include "base/record.h"

typedef struct RankedHost {
        char *name;
        bool advised;
        char *obstacle; /* why it can't take the VM now, as a sentence; or NULL */
} RankedHost;

extern const Schema ranked_host_schema;

/* Returns the obstacles in a list of RankedHost as a new string, each with a space before it. Hosts with the
 * same obstacle are named together, and the rarest obstacles come first. */
char *ranked_hosts_explain(const GPtrArray *hosts);
