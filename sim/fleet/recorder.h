/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

/* Stands in for the simulated agents' databases: copies what they store into a FleetHistory. */

#include "sim/fleet/accounting.h"
#include "sim/history/fleet-history.h"

/* Adds a life, a decision or a move that the host's agent has archived. Ignores the other tables. */
void recorder_add_row(FleetHistory *history, const SimHost *host, Table table, const void *record);
/* At the end of a run, adds what the agent hasn't archived yet: its running VMs, its unfinished moves, and
 * the VMs that it can't move. */
void recorder_add_present(FleetHistory *history, const SimHost *host);
