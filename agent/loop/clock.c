/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* Reads the clocks, and sets sd-event's timers on CLOCK_BOOTTIME. */

#include "agent/loop/clock.h"

#include <glib.h>
#include <time.h>

#include "base/log.h"

/* sd-event's default of 250 ms would stretch every step of a handover. */
#define TIMER_ACCURACY_USEC USEC_PER_MSEC

static usec_t boot_usec;

static usec_t read_clock(clockid_t id) {
        struct timespec now;

        (void) clock_gettime(id, &now);
        return (usec_t) now.tv_sec * USEC_PER_SEC + (usec_t) now.tv_nsec / 1000;
}

void clock_start(void) {
        boot_usec = usec_sub(read_clock(CLOCK_REALTIME), read_clock(CLOCK_BOOTTIME));
}

usec_t clock_from_boottime(usec_t boottime_usec) {
        return usec_add(boot_usec, boottime_usec);
}

usec_t clock_now(void) {
        return clock_from_boottime(read_clock(CLOCK_BOOTTIME));
}

void must_succeed(int result, const char *what) {
        if (result >= 0)
                return;
        log_error("Cannot %s: %s.", what, g_strerror(-result));
        abort();
}

sd_event_source *timer_new(sd_event *loop, sd_event_time_handler_t handler, void *userdata) {
        sd_event_source *timer = NULL;

        must_succeed(
                sd_event_add_time(loop, &timer, CLOCK_BOOTTIME, 0, TIMER_ACCURACY_USEC, handler, userdata),
                "make a timer");
        timer_set(timer, USEC_INFINITY);
        return timer;
}

void timer_set(sd_event_source *timer, usec_t at_usec) {
        if (at_usec == USEC_INFINITY) {
                (void) sd_event_source_set_enabled(timer, SD_EVENT_OFF);
                return;
        }
        (void) sd_event_source_set_time(timer, usec_sub(at_usec, boot_usec));
        (void) sd_event_source_set_enabled(timer, SD_EVENT_ONESHOT);
}

void timer_start(sd_event_source *timer, usec_t delay_usec) {
        if (sd_event_source_get_enabled(timer, NULL) <= 0)
                timer_set(timer, usec_add(clock_now(), delay_usec));
}
