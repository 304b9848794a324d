/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

/* A small simulated fleet whose VMs' names, groups and sizes never come again. Its first host writes to a
 * real store, in a directory of its own. Link with --wrap=clock_now, which gives that the fleet's clock. */

#include "base/units.h"

typedef struct Churn Churn;

typedef struct Footprint {
        uint64_t vms, migrations;         /* so far */
        double heap_bytes;                /* of all the agents; SQLite's cache is left out */
        double database_bytes, log_bytes; /* the file, and its write-ahead log */
} Footprint;

Churn *churn_new(usec_t history_usec);
void churn_free(Churn *churn);
DEFINE_CLEANUP(Churn *, churn_free)

Footprint churn_run(Churn *churn, unsigned days);
