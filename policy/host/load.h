/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

/* What this host's VMs really use, and whether that overloads it. */

#include "policy/core/context.h"

typedef struct HostLoad HostLoad;

/* What the host has too much of just now, in CPUs or in bytes of memory. */
typedef struct Overload {
        bool of_memory;
        double total;
        double excess; /* 0 if it isn't overloaded */
        Error what;    /* as a clause */
} Overload;

HostLoad *load_new(void);

/* Takes the new reading in vm->usage into vm->demand. */
void load_note_usage(Agent *agent, Vm *vm);
/* Notes the share of the time in which some task waits for memory. */
void load_note_memory_pressure(Agent *agent, double share);

/* Judges the latest readings, and counts the time since the last call as overloaded or not. */
Overload load_measure(Agent *agent);
/* Returns for how long the host has been overloaded. A lull takes some of that back. */
usec_t load_overloaded_usec(const Agent *agent);
/* Returns whether it is overloaded now, and has been for longer than [Overload] After=. */
bool load_is_overloaded(const Agent *agent);

/* Returns the demand for CPUs of this host's VMs and bookings, but for the booking `except`, which may be
 * NULL. */
Demand load_demand(const Agent *agent, const Move *except);
