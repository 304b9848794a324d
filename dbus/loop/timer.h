/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

/* Clocks, one-shot timers and priorities for code that runs on the daemon's event loop. */

#include <systemd/sd-event.h>
#include <time.h>

#include "base/units.h"

/* The priority of operators' calls and of connections that haven't identified themselves. They are served
 * only when libvirt, the peers and the timers have nothing pending. */
#define PRIORITY_CLIENTS (SD_EVENT_PRIORITY_NORMAL + 10)

/* Returns a new timer, which is off until it is armed. */
sd_event_source *oneshot_new(sd_event *event, sd_event_time_handler_t handler, void *userdata);
/* Makes the timer fire once, after the delay. This replaces any time that it was armed for. */
void oneshot_arm(sd_event_source *timer, usec_t delay_usec);

/* Returns the clock's current time. */
usec_t clock_usec(clockid_t clock);
