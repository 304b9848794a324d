/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* A migration, a save or a shutdown, phase by phase, with the ways in which real libvirt ends them. */

#include "tests/fleet/transfer.h"

#include <math.h>

#include "base/alloc.h"
#include "tests/fleet/daemon.h"
#include "tests/fleet/local-disk.h"
#include "tests/fleet/observe.h"
#include "tests/fleet/reports.h"
#include "tests/fleet/tasks.h"

/* libvirt's keepalive gives a silent peer this long. */
#define KEEPALIVE_USEC (30 * USEC_PER_SEC)

/* The share of a pass's memory that the guest dirties meanwhile, and that the next pass sends again. */
#define DIRTIED_SHARE 0.003
/* On a slow link the first pass takes over a minute. */
#define SLOW_BYTES_PER_SEC (12 * MIB)
#define SLOW_DIRTIED_SHARE 0.6
/* QEMU stops the guest to send this much. */
#define DOWNTIME_BYTES (4 * MIB)

struct TestJob {
        Task *task; /* NULL for a migration by hand */
        TestDomain *source;
        TestDomain *target;
        uint64_t agent_run;
        uint64_t libvirt_run;
        uint64_t source_process;
        uint64_t target_process;
        bool was_running;
        bool endless; /* the migration never converges, or the guest ignores the request to shut down */
        bool slow;
        bool cancelled;
        bool finished; /* the target or the image has all the memory */

        uint64_t pass;
        uint64_t pass_bytes;
        uint64_t remaining_bytes; /* of this pass */
        uint64_t sent_bytes;
};

typedef void (*TestJobPhase)(TestFleet *fleet, TestJob *job);

/* A phase that is scheduled. It holds a reference to the job. */
typedef struct TestJobStep {
        TestJob *job;
        TestJobPhase phase;
} TestJobStep;

static void job_clear(void *job) {
        record_unref(((TestJob *) job)->task);
}

static void step_free(void *step) {
        g_rc_box_release_full(((TestJobStep *) step)->job, job_clear);
        free(step);
}

static void run_step(TestFleet *fleet, const TestEvent *event) {
        const TestJobStep *step = event->data;

        step->phase(fleet, step->job);
}

/* Schedules the phase after this time, or with random delays after at least half of it. */
static void next(TestFleet *fleet, TestJob *job, usec_t most_usec, TestJobPhase phase) {
        TestJobStep *step = new0(TestJobStep, 1);

        *step = (TestJobStep){ g_rc_box_acquire(job), phase };
        test_schedule(fleet,
                      test_fleet_delay(fleet, most_usec / 2, most_usec),
                      (TestEvent){ run_step, .data = step, .free_data = step_free });
}

static bool is_arriving(const TestJob *job) {
        return job->target->state == COPY_ARRIVING && job->target->process == job->target_process;
}

static bool reaches(const TestDomain *from, const TestDomain *to) {
        return from->host->libvirt_up && to->host->libvirt_up && !from->host->cut[to->host->index];
}

static bool has_same_libvirt(const TestJob *job) {
        return job->source->host->libvirt_run == job->libvirt_run;
}

static void remove_arriving(_unused_ TestFleet *fleet, TestJob *job) {
        if (is_arriving(job))
                test_domain_end(job->target, STOP_CRASHED);
}

static void answer(const TestJob *job, const char *error) {
        if (job->task)
                test_task_finish(job->source,
                                 job->agent_run,
                                 job->task,
                                 (TaskResult){ .error = (char *) error, .acted = has_same_libvirt(job) });
}

/* libvirt puts the VM back as it was before the job, even if somebody has paused it since. */
static void restore_source(TestJob *job) {
        TestDomain *source = job->source;

        source->job = NULL;
        if (!job->was_running)
                source->state = COPY_PAUSED;
        else if (source->executing)
                source->state = COPY_RUNNING;
        else {
                test_domain_run(source);
                source->resumed_by_failure = true;
        }
}

static void fail(TestFleet *fleet, TestJob *job) {
        if (job->source->job == job) {
                restore_source(job);
                test_domain_notice(job->source, TEST_NOTICE_JOB_ENDED);
        }
        next(fleet,
             job,
             reaches(job->source, job->target) ? 10 * USEC_PER_MSEC : KEEPALIVE_USEC,
             remove_arriving);
        answer(job, "operation failed");
}

/* Fails the job, and returns true, if its QEMU or its libvirtd has died or it was cancelled in time. */
static bool fail_if_interrupted(TestFleet *fleet, TestJob *job) {
        if (job->source->job == job && (!job->cancelled || job->finished))
                return false;

        fail(fleet, job);
        return true;
}

/* --- Live migration, from the last phase to the first --- */

