/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* A migration, a save or a shutdown, stage by stage, with the ways in which real libvirt ends them. It goes
 * on when the agent that asked for it dies. */

#include "base/alloc.h"
#include "tests/faults/world.h"

/* libvirt's keepalive gives a silent peer this long. */
#define KEEPALIVE_USEC (30 * USEC_PER_SEC)

struct Job {
        Task *task;
        Node *source;
        Node *target;
        size_t guest;
        uint64_t agent_run;
        uint64_t libvirt_run;
        uint64_t process; /* the source's */
        uint64_t target_process;
        bool endless;
        bool cancelled;
        bool finished; /* the target has all the memory */
};

typedef void (*Stage)(World *world, Job *job);

typedef struct Turn {
        Job *job;
        Stage stage;
} Turn;

static void job_clear(void *job) {
        record_unref(((Job *) job)->task);
}

static void turn_free(void *turn) {
        g_rc_box_release_full(((Turn *) turn)->job, job_clear);
        free(turn);
}

static Copy *source_copy(const Job *job) {
        return &job->source->copies[job->guest];
}

static Copy *target_copy(const Job *job) {
        return &job->target->copies[job->guest];
}

static void take_turn(World *world, const Item *item) {
        const Turn *turn = item->data;

        turn->stage(world, turn->job);
}

static void next(World *world, Job *job, usec_t most_usec, Stage stage) {
        Turn *turn = new0(Turn, 1);

        *turn = (Turn){ g_rc_box_acquire(job), stage };
        world_later(world,
                    world_between(world, most_usec / 2, most_usec),
                    (Item){ take_turn, .data = turn, .free_data = turn_free });
}

static bool is_arriving(const Job *job) {
        return target_copy(job)->state == COPY_ARRIVING && target_copy(job)->process == job->target_process;
}

static bool reaches(const Node *from, const Node *to) {
        return from->libvirt_up && to->libvirt_up && !from->cut[to - from->world->nodes];
}

static void remove_arriving(_unused_ World *world, Job *job) {
        if (is_arriving(job))
                copy_end(job->target, job->guest, ENDING_EXITED);
}

static void run_on(Node *node, size_t guest) {
        Copy *copy = &node->copies[guest];

        copy->job = NULL;
        if (node->world->guests[guest].paused)
                copy->state = COPY_PAUSED;
        else if (copy->executing)
                copy->state = COPY_RUNNING;
        else
                copy_execute(node, guest);
}

static void fail(World *world, Job *job) {
        if (source_copy(job)->job == job)
                run_on(job->source, job->guest);
        next(world,
             job,
             reaches(job->source, job->target) ? 10 * USEC_PER_MSEC : KEEPALIVE_USEC,
             remove_arriving);
        tasks_finish(job->source, job->agent_run, job->task, "operation failed");
}

/* Fails the job if its process or its libvirtd has died, or it was cancelled in time. */
static bool interrupted(World *world, Job *job) {
        if (source_copy(job)->job == job && (!job->cancelled || job->finished))
                return false;

        fail(world, job);
        return true;
}

/* --- Live migration --- */

static void undefine(_unused_ World *world, Job *job) {
        bool alive = job->source->libvirt_run == job->libvirt_run;

        if (alive && !copy_active(source_copy(job)))
                source_copy(job)->defined = source_copy(job)->autostart = false;
        tasks_finish(job->source, job->agent_run, job->task, alive ? NULL : "End of file");
}

static void confirm(World *world, Job *job) {
        if (interrupted(world, job))
                return;

        /* The fault under which plain libvirt runs a VM on both hosts: the target's reply is lost. */
        if (!reaches(job->target, job->source) || world_mishap(world, 0.05)) {
                next(world, job, random_chance(&world->random, 0.5) ? KEEPALIVE_USEC : USEC_PER_SEC, fail);
                return;
        }

        if (target_copy(job)->process != job->target_process || !copy_active(target_copy(job)))
                world->guests[job->guest].harmed = true;
        copy_end(job->source, job->guest, ENDING_MIGRATED);
        next(world, job, 300 * USEC_PER_MSEC, undefine);
}

static void finish(World *world, Job *job) {
        Copy *copy = target_copy(job);

        if (interrupted(world, job))
                return;
        if (!is_arriving(job) || !reaches(job->source, job->target)) {
                next(world, job, KEEPALIVE_USEC, fail);
                return;
        }

        job->finished = true;
        copy->state = COPY_PAUSED;
        copy->booted = true;
        copy->epoch = source_copy(job)->epoch;
        if (job->task->parcel->persistent) {
                copy->defined = true;
                copy->defined_by = job->task->move_id;
        }
        if (world->sabotage == SABOTAGE_UNPAUSED)
                copy_execute(job->target, job->guest);
        node_notify(job->target);
        next(world, job, 500 * USEC_PER_MSEC, confirm);
}

