/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

/* The fault simulator. One seed moves a few VMs around a small fleet while faults strike and an operator
 * interferes, and checks the guarantees of docs/safety.md throughout. Then the faults stop, and everything
 * must settle. */

#include "tests/faults/outages.h"

typedef enum SimulationVariant {
        SIMULATION_PLAIN,
        SIMULATION_OUT_OF_MEMORY, /* allocations fail too; the memory of the agents that this ends leaks */
        SIMULATION_RANDOM_MODEL,  /* a learned model with random weights makes the decisions */
        SIMULATION_RECOVERY,      /* hosts with strict guards die for long, and their VMs are recovered */
} SimulationVariant;

typedef struct SimulationOptions {
        SimulationVariant variant;
        InjectedBug bug;
        bool verbose; /* print what happens */
} SimulationOptions;

typedef struct SimulationCounts {
        uint64_t handovers; /* transfers started */
        uint64_t moved[MECHANISM_COUNT];
        uint64_t made_gaps; /* of those, for the reason "defragment" */
        uint64_t failed;
        uint64_t stopped;
        uint64_t resolved; /* by the operator */
        uint64_t faults;
        uint64_t commands;      /* of the operator, on a VM that was being moved */
        uint64_t withdrawn;     /* moves, because of such a command */
        uint64_t carried;       /* edits, to the target */
        uint64_t restores;      /* of a database */
        uint64_t slow;          /* migrations that took many minutes, and converged */
        uint64_t disks_removed; /* leftovers, and the whole copies of failed moves */
        uint64_t failed_allocations;
        OutageCounts recovery;
} SimulationCounts;

/* Runs one seed, and adds to `counts`. Returns false, with the cause in `violation`, if a guarantee was
 * broken. */
bool simulation_run(uint64_t seed, SimulationOptions options, SimulationCounts *counts, Error *violation);