static void complete(_unused_ TestFleet *fleet, TestJob *job) {
        TestDomain *source = job->source;

        if (!has_same_libvirt(job)) {
                answer(job, "End of file");
                return;
        }

        /* Without the hook, larsd has the migration undefine the source. */
        if (!test_domain_is_active(source) && !job->task->manifest->guarded) {
                if (source->definition.exists)
                        test_domain_notice(source, TEST_NOTICE_EDITS_SET_ASIDE);
                test_domain_undefine(source);
        }
        test_domain_notice(source, TEST_NOTICE_JOB_ENDED);
        answer(job, NULL);
}

static void report_migrated(_unused_ TestFleet *fleet, const TestEvent *event) {
        if (test_daemon_awaits(event))
                test_daemon_tell(event->host, (Event){ EVENT_VM_MIGRATED_OUT, event->domain->vm->name });
}

static void confirm(TestFleet *fleet, TestJob *job) {
        TestDomain *source = job->source;

        if (fail_if_interrupted(fleet, job))
                return;

        /* The fault under which plain libvirt runs a VM on both hosts: the target's reply is lost. */
        if (!reaches(job->target, source) || test_fleet_fails(fleet, 0.05)) {
                next(fleet, job, random_chance(&fleet->random, 0.5) ? KEEPALIVE_USEC : USEC_PER_SEC, fail);
                return;
        }

        if (job->target->process != job->target_process || !test_domain_is_active(job->target))
                test_domain_notice(source, TEST_NOTICE_MEMORY_AT_RISK);
        fleet->slow_migrations += job->slow;
        fleet->moves++;
        source->vm->moves++;
        test_domain_end(source, STOP_MIGRATED);
        source->migrated_bytes = job->sent_bytes;
        test_schedule(
                fleet,
                100,
                (TestEvent){ report_migrated, source->host, .domain = source, .agent_run = job->agent_run });
        next(fleet, job, 300 * USEC_PER_MSEC, complete);
}

/* Plain libvirt's handover isn't under test, so it happens at once and can't fail. */
static void finish_by_hand(TestJob *job) {
        TestDomain *source = job->source, *target = job->target;

        target->definition = source->definition;
        target->definition.autostart = false;
        test_domain_notice(target, TEST_NOTICE_ARRIVED_BY_HAND);
        test_domain_undefine(source);
        source->queued_call = NULL;
        test_domain_end(source, STOP_MIGRATED);
        source->migrated_bytes = job->sent_bytes;
        if (job->was_running)
                test_domain_run(target);
}

static void finish(TestFleet *fleet, TestJob *job) {
        TestDomain *target = job->target;

        if (fail_if_interrupted(fleet, job))
                return;
        if (!is_arriving(job) || !reaches(job->source, target)) {
                next(fleet, job, KEEPALIVE_USEC, fail);
                return;
        }

        job->finished = true;
        target->state = COPY_PAUSED;
        target->booted = job->source->booted;
        target->inactive_disks = target->vm->has_disks;
        target->epoch = job->source->epoch;
        test_disk_mirror(job->source, target);
        target->migrated_bytes = job->sent_bytes;
        if (!job->task) {
                finish_by_hand(job);
                return;
        }

        target->definition = test_manifest_definition(job->task->manifest);
        target->definition.exists = job->task->manifest->persistent;
        target->definition.arrival = job->task->move_id;
        test_domain_notice(target, TEST_NOTICE_ARRIVED);
        test_report_soon(target->host);
        next(fleet, job, 500 * USEC_PER_MSEC, confirm);
}

/* What remains falls through each pass, and jumps up when the next begins. Returns true once it is little
 * enough to stop the guest for. */
static bool send_for_a_second(TestFleet *fleet, TestJob *job) {
        const TestVm *vm = job->source->vm;

        if (vm->stalls) {
                job->sent_bytes = MAX(job->sent_bytes, 1);
                return false;
        }

        uint64_t speed = job->slow || job->endless ? SLOW_BYTES_PER_SEC
                                                   : (uint64_t) ceil(TEST_LINK_BYTES_PER_SEC / vm->slowness);
        uint64_t bytes = MIN(job->remaining_bytes, speed);
        job->sent_bytes += bytes + random_below(&fleet->random, MIB); /* with headers, so no two are alike */
        job->remaining_bytes -= bytes;
        if (job->remaining_bytes > 0)
                return false;

        job->pass++;
        job->pass_bytes = job->endless ? 3 * SLOW_BYTES_PER_SEC
                                       : (uint64_t) ((double) job->pass_bytes *
                                                     (job->slow ? SLOW_DIRTIED_SHARE : DIRTIED_SHARE));
        job->remaining_bytes = job->pass_bytes;
        return job->pass_bytes <= DOWNTIME_BYTES;
}

