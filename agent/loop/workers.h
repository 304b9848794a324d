/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

/* Whatever can block runs on a worker thread, and its result comes back to the event loop. Threads are made
 * as they are needed and end when idle. One that hangs can't be ended, only left behind. */

#include <systemd/sd-event.h>

#include "base/units.h"

typedef struct Workers Workers;

/* A job's data belongs to the worker during work(), and to the loop before and after. Each may be NULL. */
typedef struct JobType {
        void (*work)(void *data);
        void (*done)(void *data); /* not called once the workers are stopped */
        void (*free)(void *data);
} JobType;

/* Makes a pool of at most that many threads. Jobs start in the order of their submission, so a pool of one
 * runs them in that order. */
Workers *workers_new(sd_event *loop, unsigned max_threads);
/* Queues a job and takes over its data. A thread calls work(), and the loop then done() and free(). */
void workers_submit(Workers *workers, const JobType *type, void *data);

/* From any thread: has the loop call done(), with no work. */
void workers_post(Workers *workers, const JobType *type, void *data);

/* Waits for the submitted jobs until that time on the agent's clock. Returns false if some still run; the
 * process must then exit without freeing what they use. Accepts NULL. */
bool workers_stop(Workers *workers, usec_t deadline_usec);
/* Frees the jobs that are left too. Call it only if workers_stop() succeeded, or nothing was submitted. */
void workers_free(Workers *workers);
