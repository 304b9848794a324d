/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

/* Gathers a real fleet's history for the report. */

#include "cli/client/fleet.h"
#include "sim/history/fleet-history.h"

/* Adds what the query's hosts have recorded to `history`. A host that stops answering half way is left
 * out entirely. Returns the time of the earliest record, or USEC_INFINITY if there is none. */
usec_t report_collect(FleetQuery *fleet, FleetHistory *history);
