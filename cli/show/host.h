/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

/* Describes a host in words. */

#include "cli/client/client.h"
#include "policy/records/decision.h"

/* Prints what larsd is doing or would do there. For a release that doesn't say, it prints the explanation of
 * the decision in force, which may be NULL. */
void print_host_summary(const ShownHost *host, const Decision *decision);
/* Prints its name, mode, state, load and power. */
void print_host(const ShownHost *host);

/* Explains a table's column of prices. */
#define PRICE_LEGEND                                                                                       \
        "PRICE is what emptying a host would cost in host time, which is how long one host is kept on. A " \
        "VM that can't move has to be waited for, which can make it days."

/* Returns "used/total", which the caller frees. */
char *describe_vcpus(const ShownHost *host);
/* Likewise for memory. */
char *describe_memory(const ShownHost *host);
