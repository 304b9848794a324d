/* SPDX-License-Identifier: LGPL-2.1-or-later */

/* One-shot timers on sd-event. */

#include "dbus/loop/timer.h"

#include <stdlib.h>

/* Lets the timers of many connections share one wake-up. */
#define TIMER_SLACK_USEC (250 * USEC_PER_MSEC)

sd_event_source *oneshot_new(sd_event *event, sd_event_time_handler_t handler, void *userdata) {
        sd_event_source *timer;

        /* Once the loop has its clock, which the daemon's first timer gives it, only memory can run out. */
        if (sd_event_add_time(event, &timer, CLOCK_MONOTONIC, USEC_INFINITY, 0, handler, userdata) < 0)
                abort();
        (void) sd_event_source_set_enabled(timer, SD_EVENT_OFF);
        return timer;
}

void oneshot_arm(sd_event_source *timer, usec_t delay_usec) {
        (void) sd_event_source_set_time(timer, usec_add(clock_usec(CLOCK_MONOTONIC), delay_usec));
        (void) sd_event_source_set_time_accuracy(
                timer, 1 + (delay_usec < USEC_PER_SEC ? delay_usec / 8 : TIMER_SLACK_USEC));
        (void) sd_event_source_set_enabled(timer, SD_EVENT_ONESHOT);
}

usec_t clock_usec(clockid_t clock) {
        struct timespec now;

        clock_gettime(clock, &now);
        return (usec_t) now.tv_sec * USEC_PER_SEC + (usec_t) now.tv_nsec / 1000;
}
