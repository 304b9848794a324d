/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

/* The fleet's queue of future events, which drives its clock. Events of one instant happen in the order in
 * which they were scheduled, so a run can be repeated exactly. */

#include "tests/fleet/fleet.h"

typedef struct TestEvent TestEvent;
struct TestEvent {
        void (*function)(TestFleet *fleet, const TestEvent *event);

        /* The function's arguments, as far as it needs them */
        TestHost *host;
        TestHost *peer;
        TestDomain *domain;
        uint64_t agent_run; /* of the agent that the event is meant for */
        uint64_t token;     /* such as that of the action which it answers */
        void *record;       /* a reference, which the scheduler releases */
        void *data;         /* the scheduler frees it with free_data */
        void (*free_data)(void *data);

        /* Set by the scheduler */
        usec_t time_usec;
        uint64_t serial;
};

TestScheduler *test_scheduler_new(void);
/* Drops the events that have yet to happen. */
void test_scheduler_free(TestScheduler *scheduler);

/* Has the event's function called after the delay. */
void test_schedule(TestFleet *fleet, usec_t delay_usec, TestEvent event);
/* Returns the serial of the event that was scheduled last. Serials only rise. */
uint64_t test_scheduler_serial(const TestFleet *fleet);
/* Advances the clock by the span. Runs the events that fall due, until one causes a violation. */
void test_scheduler_run(TestFleet *fleet, usec_t span_usec);
