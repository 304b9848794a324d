/* SPDX-License-Identifier: LGPL-2.1-or-later */
#include "agent/runner.h"

#include <limits.h>
#include <unistd.h>

#include "agent/inventory.h"
#include "agent/journal.h"
#include "agent/peers.h"
#include "agent/qemu-process.h"
#include "agent/tasks/task-run.h"
#include "base/alloc.h"
#include "base/log.h"

/* Work that belongs to no move can come for every VM at once, and can wait. */
#define BACKGROUND_THREADS 4

struct Runner {
        Daemon *daemon;
        Workers *moves; /* no task of a move ever queues; the agent bounds their number */
        Workers *background;
        GPtrArray *exits; /* ExitWatch */
};

typedef struct ExitWatch {
        Runner *runner;
        uint64_t move_id;
        char *vm_id;
        sd_event_source *source;
} ExitWatch;

typedef struct TaskJob {
        Runner *runner;
        Connections *connections;
        Task *task;
        Config *config;
        PeerRoute route;
        TaskResult *result;
} TaskJob;

/* From the worker to the loop. */
typedef struct Pidfd {
        Runner *runner;
        Task *task;
        int fd;
} Pidfd;

typedef struct BirthJob {
        Connections *connections;
        Life *life;
} BirthJob;

static void exit_watch_free(void *pointer) {
        ExitWatch *watch = pointer;

        sd_event_source_disable_unref(watch->source);
        free(watch->vm_id);
        free(watch);
}

static int
on_exit_seen(_unused_ sd_event_source *source, _unused_ int fd, _unused_ uint32_t events, void *userdata) {
        ExitWatch *watch = userdata;
        Runner *runner = watch->runner;
        _cleanup_free_ char *vm_id = TAKE_PTR(watch->vm_id);

        g_ptr_array_remove_fast(runner->exits, watch);
        daemon_feed(runner->daemon, &(Event){ .kind = EVENT_VM_MIGRATED_OUT, .name = vm_id });
        return 0;
}

static void pidfd_watch(void *data) {
        Pidfd *pidfd = data;
        Runner *runner = pidfd->runner;
        ExitWatch *watch = new0(ExitWatch, 1);

        *watch = (ExitWatch){ runner, pidfd->task->move_id, xstrdup(pidfd->task->vm_id) };
        if (sd_event_add_io(runner->daemon->loop, &watch->source, pidfd->fd, EPOLLIN, on_exit_seen, watch) <
            0) {
                exit_watch_free(watch);
                return;
        }
        (void) sd_event_source_set_io_fd_own(watch->source, true);
        (void) sd_event_source_set_priority(watch->source, SD_EVENT_PRIORITY_IMPORTANT + 1);
        pidfd->fd = -1;
        g_ptr_array_add(runner->exits, watch);
}

static void pidfd_free(void *data) {
        Pidfd *pidfd = data;

        if (pidfd->fd >= 0)
                (void) close(pidfd->fd);
        record_unref(pidfd->task);
        free(pidfd);
}

/* Without a pidfd the move is as safe, but the guest is paused until libvirt reports the end. */
static void open_pidfd(const TaskJob *job) {
        static const JobType type = { NULL, pidfd_watch, pidfd_free };
        const char *name = job->task->parcel ? strempty(job->task->parcel->name) : "";

        int fd = qemu_process_open(job->task->vm_id, name);
        if (fd < 0) {
                log_notice("Cannot watch the QEMU process of %s (%s), so its pause will be longer.",
                           name,
                           g_strerror(-fd));
                return;
        }

        Pidfd *pidfd = new0(Pidfd, 1);
        *pidfd = (Pidfd){ job->runner, record_ref(job->task), fd };
        workers_post(job->runner->moves, &type, pidfd);
}

void runner_move_changed(Runner *runner, const Move *move) {
        if (move->state != MOVE_DONE)
                return;
        for (guint i = runner->exits->len; i-- > 0;)
                if (((ExitWatch *) runner->exits->pdata[i])->move_id == move->id)
                        g_ptr_array_remove_index_fast(runner->exits, i);
}

static void task_job_run(void *data) {
        TaskJob *job = data;
        TaskContext context = {
                .connection = connections_borrow(job->connections, NULL),
                .peer_uri = job->route.uri,
                .peer_observe_uri = job->route.observe_uri,
                .migration_address = job->route.address,
                .state_directory = job->config->state_directory,
        };

        if (job->task->kind == TASK_TRANSFER)
                open_pidfd(job);
        job->result = task_run(&context, job->task);
        connections_return(job->connections, context.connection);
}

static void task_job_done(void *data) {
        TaskJob *job = data;
        const TaskResult *result = job->result;

        log_debug("Task %s for %s is done, and the copy is %s. %s",
                  name_of(&task_kind_names, (int) result->kind),
                  strempty(result->vm_id),
                  name_of(&copy_state_names, (int) result->copy.state),
                  strempty(result->error));
        journal_task(job->runner->daemon->agent, result);
        daemon_feed(job->runner->daemon, &(Event){ .kind = EVENT_TASK_DONE, .record = result });

        /* A migration undefines its source without an event, perhaps after the VM was seen shut off. */
        if (result->kind == TASK_DISCARD && !job->task->incoming)
                inventory_changed(job->runner->daemon->inventory, result->vm_id);
}

static void task_job_free(void *data) {
        TaskJob *job = data;

        record_unref(job->task);
        record_unref(job->config);
        record_unref(job->result);
        peer_route_done(&job->route);
        free(job);
}

void runner_run(Runner *runner, const Task *task) {
        static const JobType type = { task_job_run, task_job_done, task_job_free };
        Daemon *daemon = runner->daemon;
        TaskJob *job = new0(TaskJob, 1);

        *job = (TaskJob){ runner, daemon->connections, record_ref(task), record_ref(daemon->config) };
        if (!isempty(task->peer))
                job->route = peers_route(daemon->peers, task->peer);
        workers_submit(task->kind == TASK_MEASURE ? runner->background : runner->moves, &type, job);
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

void runner_record_birth(Runner *runner, const Life *life) {
        static const JobType type = { birth_job_run, NULL, birth_job_free };

        /* A life that is replayed from the spool isn't the one that runs now. */
        if (!inventory_is_following(runner->daemon->inventory))
                return;

        BirthJob *job = new0(BirthJob, 1);
        *job = (BirthJob){ runner->daemon->connections, record_ref(life) };
        workers_submit(runner->background, &type, job);
}

Runner *runner_new(Daemon *daemon) {
        Runner *runner = new0(Runner, 1);

        *runner = (Runner){
                .daemon = daemon,
                .moves = workers_new(daemon->loop, UINT_MAX),
                .background = workers_new(daemon->loop, BACKGROUND_THREADS),
                .exits = g_ptr_array_new_with_free_func(exit_watch_free),
        };
        return runner;
}

bool runner_stop(Runner *runner, usec_t deadline_usec) {
        bool stopped = workers_stop(runner->moves, deadline_usec);

        return workers_stop(runner->background, deadline_usec) && stopped;
}

void runner_free(Runner *runner) {
        workers_free(runner->moves);
        workers_free(runner->background);
        g_ptr_array_unref(runner->exits);
        free(runner);
}
