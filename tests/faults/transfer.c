/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* A migration, a save or a shutdown, stage by stage, with the ways in which real libvirt ends them. It goes
 * on when the agent that asked for it dies. */

#include "base/alloc.h"
#include "tests/faults/world.h"

/* libvirt's keepalive gives a silent peer this long. */
#define KEEPALIVE_USEC (30 * USEC_PER_SEC)

/* A slow link takes over a minute for the first pass, and each pass leaves this share for the next. */
#define SLOW_BYTES_PER_SEC (12 * MIB)
#define SLOW_SHRINK 0.6
#define DOWNTIME_BYTES (4 * MIB)

struct Job {
        Task *task; /* NULL for a migration by hand */
        Node *source;
        Node *target;
        size_t guest;
        uint64_t agent_run;
        uint64_t libvirt_run;
        uint64_t process; /* the source's */
        uint64_t target_process;
        bool was_running;
        bool endless;
        bool slow;
        bool cancelled;
        bool finished; /* the target has all the memory */

        uint64_t pass;
        uint64_t pass_bytes;
        uint64_t remaining_bytes; /* of this pass */
        uint64_t sent_bytes;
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
                copy_end(job->target, job->guest, STOP_CRASHED);
}

static void answer(const Job *job, const char *error) {
        if (job->task)
                tasks_finish(job->source,
                             job->agent_run,
                             job->task,
                             (TaskResult){ .error = (char *) error,
                                           .acted = job->source->libvirt_run == job->libvirt_run });
}

/* libvirt puts the VM back as it was before the job, even if somebody has paused it since. */
static void run_on(Job *job) {
        Copy *copy = source_copy(job);

        copy->job = NULL;
        if (!job->was_running)
                copy->state = COPY_PAUSED;
        else if (copy->executing)
                copy->state = COPY_RUNNING;
        else
                copy_execute(job->source, job->guest);
}

static void fail(World *world, Job *job) {
        if (source_copy(job)->job == job) {
                run_on(job);
                operator_job_ended(job->source, job->guest);
        }
        next(world,
             job,
             reaches(job->source, job->target) ? 10 * USEC_PER_MSEC : KEEPALIVE_USEC,
             remove_arriving);
        answer(job, "operation failed");
}

/* Fails the job if its process or its libvirtd has died, or it was cancelled in time. */
static bool interrupted(World *world, Job *job) {
        if (source_copy(job)->job == job && (!job->cancelled || job->finished))
                return false;

        fail(world, job);
        return true;
}

/* --- Live migration --- */

static void complete(World *world, Job *job) {
        bool alive = job->source->libvirt_run == job->libvirt_run;
        Copy *copy = source_copy(job);

        if (alive && !copy_active(copy) && !job->task->manifest->guarded) {
                guest_excuse_edits(&world->guests[job->guest], copy->definition.exists);
                copy->definition.exists = copy->definition.autostart = false;
        }
        if (alive)
                operator_job_ended(job->source, job->guest);
        answer(job, alive ? NULL : "End of file");
}

static void tell_migrated(World *world, const Item *item) {
        if (item->node->agent_run == item->number)
                (void) node_step(item->node,
                                 &(Event){ EVENT_VM_MIGRATED_OUT, world->guests[item->guest].id });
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
        world->tally.slow += job->slow;
        copy_end(job->source, job->guest, STOP_MIGRATED);
        source_copy(job)->migrated_bytes = job->sent_bytes;
        world_later(world,
                    100,
                    (Item){ tell_migrated, job->source, .guest = job->guest, .number = job->agent_run });
        next(world, job, 300 * USEC_PER_MSEC, complete);
}

/* It is no subject of the simulation, so it ends at once and either whole or not at all. */
static void finish_by_hand(Job *job) {
        Guest *guest = &job->source->world->guests[job->guest];
        Copy *from = source_copy(job), *to = target_copy(job);

        to->definition = from->definition;
        from->definition.exists = from->definition.autostart = to->definition.autostart = guest->autostart =
                false;
        from->waiting = NULL;
        copy_end(job->source, job->guest, STOP_MIGRATED);
        from->migrated_bytes = job->sent_bytes;
        if (job->was_running)
                copy_execute(job->target, job->guest);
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
        copy->booted = source_copy(job)->booted;
        copy->inactive_disks = true;
        copy->epoch = source_copy(job)->epoch;
        copy->migrated_bytes = job->sent_bytes;
        if (!job->task) {
                finish_by_hand(job);
                return;
        }

        copy->definition = definition_of(job->task->manifest);
        copy->definition.exists = job->task->manifest->persistent;
        copy->definition.arrival = job->task->move_id;
        if (world->sabotage == SABOTAGE_UNPAUSED)
                copy_execute(job->target, job->guest);
        node_notify(job->target);
        next(world, job, 500 * USEC_PER_MSEC, confirm);
}