static void copy_memory(World *world, Job *job) {
        if (interrupted(world, job))
                return;

        if (!is_arriving(job))
                fail(world, job);
        else if (job->endless || !reaches(job->source, job->target) || random_chance(&world->random, 0.5))
                next(world, job, USEC_PER_SEC, copy_memory);
        else {
                source_copy(job)->executing = false;
                next(world, job, 500 * USEC_PER_MSEC, finish);
        }
}

/* A request that was held up in the network starts a QEMU that no memory will ever reach. */
static void prepare_late(World *world, Job *job) {
        if (!job->target->libvirt_up || copy_active(target_copy(job)))
                return;

        copy_create(job->target, job->guest, COPY_ARRIVING, job->task->move_id);
        job->target_process = target_copy(job)->process;
        next(world, job, 2 * KEEPALIVE_USEC, remove_arriving);
}

static void prepare(World *world, Job *job) {
        if (interrupted(world, job))
                return;

        if (!reaches(job->source, job->target) || copy_active(target_copy(job))) {
                if (world_mishap(world, 0.3))
                        next(world, job, KEEPALIVE_USEC, prepare_late);
                next(world, job, USEC_PER_SEC, fail);
                return;
        }

        copy_create(job->target, job->guest, COPY_ARRIVING, job->task->move_id);
        job->target_process = target_copy(job)->process;
        job->endless = world_mishap(world, 0.02);
        next(world, job, USEC_PER_SEC, copy_memory);
}

/* --- Saving and shutting down --- */

static void saved(World *world, Job *job) {
        if (interrupted(world, job))
                return;

        copy_end(job->source, job->guest, ENDING_SAVED);
        tasks_finish(job->source, job->agent_run, job->task, NULL);
}

static void write_image(World *world, Job *job) {
        if (interrupted(world, job))
                return;
        if (world_mishap(world, 0.03)) {
                fail(world, job);
                return;
        }

        job->finished = true;
        world->guests[job->guest].image_move_id = job->task->move_id;
        world->guests[job->guest].image_epoch = source_copy(job)->epoch;
        next(world, job, 200 * USEC_PER_MSEC, saved);
}

static void power_off(_unused_ World *world, Job *job) {
        bool obeys =
                !job->endless && copy_active(source_copy(job)) && source_copy(job)->process == job->process;

        if (obeys)
                copy_end(job->source, job->guest, ENDING_EXITED);
        tasks_finish(job->source, job->agent_run, job->task, obeys ? NULL : "It is still running.");
}

static void begin(World *world, Job *job) {
        Copy *copy = source_copy(job);

        /* The job lock orders this against whatever takes the stamp off again. */
        if (copy->stamp != job->task->move_id || copy->state == COPY_LEAVING ||
            job->source->libvirt_run != job->libvirt_run) {
                tasks_finish(job->source, job->agent_run, job->task, "It can't start.");
                return;
        }

        if (job->task->mechanism == MECHANISM_RESTART) {
                job->endless = world_mishap(world, 0.02);
                next(world, job, 10 * USEC_PER_SEC, power_off);
                return;
        }

        copy->state = COPY_LEAVING;
        copy->job = job;
        if (job->task->mechanism == MECHANISM_SUSPEND) {
                copy->executing = false;
                next(world, job, 3 * USEC_PER_SEC, write_image);
        } else
                next(world, job, 200 * USEC_PER_MSEC, prepare);
}

void transfer_start(Node *node, uint64_t agent_run, const Task *task) {
        World *world = node->world;
        size_t guest = world_guest(world, task->vm_id);
        Copy *copy = &node->copies[guest];

        if (copy->state != COPY_RUNNING && copy->state != COPY_PAUSED) {
                tasks_finish(node, agent_run, task, NOT_RUNNING);
                return;
        }

        copy->stamp = task->move_id;
        copy->autostart = copy->autostart && world->sabotage == SABOTAGE_AUTOSTART;
        node_notify(node);

        Job *job = g_rc_box_new0(Job);
        *job = (Job){ record_ref(task),  node,         world_node(world, task->peer), guest, agent_run,
                      node->libvirt_run, copy->process };
        next(world, job, world_mishap(world, 0.1) ? 3 * USEC_PER_SEC : 10 * USEC_PER_MSEC, begin);
        g_rc_box_release_full(job, job_clear);
}

void transfer_cancel(Copy *copy) {
        if (copy->job)
                copy->job->cancelled = true;
}

void transfer_libvirt_died(Node *node) {
        for (size_t guest = 0; guest < N_GUESTS; guest++) {
                Copy *copy = &node->copies[guest];

                if (copy->state == COPY_ARRIVING)
                        copy_end(node, guest, ENDING_EXITED);
                else if (copy->job && !copy->job->finished)
                        run_on(node, guest);
                else if (copy->job) {
                        copy->job = NULL;
                        copy->state = node->world->guests[guest].paused ? COPY_PAUSED : COPY_FROZEN;
                }
        }
}
