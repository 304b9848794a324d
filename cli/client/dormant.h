/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

/* Lists the fleet's VMs that are shut off or saved. */

#include "cli/client/fleet.h"
#include "dbus/records/shown-dormant.h"

/* Leaves a list of ShownDormantVm in the `records` of each host. Of a peer of the first release only the ids
 * and names are known, and the state is "unknown". */
void fleet_query_dormant(FleetQuery *fleet);

/* Leaves a ShownVm in the `records` of each host that has that VM shut off or saved. Returns whether any
 * has. */
bool ask_for_dormant_vm(FleetQuery *fleet, const char *name);