/* What remains falls through each pass, and jumps up when the next begins. Returns true once it is little
 * enough to stop the guest for. */
static bool send_for_a_second(World *world, Job *job) {
        uint64_t bytes = MIN(job->remaining_bytes, job->slow || job->endless ? SLOW_BYTES_PER_SEC : GIB);

        job->sent_bytes += bytes + random_below(&world->random, MIB); /* with headers, so no two are alike */
        job->remaining_bytes -= bytes;
        if (job->remaining_bytes > 0)
                return false;

        job->pass++;
        job->pass_bytes =
                job->endless ? 3 * SLOW_BYTES_PER_SEC
                             : (uint64_t) ((double) job->pass_bytes * (job->slow ? SLOW_SHRINK : 0.003));
        job->remaining_bytes = job->pass_bytes;
        return job->pass_bytes <= DOWNTIME_BYTES;
}

static void copy_memory(World *world, Job *job) {
        if (interrupted(world, job))
                return;

        if (!is_arriving(job) || (!job->task && !reaches(job->source, job->target)))
                fail(world, job);
        else if (!reaches(job->source, job->target) || !send_for_a_second(world, job))
                next(world, job, USEC_PER_SEC, copy_memory);
        else {
                job->remaining_bytes = 0;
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
                if (job->task && world_mishap(world, 0.3))
                        next(world, job, KEEPALIVE_USEC, prepare_late);
                next(world, job, USEC_PER_SEC, fail);
                return;
        }

        /* A migration by hand carries the stamp that the VM has. */
        copy_create(job->target, job->guest, COPY_ARRIVING, source_copy(job)->stamp);
        target_copy(job)->original = !job->task && source_copy(job)->original;
        job->target_process = target_copy(job)->process;
        job->endless = job->task && world_mishap(world, 0.02);
        job->slow = job->task && !job->endless && world_mishap(world, 0.02);
        job->pass = 1;
        job->pass_bytes = job->remaining_bytes = job->endless ? 10 * SLOW_BYTES_PER_SEC : GIB;
        world->guests[job->guest].endless = job->endless;
        copy_log(source_copy(job), (LogLine){ .migration = true });
        next(world, job, USEC_PER_SEC, copy_memory);
}

/* --- Saving and shutting down --- */