static void copy_memory(TestFleet *fleet, TestJob *job) {
        if (fail_if_interrupted(fleet, job))
                return;

        if (!is_arriving(job) || (!job->task && !reaches(job->source, job->target)))
                fail(fleet, job);
        else if (!reaches(job->source, job->target) || !send_for_a_second(fleet, job))
                next(fleet, job, USEC_PER_SEC, copy_memory);
        else {
                job->remaining_bytes = 0;
                job->source->executing = false;
                next(fleet, job, 500 * USEC_PER_MSEC, finish);
        }
}

/* A request that was held up in the network starts a QEMU that no memory will ever reach. */
static void prepare_late(TestFleet *fleet, TestJob *job) {
        if (!job->target->host->libvirt_up || test_domain_is_active(job->target))
                return;

        test_domain_create(job->target, COPY_ARRIVING, job->task->move_id);
        job->target_process = job->target->process;
        next(fleet, job, 2 * KEEPALIVE_USEC, remove_arriving);
}

static void prepare(TestFleet *fleet, TestJob *job) {
        TestVm *vm = job->source->vm;

        if (fail_if_interrupted(fleet, job))
                return;

        if (!reaches(job->source, job->target) || test_domain_is_active(job->target) ||
            (vm->disk_epoch > 0 && !job->target->disk.exists)) {
                if (job->task && test_fleet_fails(fleet, 0.3))
                        next(fleet, job, KEEPALIVE_USEC, prepare_late);
                next(fleet, job, USEC_PER_SEC, fail);
                return;
        }

        /* A migration by hand carries the stamp that the VM has. */
        test_domain_create(job->target, COPY_ARRIVING, job->source->stamp);
        job->target->original = !job->task && job->source->original;
        job->target_process = job->target->process;
        job->endless = vm->never_converges = job->task && test_fleet_fails(fleet, 0.02);
        job->slow = job->task && !job->endless && test_fleet_fails(fleet, 0.02);
        job->pass = 1;
        job->pass_bytes =
                job->endless ? 10 * SLOW_BYTES_PER_SEC : (vm->touched_bytes ?: vm->size.memory_bytes);
        job->remaining_bytes = job->pass_bytes;
        test_domain_log(job->source, (TestLogLine){ .migration = true });
        next(fleet, job, USEC_PER_SEC, copy_memory);
}

/* --- Saving and shutting down --- */

static void finish_save(TestFleet *fleet, TestJob *job) {
        if (fail_if_interrupted(fleet, job))
                return;

        test_domain_end(job->source, STOP_SAVED);
        test_domain_notice(job->source, TEST_NOTICE_JOB_ENDED);
        answer(job, NULL);
}

static void write_image(TestFleet *fleet, TestJob *job) {
        if (fail_if_interrupted(fleet, job))
                return;
        if (test_fleet_fails(fleet, 0.03)) {
                fail(fleet, job);
                return;
        }

        job->finished = true;
        job->source->vm->image_move_id = job->task->move_id;
        job->source->vm->image_epoch = job->source->epoch;
        next(fleet, job, 200 * USEC_PER_MSEC, finish_save);
}

/* The guest acts on the power button even if larsd has stopped waiting for it. */
static void shut_down(_unused_ TestFleet *fleet, TestJob *job) {
        TestDomain *source = job->source;

        if (source->process == job->source_process && source->executing && !job->endless &&
            !source->rebooting) {
                test_domain_notice(source, TEST_NOTICE_WILL_SHUT_DOWN);
                source->queued_call = NULL;
                test_domain_end(source, STOP_SHUTDOWN);
        }
        source->rebooting = false;
        answer(job, test_domain_is_active(source) ? "It is still running." : NULL);
}

/* --- Starting a job --- */

static void start_job(TestFleet *fleet, TestJob *job, bool saves) {
        TestDomain *source = job->source;

        job->was_running = source->executing;
        source->state = COPY_LEAVING;
        source->job = job;
        if (saves) {
                source->executing = false;
                next(fleet, job, 3 * USEC_PER_SEC, write_image);
        } else
                next(fleet, job, 200 * USEC_PER_MSEC, prepare);
}

