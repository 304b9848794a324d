/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

/* SpareHosts=: whether the fleet could lose that many hosts, and start each of their VMs on another. Each
 * host is taken to be lost together with the largest of the others. */

#include "policy/fleet/targets.h"

/* Returns whether a VM would find no host if this host were among those lost, and if so says why. It may
 * take as long as the plan of a drain. */
bool spare_hosts_are_lacking(const Agent *agent, Error *what);

/* Keeps that answer, and renews it after changes, but not more often than every few seconds. Start with all
 * zero. */
typedef struct SpareHostsWatch {
        Error lack; /* empty if there is none */
        bool outdated;
        usec_t judged_usec;
} SpareHostsWatch;

void spare_hosts_on_notice(SpareHostsWatch *watch, const Notice *notice);
/* Returns when it next has work. */
usec_t spare_hosts_poll(Agent *agent, SpareHostsWatch *watch);

/* A quick judgement of all `hosts`, a list of a plan's Target, by first fit of the sizes in their
 * summaries and of the VMs that the plan gives them. Returns one whose VMs wouldn't fit on the rest if
 * `n_losses` were lost, or NULL. VMs that are larger than `largest` don't count.
 */
const Target *spare_hosts_find_unspared(const GPtrArray *hosts, uint32_t n_losses, Resources largest);