static void saved(World *world, Job *job) {
        if (interrupted(world, job))
                return;

        copy_end(job->source, job->guest, STOP_SAVED);
        operator_job_ended(job->source, job->guest);
        answer(job, NULL);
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

/* The guest acts on the power button whenever it next runs, even after larsd has stopped waiting. */
static void power_off(World *world, Job *job) {
        Copy *copy = source_copy(job);
        bool same = copy_active(copy) && copy->process == job->process;

        if (same && copy->executing && !job->endless && !copy->rebooting) {
                if (copy->job || !guest_is_in_a_move(world, job->guest) || copy->stamp == 0)
                        world->guests[job->guest].harmed = true;
                copy->waiting = NULL;
                copy_end(job->source, job->guest, STOP_SHUTDOWN);
        }
        copy->rebooting = false;
        answer(job, copy_active(copy) ? "It is still running." : NULL);
}

static void start_job(World *world, Job *job, bool saves) {
        Copy *copy = source_copy(job);

        job->was_running = copy->executing;
        copy->state = COPY_LEAVING;
        copy->job = job;
        if (saves) {
                copy->executing = false;
                next(world, job, 3 * USEC_PER_SEC, write_image);
        } else
                next(world, job, 200 * USEC_PER_MSEC, prepare);
}

static void begin(World *world, Job *job) {
        Copy *copy = source_copy(job);

        /* The job lock orders this against whatever takes the stamp off again. */
        if (copy->stamp != job->task->move_id || !copy->original || copy->process != job->process ||
            copy->state == COPY_LEAVING || job->source->libvirt_run != job->libvirt_run) {
                answer(job, "It can't start.");
                return;
        }

        if (job->task->mechanism == MECHANISM_RESTART) {
                job->endless = world_mishap(world, 0.02);
                next(world, job, 10 * USEC_PER_SEC, power_off);
                return;
        }

        if (copy->inactive_disks)
                world_violation(world,
                                "%s crashed the QEMU of %s, which had arrived paused.",
                                job->source->name,
                                job->task->vm_id);
        /* larsd has checked a moment ago, and can't tell a pause since from libvirt's own. */
        world->guests[job->guest].pause_unseen |= !copy->executing && !job->task->manifest->paused;
        /* If it starts only after its agent was restarted, that takes a save for somebody else's. */
        world->guests[job->guest].harmed |=
                job->task->mechanism == MECHANISM_SUSPEND && job->source->agent_run != job->agent_run;
        start_job(world, job, job->task->mechanism == MECHANISM_SUSPEND);
}

static const char *check_unchanged(const Node *node, size_t guest, const VmManifest *offered) {
        const Copy *copy = &node->copies[guest];
        _cleanup_record_ VmManifest *now = observe_manifest(node, guest);

        if (copy->state != COPY_RUNNING && copy->state != COPY_PAUSED)
                return "It isn't running.";
        if (!parcels_equal(now, offered) || now->paused != offered->paused)
                return "It has changed since it was offered.";
        LIST_FOREACH(const Need, need, now->needs)
                if (!needs_find(offered->needs, need_kind(need), NULL))
                        return "It has changed since it was offered.";
        return NULL;
}

void transfer_start(Node *node, uint64_t agent_run, const Task *task) {
        World *world = node->world;
        size_t guest = world_guest(world, task->vm_id);
        Copy *copy = &node->copies[guest];
        const char *change = check_unchanged(node, guest, task->manifest);

        if (change || node->disk_full) {
                tasks_finish(node,
                             agent_run,
                             task,
                             (TaskResult){ .error = (char *) (change ?: "No space left on device"),
                                           .outdated = change });
                return;
        }

        copy->marks[false] = (Mark){ task->move_id, copy->log->len };
        copy->stamp = task->move_id;
        copy->original = true;
        copy->definition.autostart &= task->manifest->guarded;
        node_notify(node);

        Job *job = g_rc_box_new0(Job);
        *job = (Job){ record_ref(task),  node,         world_node(world, task->peer), guest, agent_run,
                      node->libvirt_run, copy->process };
        next(world, job, world_mishap(world, 0.1) ? 3 * USEC_PER_SEC : 10 * USEC_PER_MSEC, begin);
        g_rc_box_release_full(job, job_clear);
}

void transfer_by_hand(Node *source, Node *target, size_t guest) {
        Job *job = g_rc_box_new0(Job);

        *job = (Job){ NULL, source, target, guest };
        start_job(source->world, job, false);
        g_rc_box_release_full(job, job_clear);
}

bool transfer_is_migration(const Copy *copy) {
        return copy->job && (!copy->job->task || copy->job->task->mechanism == MECHANISM_LIVE);
}

void transfer_observe(const Copy *copy, Observation *observation) {
        const Job *job = copy->job;

        observation->paused = !job->was_running || (transfer_is_migration(copy) && !copy->executing &&
                                                    (job->remaining_bytes > 0 || job->sent_bytes == 0));
        observation->bytes = observation->memory_bytes = job->sent_bytes;
        observation->remaining_bytes = job->remaining_bytes;
        observation->pass = job->pass;
}

void transfer_cancel(Copy *copy) {
        if (copy->job)
                copy->job->cancelled = true;
}

void transfer_libvirt_died(Node *node) {
        for (size_t guest = 0; guest < N_GUESTS; guest++) {
                Copy *copy = &node->copies[guest];

                copy->stop = STOP_UNKNOWN;
                copy->migrated_bytes = 0;
                copy->waiting = NULL;
                if (copy->state == COPY_ARRIVING)
                        copy_end(node, guest, STOP_CRASHED);
                else if (copy->job && !copy->job->finished)
                        run_on(copy->job);
                else if (copy->job)
                        copy->state = TAKE_PTR(copy->job)->was_running ? COPY_FROZEN : COPY_PAUSED;
        }
}
