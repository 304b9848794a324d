/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* A pool of threads, with one queue of jobs to do and one of results for the event loop. */

#include "agent/loop/workers.h"

#include <errno.h>
#include <glib.h>
#include <pthread.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include "agent/loop/clock.h"
#include "base/alloc.h"
#include "base/log.h"

/* Longer than the daemon's periodic jobs are apart, so that those reuse a thread. */
#define IDLE_USEC USEC_PER_MINUTE

typedef struct WorkerJob {
        const JobType *type;
        void *data;
} WorkerJob;

struct Workers {
        sd_event_source *source;
        int fd;
        unsigned max_threads;

        pthread_mutex_t lock; /* for all that follows */
        pthread_cond_t job_came;
        pthread_cond_t thread_ended;
        GQueue waiting;
        GQueue finished;
        GQueue ended; /* pthread_t, to be joined */
        unsigned n_threads;
        unsigned n_idle;
        bool stopping;
};

static WorkerJob *job_new(const JobType *type, void *data) {
        WorkerJob *job = new0(WorkerJob, 1);

        *job = (WorkerJob){ type, data };
        return job;
}

static void job_free(void *pointer) {
        WorkerJob *job = pointer;

        if (job->type->free)
                job->type->free(job->data);
        free(job);
}

/* Returns false if the time ran out. */
static bool wait_for(Workers *workers, pthread_cond_t *condition, usec_t usec) {
        usec_t until_usec = (usec_t) g_get_monotonic_time() + usec;
        struct timespec until = { (time_t) (until_usec / USEC_PER_SEC),
                                  (long) (until_usec % USEC_PER_SEC * 1000) };

        return pthread_cond_timedwait(condition, &workers->lock, &until) != ETIMEDOUT;
}

static WorkerJob *next_job(Workers *workers) {
        workers->n_idle++;
        while (g_queue_is_empty(&workers->waiting) && !workers->stopping)
                if (!wait_for(workers, &workers->job_came, IDLE_USEC))
                        break;
        workers->n_idle--;
        return g_queue_pop_head(&workers->waiting);
}

static void finish(Workers *workers, WorkerJob *job) {
        g_queue_push_tail(&workers->finished, job);
        (void) eventfd_write(workers->fd, 1);
}

static void *run_thread(void *userdata) {
        Workers *workers = userdata;
        pthread_t *self = new0(pthread_t, 1);

        pthread_mutex_lock(&workers->lock);
        for (WorkerJob *job; (job = next_job(workers));) {
                pthread_mutex_unlock(&workers->lock);
                if (job->type->work)
                        job->type->work(job->data);
                pthread_mutex_lock(&workers->lock);
                finish(workers, job);
        }
        *self = pthread_self();
        g_queue_push_tail(&workers->ended, self);
        workers->n_threads--;
        pthread_cond_signal(&workers->thread_ended);
        pthread_mutex_unlock(&workers->lock);
        return NULL;
}

static void join_ended(Workers *workers) {
        for (pthread_t *thread; (thread = g_queue_pop_head(&workers->ended)); free(thread))
                (void) pthread_join(*thread, NULL);
}

static int on_finished(_unused_ sd_event_source *source, int fd, _unused_ uint32_t events, void *userdata) {
        Workers *workers = userdata;
        eventfd_t count;

        /* One job a turn, so that a thousand results don't keep the loop from its other sources. */
        pthread_mutex_lock(&workers->lock);
        WorkerJob *job = g_queue_pop_head(&workers->finished);
        if (g_queue_is_empty(&workers->finished))
                (void) eventfd_read(fd, &count);
        pthread_mutex_unlock(&workers->lock);

        if (!job)
                return 0;
        if (job->type->done)
                job->type->done(job->data);
        job_free(job);
        return 0;
}

Workers *workers_new(sd_event *loop, unsigned max_threads) {
        int fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
        must_succeed(fd < 0 ? -errno : 0, "make an eventfd");

        Workers *workers = new0(Workers, 1);
        pthread_condattr_t monotonic;

        workers->fd = fd;
        workers->max_threads = max_threads;
        pthread_mutex_init(&workers->lock, NULL);
        pthread_condattr_init(&monotonic);
        pthread_condattr_setclock(&monotonic, CLOCK_MONOTONIC);
        pthread_cond_init(&workers->job_came, &monotonic);
        pthread_cond_init(&workers->thread_ended, &monotonic);
        pthread_condattr_destroy(&monotonic);

        must_succeed(sd_event_add_io(loop, &workers->source, fd, EPOLLIN, on_finished, workers),
                     "watch an eventfd");
        return workers;
}

static void add_thread(Workers *workers) {
        pthread_t thread;

        int r = pthread_create(&thread, NULL, run_thread, workers);
        if (r == 0) {
                workers->n_threads++;
                return;
        }
        log_error("Cannot start a thread: %s. Raise the limit on tasks.", g_strerror(r));
        /* The job would wait for ever. Like a lack of memory, this is a crash that the journal recovers
         * from. */
        if (workers->n_threads == 0)
                abort();
}

void workers_submit(Workers *workers, const JobType *type, void *data) {
        pthread_mutex_lock(&workers->lock);
        join_ended(workers);
        g_queue_push_tail(&workers->waiting, job_new(type, data));
        if (workers->waiting.length > workers->n_idle && workers->n_threads < workers->max_threads)
                add_thread(workers);
        pthread_cond_signal(&workers->job_came);
        pthread_mutex_unlock(&workers->lock);
}

void workers_post(Workers *workers, const JobType *type, void *data) {
        pthread_mutex_lock(&workers->lock);
        finish(workers, job_new(type, data));
        pthread_mutex_unlock(&workers->lock);
}

bool workers_stop(Workers *workers, usec_t deadline_usec) {
        if (!workers)
                return true;

        (void) sd_event_source_set_enabled(workers->source, SD_EVENT_OFF);
        pthread_mutex_lock(&workers->lock);
        workers->stopping = true;
        pthread_cond_broadcast(&workers->job_came);
        while (workers->n_threads > 0)
                if (!wait_for(workers, &workers->thread_ended, usec_sub(deadline_usec, clock_now())))
                        break;
        bool stopped = workers->n_threads == 0;
        join_ended(workers);
        pthread_mutex_unlock(&workers->lock);
        return stopped;
}

void workers_free(Workers *workers) {
        if (!workers)
                return;

        g_queue_clear_full(&workers->finished, job_free);
        sd_event_source_disable_unref(workers->source);
        (void) close(workers->fd);
        pthread_cond_destroy(&workers->job_came);
        pthread_cond_destroy(&workers->thread_ended);
        pthread_mutex_destroy(&workers->lock);
        free(workers);
}
