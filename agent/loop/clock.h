/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

/* The agent's clock, and timers on it. It reads the wall time at the daemon's start, plus the time that has
 * passed since, suspends included. So setting the date neither ages a VM nor ends a lease.
 *
 * Once the date has been set, the two clocks differ. Every time that leaves the process, for the bus, the
 * store or a VM's metadata, is therefore moved to the wall clock, and back when it is read. */

#include <systemd/sd-event.h>

#include "base/units.h"

/* Sets the agent's clock to the wall clock. Call it before starting threads. */
void clock_start(void);

usec_t clock_now(void);
/* Returns the time on the agent's clock for one on CLOCK_BOOTTIME. */
usec_t clock_from_boottime(usec_t boottime_usec);

/* Returns how far the wall clock is ahead of the agent's. The result changes only when the date is set. Only
 * for the event loop's thread. */
int64_t clock_wall_offset_usec(void);

/* Ends the process if the result is negative. It is for calls that fail only when memory or descriptors run
 * out; see base/alloc.h. */
void must_succeed(int result, const char *what);

/* Returns a timer that is off until it is set. */
sd_event_source *timer_new(sd_event *loop, sd_event_time_handler_t handler, void *userdata);
/* Has it fire once, at that time on the agent's clock. USEC_INFINITY turns it off. */
void timer_set(sd_event_source *timer, usec_t at_usec);
/* Has it fire after that delay, unless it is set already, so that a stream of changes can't put it off. */
void timer_start(sd_event_source *timer, usec_t delay_usec);
