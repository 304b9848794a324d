/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* Reads the clocks, and sets sd-event's timers on CLOCK_BOOTTIME. */

#include "agent/loop/clock.h"

#include <glib.h>
#include <time.h>

#include "base/log.h"

/* sd-event's default of 250 ms would stretch every step of a handover. */
#define TIMER_ACCURACY_USEC USEC_PER_MSEC

/* The two clocks can't be read at one instant, so a smaller change between them is not a step. */
#define STEP_MIN_USEC (10 * USEC_PER_MSEC)

static usec_t boot_usec; /* when the host booted, on the agent's clock */
static int64_t wall_offset_usec;

static usec_t read_clock(clockid_t id) {
        struct timespec now;

        (void) clock_gettime(id, &now);
        return (usec_t) now.tv_sec * USEC_PER_SEC + (usec_t) now.tv_nsec / 1000;
}

/* Returns when the host booted, by the wall clock as it is set now. NTP's slewing doesn't change that. */
static int64_t read_boot_time(void) {
        for (;;) {
                usec_t before_usec = read_clock(CLOCK_BOOTTIME), wall_usec = read_clock(CLOCK_REALTIME);

                /* If the thread was held up between the two, that would look like a step. */
                if (read_clock(CLOCK_BOOTTIME) - before_usec < STEP_MIN_USEC / 2)
                        return (int64_t) wall_usec - (int64_t) before_usec;
        }
}

void clock_start(void) {
        int64_t booted_usec = read_boot_time();

        boot_usec = (usec_t) MAX(booted_usec, 0);
        wall_offset_usec = 0;
}

int64_t clock_wall_offset_usec(void) {
        int64_t offset_usec = read_boot_time() - (int64_t) boot_usec;

        if ((usec_t) ABS(offset_usec - wall_offset_usec) >= STEP_MIN_USEC)
                wall_offset_usec = offset_usec;
        return wall_offset_usec;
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
