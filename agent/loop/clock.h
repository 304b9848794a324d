/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

/* The agent's clock: the wall time at the daemon's start, plus the time that has passed since, suspends
 * included. Setting the date neither ages a VM nor ends a lease. */

#include <systemd/sd-event.h>

#include "base/units.h"

/* Call this before starting threads. */
void clock_start(void);

usec_t clock_now(void);
usec_t clock_from_boottime(usec_t boottime_usec);

/* For calls that fail only when memory or descriptors run out, which ends the process; see base/alloc.h. */
void must_succeed(int result, const char *what);

/* A timer that is off until it is set. */
sd_event_source *timer_new(sd_event *loop, sd_event_time_handler_t handler, void *userdata);
/* It fires once. USEC_INFINITY turns it off. */
void timer_set(sd_event_source *timer, usec_t at_usec);
/* Does nothing if the timer is set already, so that a stream of changes can't put it off for ever. */
void timer_start(sd_event_source *timer, usec_t delay_usec);
