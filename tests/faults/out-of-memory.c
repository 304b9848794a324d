/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* Replaces calloc(), strdup() and abort(), so that an allocation can fail and the test outlive it. */

#include "tests/faults/out-of-memory.h"

#include <setjmp.h>

/* Most steps allocate nothing, and the longest some hundred times. */
#define DEPTH_DOUBLINGS 8

static jmp_buf after_abort;
static uint64_t allocations_left; /* up to the one that fails; 0 if none will */
static bool refused;

/* The linker's --wrap sends the code under test here. */
void *__real_calloc(size_t count, size_t size);
void *__wrap_calloc(size_t count, size_t size);
char *__real_strdup(const char *text);
char *__wrap_strdup(const char *text);
void __real_abort(void);
void __wrap_abort(void);

static bool refuses(void) {
        if (allocations_left == 0 || --allocations_left > 0)
                return false;
        refused = true;
        return true;
}

void *__wrap_calloc(size_t count, size_t size) {
        return refuses() ? NULL : __real_calloc(count, size);
}

char *__wrap_strdup(const char *text) {
        return refuses() ? NULL : __real_strdup(text);
}

void __wrap_abort(void) {
        if (refused)
                longjmp(after_abort, 1);
        __real_abort();
}

int out_of_memory_step(TestHost *host, bool may_fail, const Event *event, Actions *actions, Answer *answer) {
        TestFleet *fleet = host->fleet;

        if (may_fail && test_fleet_fails(fleet, 0.02))
                allocations_left = 1 + random_below(&fleet->random,
                                                    1U << random_below(&fleet->random, DEPTH_DOUBLINGS));

        if (setjmp(after_abort) != 0) {
                refused = false;
                host->agent = NULL;
                test_fleet_trace(fleet, "FAULT %s: the agent runs out of memory", host->name);
                return 0;
        }

        int r = agent_step(host->agent, test_host_clock(host, fleet->now_usec), event, actions, answer);
        if (refused)
                test_fleet_violation(fleet, "%s went on after an allocation had failed.", host->name);
        refused = false;
        allocations_left = 0;
        return r;
}
