/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* Allocations that fail in the middle of a step. The real code answers with abort(), which here ends only
 * that agent: nothing more of it runs, and what it held is lost, as with a process. */

#include <setjmp.h>

#include "tests/faults/world.h"

/* Most steps allocate nothing, and the longest some hundred times. */
#define DEPTH_DOUBLINGS 8

static jmp_buf grave;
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
                longjmp(grave, 1);
        __real_abort();
}

int memory_step(Node *node, usec_t now_usec, const Event *event, Actions *actions) {
        World *world = node->world;

        if (world->sabotage == SABOTAGE_MEMORY && world_mishap(world, 0.02))
                allocations_left = 1 + random_below(&world->random,
                                                    1U << random_below(&world->random, DEPTH_DOUBLINGS));

        if (setjmp(grave) != 0) {
                refused = false;
                node->agent = NULL;
                return 0;
        }

        int r = agent_step(node->agent, now_usec, event, actions, NULL);
        if (refused)
                world_violation(world, "%s went on after an allocation had failed.", node->name);
        refused = false;
        allocations_left = 0;
        return r;
}