static void begin(TestFleet *fleet, TestJob *job) {
        TestDomain *source = job->source;
        const Task *task = job->task;

        /* The job lock orders this against whatever takes the stamp off again. */
        if (source->stamp != task->move_id || !source->original || source->process != job->source_process ||
            source->state == COPY_LEAVING || !has_same_libvirt(job)) {
                answer(job, "It can't start.");
                return;
        }

        if (task->mechanism == MECHANISM_RESTART) {
                job->endless = test_fleet_fails(fleet, 0.02);
                next(fleet, job, 10 * USEC_PER_SEC, shut_down);
                return;
        }

        if (source->inactive_disks)
                test_fleet_violation(fleet,
                                     "%s crashed the QEMU of %s, which had arrived paused.",
                                     source->host->name,
                                     task->vm_id);
        /* larsd has checked a moment ago, and can't tell a pause since from libvirt's own. */
        if (!source->executing && !task->manifest->paused)
                test_domain_notice(source, TEST_NOTICE_PAUSE_HIDDEN);
        /* An agent that was restarted before its save began takes that save for somebody else's. */
        if (task->mechanism == MECHANISM_SUSPEND && source->host->agent_run != job->agent_run)
                test_domain_notice(source, TEST_NOTICE_MEMORY_AT_RISK);

        start_job(fleet, job, task->mechanism == MECHANISM_SUSPEND);
        if (fleet->on_transfer)
                fleet->on_transfer(fleet, source->vm);
}

/* Returns how the domain differs from the offer, or NULL if it doesn't. */
static const char *find_change(const TestDomain *domain, const VmManifest *offered) {
        _cleanup_record_ VmManifest *now = test_manifest_new(domain);

        if (!test_domain_is_steady(domain))
                return "It isn't running.";
        if (!test_manifests_equal(now, offered) || now->paused != offered->paused)
                return "It has changed since it was offered.";
        LIST_FOREACH(const Need, need, now->needs)
                if (!needs_find(offered->needs, need_kind(need), NULL))
                        return "It has changed since it was offered.";
        return NULL;
}

void test_transfer_start(TestDomain *source, uint64_t agent_run, const Task *task) {
        TestHost *host = source->host;
        TestFleet *fleet = host->fleet;

        if (source->vm->edits > 0) {
                source->vm->edits--;
                source->definition.version++;
        }

        const char *change = find_change(source, task->manifest);
        if (change || host->disk_full) {
                test_task_finish(source,
                                 agent_run,
                                 task,
                                 (TaskResult){ .error = (char *) (change ?: "No space left on device"),
                                               .outdated = change });
                return;
        }

        source->source_mark = (TestMark){ task->move_id, source->log->len };
        source->stamp = task->move_id;
        source->original = true;
        source->definition.autostart &= task->manifest->guarded;
        test_report_soon(host);

        TestJob *job = g_rc_box_new0(TestJob);
        *job = (TestJob){ .task = record_ref(task),
                          .source = source,
                          .target = test_domain(test_fleet_find_host(fleet, task->peer), source->vm),
                          .agent_run = agent_run,
                          .libvirt_run = host->libvirt_run,
                          .source_process = source->process };
        next(fleet, job, test_fleet_fails(fleet, 0.1) ? 3 * USEC_PER_SEC : 10 * USEC_PER_MSEC, begin);
        g_rc_box_release_full(job, job_clear);
}

void test_transfer_by_hand(TestDomain *source, TestHost *target) {
        TestJob *job = g_rc_box_new0(TestJob);

        *job = (TestJob){ .source = source, .target = test_domain(target, source->vm) };
        start_job(target->fleet, job, false);
        g_rc_box_release_full(job, job_clear);
}

/* --- A job that is under way --- */

TestHost *test_transfer_target(const TestDomain *source) {
        return source->job ? source->job->target->host : NULL;
}

void test_transfer_observe(const TestDomain *source, Observation *observation) {
        const TestJob *job = source->job;
        bool migrates = !job->task || job->task->mechanism == MECHANISM_LIVE;

        /* A migration itself stops the guest only once nothing remains to be sent. */
        observation->paused = !job->was_running || (migrates && !source->executing &&
                                                    (job->remaining_bytes > 0 || job->sent_bytes == 0));
        observation->bytes = observation->memory_bytes = job->sent_bytes;
        observation->remaining_bytes = job->remaining_bytes;
        observation->memory_total_bytes = source->vm->size.memory_bytes;
        observation->pass = job->pass;
}

void test_transfer_cancel(TestDomain *source) {
        if (source->job)
                source->job->cancelled = true;
}

void test_libvirt_stop(TestHost *host) {
        host->libvirt_up = false;
        host->libvirt_run++;
        LIST_FOREACH(const TestVm, vm, host->fleet->vms) {
                TestDomain *domain = test_domain(host, vm);

                domain->stop = STOP_UNKNOWN;
                domain->migrated_bytes = 0;
                domain->queued_call = NULL;
                if (domain->state == COPY_ARRIVING)
                        test_domain_end(domain, STOP_CRASHED);
                else if (domain->job && !domain->job->finished)
                        restore_source(domain->job);
                else if (domain->job)
                        domain->state = TAKE_PTR(domain->job)->was_running ? COPY_FROZEN : COPY_PAUSED;
        }
        test_report_now(host);
}
