/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

/* For the verbs that make a change on this host or, with --host or --all, on others. */

#include "cli/command/verb.h"

/* Calls `method`, which takes no argument, on this host. With --host or --all it calls `relayed_method`
 * instead, once with the route to each host. Prints the outcome, and returns what a verb's `run` does. */
int call_on_hosts(const Invocation *invocation,
                  const char *method,
                  const char *relayed_method,
                  Error *error);
