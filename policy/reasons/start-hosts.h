/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

/* The hosts on which a dormant VM might be started, and why others won't do. */

#include "policy/core/context.h"

/* A zero-initialised StartHosts is empty. */
typedef struct StartHosts {
        GQueue names;      /* that are yet to be tried, the best first */
        GString *refusals; /* a sentence or two for each of the first few that were ruled out */
        unsigned n_refused;
        bool lacks_room; /* some host was ruled out for that */
} StartHosts;

void start_hosts_done(StartHosts *hosts);

/* Lists the hosts that have room for the dormant VM and that its rules allow, or only `wish` unless that is
 * NULL. With `costly`, the VM has saved memory or disks that a move would have to copy. */
void start_hosts_rank(
        StartHosts *hosts, const Agent *agent, const Vm *stand_in, const char *wish, bool costly);

/* Returns the best host that is left, or NULL. */
static inline const char *start_hosts_first(const StartHosts *hosts) {
        return hosts->names.head ? hosts->names.head->data : NULL;
}

/* Rules the first host out. */
void start_hosts_refuse(StartHosts *hosts, const char *why);
/* Makes the first host the last. */
void start_hosts_postpone(StartHosts *hosts);

/* Checks whether a VM that has been started paused may run on this host. */
Refusal start_hosts_check_own(const Agent *agent, const Vm *vm, Error *why);

/* Returns a new string that says why no host is left. */
char *start_hosts_explain(const StartHosts *hosts);
