/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

/* Takes hosts away for minutes, and plays the operators who run "larsctl recover". A host that seems dead
 * may only be cut off, its fence may fail, and it may come back at any moment. */

#include "tests/faults/faults.h"

typedef struct Outages Outages;

typedef struct OutageCounts {
        uint64_t outages;
        uint64_t jobs;      /* runs of the command */
        uint64_t overlaps;  /* of those, begun while another host's was under way */
        uint64_t recovered; /* VMs */
        uint64_t fenced;    /* hosts that were still on */
        uint64_t unfenced;  /* fences that failed and left the host on */
        uint64_t lies;      /* runs whose --powered-off was false */
        uint64_t alarms;    /* for a VM that ran twice after such a run */
} OutageCounts;

/* Returns outages that go on until the fleet's fault rate is 0. With `careless`, an operator says that a
 * host is off without looking. The fleet must not run after they are freed. */
Outages *outages_start(TestFleet *fleet,
                       FaultInjector *injector,
                       VmExpectation *expectations,
                       bool careless,
                       OutageCounts *counts);
void outages_free(Outages *outages);
DEFINE_CLEANUP(Outages *, outages_free)

/* For the fleet's hooks. After each step the VMs of a false --powered-off are allowed to run twice. */
void outages_after_step(Outages *outages);
void outages_fence(Outages *outages, TestHost *host);
