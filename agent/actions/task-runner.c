/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* Runs the agent's libvirt tasks on worker threads, and reports their results.
 *
 * Each kind of job here has three functions: one for the worker, one for the loop, and one that frees it. */

#include "agent/actions/task-runner.h"

#include <limits.h>

#include "agent/log/journal.h"
#include "agent/loop/clock.h"
#include "agent/qemu/migration-watch.h"
#include "agent/storage/digest.h"
#include "agent/store/move-mark.h"
#include "agent/store/snapshot-files.h"
#include "agent/tasks/task-run.h"
#include "base/alloc.h"
#include "base/log.h"
#include "hooks/guard.h"
#include "policy/move/mover.h"

/* Work that belongs to no move can come for every VM at once, and can wait. */
#define BACKGROUND_THREADS 4

struct TaskRunner {
        const AgentHandle *handle;
        Connections *connections;
        const Peers *peers;
        DomainTracker *tracker;
        const GuardServer *guard;

        char *state_directory;
        Workers *moves; /* no task of a move ever queues; the agent bounds their number */
        Workers *background;
};

typedef struct TaskJob {
        TaskRunner *runner;
        Connections *connections;
        Task *task; /* with its times on the wall clock, as in metadata and in logs */
        const char *state_directory;
        const char *host_name;
        PeerRoute route;
        bool guarded;
        atomic_bool *ended; /* shared with the watch of a migration, or NULL */
        TaskResult *result;
        usec_t took_usec;
} TaskJob;

typedef struct WatchJob {
        TaskRunner *runner;
        Connections *connections;
        VmManifest *manifest;
        uint64_t log_bytes;
        atomic_bool *ended;
        bool migrated;
} WatchJob;

typedef struct MarkJob {
        const char *state_directory;
        char *vm_id;
        bool incoming;
        uint64_t move_id;
        bool has_left; /* the target has the VM, and so its snapshots */
} MarkJob;

typedef struct BirthJob {
        Connections *connections;
        Life *life; /* with its times on the wall clock */
} BirthJob;

static void watch_job_run(void *data) {
        WatchJob *job = data;
        virConnectPtr connection = connections_borrow(job->connections, NULL);

        job->migrated = connection && migration_watch(connection, job->manifest, job->log_bytes, job->ended);
        connections_return(job->connections, connection);
}

static void watch_job_done(void *data) {
        WatchJob *job = data;

        /* Once the call has ended, its result says more. */
        if (job->migrated && !*job->ended)
                feed_agent(job->runner->handle,
                           &(Event){ .kind = EVENT_VM_MIGRATED_OUT, .name = job->manifest->vm_id });
}

static void watch_job_free(void *data) {
        WatchJob *job = data;

        record_unref(job->manifest);
        g_atomic_rc_box_release(job->ended);
        free(job);
}

static void watch_migration(TaskJob *transfer) {
        static const JobType type = { watch_job_run, watch_job_done, watch_job_free };
        WatchJob *job = new0(WatchJob, 1);

        transfer->ended = g_atomic_rc_box_new0(atomic_bool);
        *job = (WatchJob){ transfer->runner,
                           transfer->connections,
                           record_ref(transfer->task->manifest),
                           transfer->task->log_bytes,
                           g_atomic_rc_box_acquire(transfer->ended) };
        workers_submit(transfer->runner->moves, &type, job);
}

static void mark_job_run(void *data) {
        MarkJob *job = data;
        Error error;

        if (move_mark_remove(job->state_directory, job->vm_id, job->incoming, job->move_id, &error) < 0)
                log_warning("%s", error.message);

        _cleanup_free_ char *snapshots =
                snapshot_files_directory(job->state_directory, job->vm_id, job->move_id);
        if (job->has_left && snapshot_files_remove(snapshots, &error) < 0)
                log_warning("%s", error.message);
}

static void mark_job_free(void *data) {
        MarkJob *job = data;

        free(job->vm_id);
        free(job);
}

/* The source's mark holds the VM back, so it goes as soon as the move ends. The target's is still needed if
 * the move's end never reaches the journal. */
void task_runner_move_changed(TaskRunner *runner, const Move *move, bool archived) {
        static const JobType type = { mark_job_run, NULL, mark_job_free };

        if (move->state != MOVE_DONE || !move->leaves_mark || (move->incoming && !archived) ||
            !g_uuid_string_is_valid(strempty(move->vm_id)))
                return;

        MarkJob *job = new0(MarkJob, 1);
        *job = (MarkJob){ runner->state_directory,
                          xstrdup(move->vm_id),
                          move->incoming,
                          move->id,
                          .has_left = move->arrived };
        workers_submit(runner->moves, &type, job);
}

static bool remembers_move(uint64_t move_id, void *agent) {
        return mover_remembers(agent, move_id);
}

void task_runner_expire_marks(TaskRunner *runner) {
        Error error;

        if (move_marks_expire(
                    runner->state_directory, remembers_move, (void *) runner->handle->agent, &error) < 0)
                log_warning("%s", error.message);
}

