/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

/* Finds out which user makes each call on the bus, and refuses the calls of a user who has used up their
 * budget of processor time. Root has no limit. */

#include <systemd/sd-bus.h>

#include "base/units.h"

#define UID_UNKNOWN UINT32_MAX

typedef struct BusCallers BusCallers;

/* Returns a tracker that watches no connection yet. */
BusCallers *bus_callers_new(void);
void bus_callers_free(BusCallers *callers);

/* Starts filtering the calls on a connection, which is attached to an event loop. Returns 0 or -errno. */
int bus_callers_attach(BusCallers *callers, sd_bus *connection);
/* Stops filtering, and forgets all callers and budgets. */
void bus_callers_detach(BusCallers *callers);

/* Returns the user who sent the call, or UID_UNKNOWN. */
uint32_t bus_callers_uid(const BusCallers *callers, sd_bus_message *call);
/* Charges the user for the work since budget_clock() gave `began_usec`. A method's handler is charged for
 * without this; it is for work that a call causes later. */
void bus_callers_charge(BusCallers *callers, uint32_t uid, usec_t began_usec);
