/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* Keeps the fleet's events sorted by time, and runs them. */

#include "tests/fleet/scheduler.h"

#include "base/alloc.h"

struct TestScheduler {
        GSequence *events; /* TestEvent, the earliest first */
        uint64_t serial;
};

static void event_free(void *pointer, _unused_ void *userdata) {
        TestEvent *event = pointer;

        record_unref(event->record);
        if (event->free_data)
                event->free_data(event->data);
        free(event);
}

static int event_compare(const void *left, const void *right, _unused_ void *userdata) {
        const TestEvent *a = left, *b = right;

        if (a->time_usec != b->time_usec)
                return a->time_usec < b->time_usec ? -1 : 1;
        return a->serial < b->serial ? -1 : a->serial > b->serial;
}

TestScheduler *test_scheduler_new(void) {
        TestScheduler *scheduler = new0(TestScheduler, 1);

        scheduler->events = g_sequence_new(NULL);
        return scheduler;
}

void test_scheduler_free(TestScheduler *scheduler) {
        g_sequence_foreach(scheduler->events, event_free, NULL);
        g_sequence_free(scheduler->events);
        free(scheduler);
}

void test_schedule(TestFleet *fleet, usec_t delay_usec, TestEvent event) {
        TestEvent *copy = new0(TestEvent, 1);

        *copy = event;
        copy->time_usec = fleet->now_usec + delay_usec;
        copy->serial = ++fleet->scheduler->serial;
        g_sequence_insert_sorted(fleet->scheduler->events, copy, event_compare, NULL);
}

uint64_t test_scheduler_serial(const TestFleet *fleet) {
        return fleet->scheduler->serial;
}

void test_scheduler_run(TestFleet *fleet, usec_t span_usec) {
        GSequence *events = fleet->scheduler->events;
        usec_t end_usec = fleet->now_usec + span_usec;

        while (isempty(fleet->violation.message) && !g_sequence_is_empty(events)) {
                GSequenceIter *first = g_sequence_get_begin_iter(events);
                TestEvent *event = g_sequence_get(first);

                if (event->time_usec > end_usec)
                        break;
                g_sequence_remove(first);
                fleet->now_usec = event->time_usec;
                event->function(fleet, event);
                event_free(event, NULL);
        }
        fleet->now_usec = end_usec;
}