static void task_job_run(void *data) {
        TaskJob *job = data;
        TaskContext context = {
                .connection = connections_borrow(job->connections, NULL),
                .peer_uri = job->route.uri,
                .peer_observe_uri = job->route.observe_uri,
                .migration_address = job->route.address,
                .state_directory = job->state_directory,
                .guarded = job->guarded,
                .host_name = job->host_name,
        };

        usec_t began_usec = (usec_t) g_get_monotonic_time();
        job->result = task_run(&context, job->task);
        job->took_usec = (usec_t) g_get_monotonic_time() - began_usec;
        if (job->ended)
                *job->ended = true;
        connections_return(job->connections, context.connection);
}

static void task_job_done(void *data) {
        TaskJob *job = data;
        const TaskResult *result = job->result;

        log_debug("Task %s for %s is done after %s, and the copy is %s. %s",
                  name_of(&task_kind_names, (int) result->kind),
                  strempty(result->vm_id),
                  FORMAT_DURATION(job->took_usec),
                  name_of(&copy_state_names, (int) result->copy.state),
                  strempty(result->error));
        journal_task(job->runner->handle->agent, result);
        feed_agent(job->runner->handle, &(Event){ .kind = EVENT_TASK_DONE, .record = result });

        /* A migration undefines its source without an event, perhaps after the VM was seen shut off. */
        if (result->kind == TASK_DISCARD && !job->task->incoming)
                domain_tracker_changed(job->runner->tracker, result->vm_id);
}

static void task_job_free(void *data) {
        TaskJob *job = data;

        record_unref(job->task);
        record_unref(job->result);
        peer_route_done(&job->route);
        if (job->ended)
                g_atomic_rc_box_release(job->ended);
        free(job);
}

void task_runner_run(TaskRunner *runner, const Task *task) {
        static const JobType type = { task_job_run, task_job_done, task_job_free };
        TaskJob *job = new0(TaskJob, 1);

        *job = (TaskJob){ runner,
                          runner->connections,
                          record_shift_times(task, clock_wall_offset_usec()),
                          runner->state_directory,
                          runner->handle->agent->name };
        if (!isempty(task->peer))
                job->route = peers_route(runner->peers, task->peer);
        if (task->kind == TASK_INSPECT) {
                _cleanup_free_ char *marks = move_marks_directory(runner->state_directory);

                job->guarded =
                        guard_server_guards_moves(runner->guard) && streq(marks, MOVE_MARKS_DIRECTORY);
        }
        if (task->kind == TASK_TRANSFER && task->mechanism == MECHANISM_LIVE && task->manifest)
                watch_migration(job);

        bool measures = task->kind == TASK_MEASURE || task->kind == TASK_MEASURE_DISKS;
        workers_submit(measures ? runner->background : runner->moves, &type, job);
}

static void birth_job_run(void *data) {
        BirthJob *job = data;
        Error error;
        virConnectPtr connection = connections_borrow(job->connections, &error);

        if (!connection || task_record_birth(connection, job->life, &error) < 0)
                log_debug("Cannot record the birth of %s: %s", job->life->name, error.message);
        connections_return(job->connections, connection);
}

static void birth_job_free(void *data) {
        BirthJob *job = data;

        record_unref(job->life);
        free(job);
}

void task_runner_record_birth(TaskRunner *runner, const Life *life) {
        static const JobType type = { birth_job_run, NULL, birth_job_free };

        /* A life that is replayed from the spool isn't the one that runs now. */
        if (!domain_tracker_is_following(runner->tracker))
                return;

        BirthJob *job = new0(BirthJob, 1);
        *job = (BirthJob){ runner->connections, record_shift_times(life, clock_wall_offset_usec()) };
        workers_submit(runner->background, &type, job);
}

TaskRunner *task_runner_new(const AgentHandle *handle,
                            Connections *connections,
                            const Peers *peers,
                            DomainTracker *tracker,
                            const GuardServer *guard,
                            const char *state_directory) {
        TaskRunner *runner = new0(TaskRunner, 1);

        *runner = (TaskRunner){
                .handle = handle,
                .connections = connections,
                .peers = peers,
                .tracker = tracker,
                .guard = guard,
                .state_directory = xstrdup(state_directory),
                .moves = workers_new(handle->loop, UINT_MAX),
                .background = workers_new(handle->loop, BACKGROUND_THREADS),
        };
        digests_keep_in(state_directory);
        return runner;
}

bool task_runner_stop(TaskRunner *runner, usec_t deadline_usec) {
        bool stopped = workers_stop(runner->moves, deadline_usec);

        return workers_stop(runner->background, deadline_usec) && stopped;
}

void task_runner_free(TaskRunner *runner) {
        workers_free(runner->moves);
        workers_free(runner->background);
        free(runner->state_directory);
        free(runner);
}
