/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* Finds out how a move's copy of a VM stands, from libvirt's state and job, the VM's metadata and log,
 * and the move's mark. */

#include "agent/tasks/observe.h"

#include "agent/libvirt/domain-xml.h"
#include "agent/qemu/monitor.h"
#include "agent/qemu/qemu-log.h"
#include "agent/tasks/definition.h"
#include "agent/tasks/disk-facts.h"
#include "agent/tasks/saved-image.h"
#include "agent/tasks/stamp.h"
#include "agent/tasks/transfer-flags.h"

/* A monitor command takes milliseconds. After this long, one more would only queue behind it. */
#define MONITOR_STUCK_MSEC 5000

/* A VM changes its state only a few times in a whole move. */
#define OBSERVE_TRIES 4

/* VIR_DOMAIN_PAUSED_API_ERROR, since libvirt 9.2: it could not resume the VM after a failed job. */
#define PAUSED_API_ERROR 14

typedef struct StateAndReason {
        int state;
        int reason;
} StateAndReason;

static int read_state(const Work *work, virDomainPtr domain, StateAndReason *ret) {
        if (virDomainGetState(domain, &ret->state, &ret->reason, 0) >= 0)
                return 0;
        return virGetLastErrorCode() == VIR_ERR_NO_DOMAIN ? -ENOENT
                                                          : virt_error(work->error, "read the VM's state");
}

static uint64_t statistic(const Parameters *statistics, const char *name) {
        unsigned long long value = 0;

        (void) virTypedParamsGetULLong(statistics->items, statistics->count, name, &value);
        return value;
}

static int read_job(const Work *work, virDomainPtr domain, unsigned flags, Observation *ret) {
        _cleanup_parameters_ Parameters statistics = { 0 };
        int type, operation = VIR_DOMAIN_JOB_OPERATION_UNKNOWN;

        if (virDomainGetJobStats(domain, &type, &statistics.items, &statistics.count, flags) < 0)
                return virt_error(work->error, "read the VM's job");
        if (type == VIR_DOMAIN_JOB_NONE)
                return -ENOENT;

        (void) virTypedParamsGetInt(
                statistics.items, statistics.count, VIR_DOMAIN_JOB_OPERATION, &operation);
        if (ret && (operation == VIR_DOMAIN_JOB_OPERATION_MIGRATION_OUT ||
                    operation == VIR_DOMAIN_JOB_OPERATION_MIGRATION_IN ||
                    operation == VIR_DOMAIN_JOB_OPERATION_SAVE)) {
                ret->bytes = statistic(&statistics, VIR_DOMAIN_JOB_DATA_PROCESSED);
                ret->remaining_bytes = statistic(&statistics, VIR_DOMAIN_JOB_DATA_REMAINING);
                ret->memory_bytes = statistic(&statistics, VIR_DOMAIN_JOB_MEMORY_PROCESSED);
                ret->memory_total_bytes = statistic(&statistics, VIR_DOMAIN_JOB_MEMORY_TOTAL);
                ret->pass = statistic(&statistics, VIR_DOMAIN_JOB_MEMORY_ITERATION);
                /* Until the end, this is only QEMU's guess. */
                if (type == VIR_DOMAIN_JOB_COMPLETED)
                        ret->downtime_usec = statistic(&statistics, VIR_DOMAIN_JOB_DOWNTIME) * USEC_PER_MSEC;
        }
        return operation;
}

int observe_job(const Work *work, virDomainPtr domain, Observation *ret) {
        virDomainControlInfo control;

        if (virDomainGetControlInfo(domain, &control, 0) >= 0 &&
            control.state == VIR_DOMAIN_CONTROL_OCCUPIED && control.stateTime > MONITOR_STUCK_MSEC)
                return error_set(work->error,
                                 -ETIMEDOUT,
                                 "The VM's QEMU has not answered libvirt for %s.",
                                 FORMAT_DURATION(control.stateTime * USEC_PER_MSEC));
        return read_job(work, domain, 0, ret);
}

static void read_last_job(const Work *work, virDomainPtr domain, Observation *ret) {
        (void) read_job(
                work, domain, VIR_DOMAIN_JOB_STATS_COMPLETED | VIR_DOMAIN_JOB_STATS_KEEP_COMPLETED, ret);
}

/* Of a paused copy that has no job. */
static CopyState paused_state(const Task *task, int reason) {
        switch (reason) {
        case VIR_DOMAIN_PAUSED_USER:
                return COPY_PAUSED;
        case VIR_DOMAIN_PAUSED_STARTING_UP:
                return COPY_ARRIVING;
        case VIR_DOMAIN_PAUSED_MIGRATION:
                /* libvirt also gives this reason to a restored copy, until it is first resumed. */
                if (task->mechanism == MECHANISM_SUSPEND)
                        return COPY_PAUSED;
                if (task->incoming)
                        return COPY_ARRIVING;
                return task->manifest && task->manifest->paused ? COPY_PAUSED : COPY_FROZEN;
        case VIR_DOMAIN_PAUSED_SAVE:
        case PAUSED_API_ERROR:
                return task->incoming ? COPY_RUNNING : COPY_FROZEN;
        default:
                return COPY_RUNNING;
        }
}

static int observe_active(const Work *work, virDomainPtr domain, StateAndReason state, Observation *copy) {
        const Task *task = work->task;
        bool paused = state.state == VIR_DOMAIN_PAUSED;

        int r = read_stamp(domain, &copy->move_id, &copy->original, work->error);
        if (r < 0)
                return r;

        /* On the target that stamp is on a copy that somebody else has brought. An earlier release had only
         * one stamp. */
        if (task->incoming && copy->original)
                copy->move_id = 0;
        if (!task->incoming && !task->leaves_mark && task->mechanism == MECHANISM_LIVE)
                copy->original = true;

        copy->state = paused ? paused_state(task, state.reason) : COPY_RUNNING;
        if (copy->state == COPY_ARRIVING)
                return 0;
        if (task->incoming) {
                if (task->mechanism == MECHANISM_LIVE)
                        read_last_job(work, domain, copy);
                return 0;
        }

        r = observe_job(work, domain, copy);
        if (r == VIR_DOMAIN_JOB_OPERATION_MIGRATION_OUT || r == VIR_DOMAIN_JOB_OPERATION_SAVE) {
                copy->state = COPY_LEAVING;
                if (copy->remaining_bytes > 0)
                        copy->written_bytes = disk_facts_written_bytes(work, domain);
                copy->paused = paused && (state.reason == VIR_DOMAIN_PAUSED_USER ||
                                          (task->manifest && task->manifest->paused));
                /* libvirt gives one reason for the operator's pause during a migration and for its own. */
                if (paused && !copy->paused && state.reason == VIR_DOMAIN_PAUSED_MIGRATION &&
                    (copy->remaining_bytes > 0 || copy->bytes == 0))
                        copy->paused = monitor_run_state_is(domain, "paused", NULL) > 0;
        } else if (r >= 0 && copy->state == COPY_FROZEN)
                copy->state = COPY_RUNNING; /* somebody else's job, such as a dump, has paused it */
        return r >= 0 || r == -ENOENT ? 0 : r;
}

static StopCause cause_of(int shutoff_reason) {
        switch (shutoff_reason) {
        case VIR_DOMAIN_SHUTOFF_CRASHED:
        case VIR_DOMAIN_SHUTOFF_FAILED:
                return STOP_CRASHED;
        case VIR_DOMAIN_SHUTOFF_SHUTDOWN:
                return STOP_SHUTDOWN;
        case VIR_DOMAIN_SHUTOFF_DESTROYED:
        case VIR_DOMAIN_SHUTOFF_FROM_SNAPSHOT:
                return STOP_DESTROYED;
        case VIR_DOMAIN_SHUTOFF_SAVED:
                return STOP_SAVED;
        case VIR_DOMAIN_SHUTOFF_MIGRATED:
                return STOP_MIGRATED;
        default:
                return STOP_UNKNOWN;
        }
}

static int observe_in_state(const Work *work, virDomainPtr domain, StateAndReason state, Observation *copy) {
        int persistent = virDomainIsPersistent(domain);
        if (persistent < 0)
                return virt_error(work->error, "tell whether the VM is defined");

        copy->defined = persistent > 0;
        if (state.state != VIR_DOMAIN_SHUTOFF)
                return observe_active(work, domain, state, copy);

        copy->state = COPY_ABSENT;
        copy->stop = cause_of(state.reason);
        return 0;
}

/* The answers come from several calls. They belong together if the state is the same before and after. */
int observe_domain(const Work *work, virDomainPtr domain, Observation *ret) {
        StateAndReason before, after;
        int r = domain ? read_state(work, domain, &after) : -ENOENT;

        *ret = (Observation){ COPY_UNKNOWN };
        for (int try = 0; r >= 0 && try < OBSERVE_TRIES; try++) {
                Observation copy = { COPY_UNKNOWN };

                before = after;
                int observed = observe_in_state(work, domain, before, &copy);
                r = read_state(work, domain, &after);
                if (r >= 0 && before.state == after.state && before.reason == after.reason) {
                        if (observed >= 0)
                                *ret = copy;
                        return observed;
                }
        }
        if (r == -ENOENT) {
                ret->state = COPY_ABSENT;
                return 0;
        }
        return r < 0 ? r : error_set(work->error, -EAGAIN, "The VM keeps changing its state.");
}

int observe_and_find(const Work *work, virDomainPtr *ret_domain, Observation *ret) {
        *ret = (Observation){ COPY_UNKNOWN };

        int r = work_find_domain(work, ret_domain);
        if (r < 0 && r != -ENOENT)
                return r;
        return observe_domain(work, *ret_domain, ret);
}

int observe_waiting(const Work *work, virDomainPtr domain) {
        uint64_t move_id;
        bool leaving;
        StateAndReason state;

        int r = read_state(work, domain, &state);
        if (r < 0 || state.state != VIR_DOMAIN_PAUSED ||
            paused_state(work->task, state.reason) != COPY_PAUSED)
                return r == -ENOENT ? 0 : r;

        r = read_stamp(domain, &move_id, &leaving, work->error);
        return r < 0 ? r : move_id == work->task->move_id && !leaving;
}

/* A migration brings a persistent VM's definition with the mark inside. Any other mark is a file. */
static int observe_mark(const Work *work, virDomainPtr domain, Observation *copy, MoveMark *mark) {
        const Task *task = work->task;
        uint64_t move_id = 0;

        *mark = (MoveMark){ task->move_id, task->log_bytes };
        if (task->incoming && task->mechanism == MECHANISM_LIVE) {
                int r = copy->defined ? read_arrival(domain, &move_id, work->error) : 0;

                copy->marked = move_id == task->move_id;
                return r;
        }

        /* An earlier release left none, so the journal is believed. */
        copy->marked = work_read_mark(work, mark) || !task->leaves_mark;
        copy->retired = task->leaves_mark ? mark->retired : !task->incoming && !copy->defined;
        copy->was_defined = mark->was_defined;
        copy->has_run = mark->has_run;
        return 0;
}

static int observe_history(const Work *work, virDomainPtr domain, const MoveMark *mark, Observation *copy) {
        const Task *task = work->task;
        LogHistory history = work_read_log(work, mark->log_bytes);

        if (history.stop != STOP_UNKNOWN)
                copy->stop = history.stop;
        copy->started = history.starts > 0;

        bool first_is_own = mark->loaded || (mark->loading && !stop_was_requested(copy->stop));
        copy->superseded = history.starts > first_is_own;

        /* A VM that was renamed has a new log. */
        if (copy->defined && !streq(virDomainGetName(domain), task->manifest->name))
                copy->superseded |=
                        qemu_log_read(work->connection, virDomainGetName(domain), 0, task->started_usec)
                                .starts > 0;

        /* On the target, only the mark of a load tells the move's own start from another. */
        if (task->incoming) {
                copy->superseded &= task->mechanism != MECHANISM_LIVE && task->leaves_mark && copy->marked;
                return 0;
        }

        copy->migrated = task->mechanism == MECHANISM_LIVE &&
                         (transfer_has_migrated(task->move_id) || qemu_log_shows_migrated(history));
        if (!copy->defined)
                return 0;

        int r = virDomainHasManagedSaveImage(domain, 0);
        if (r > 0 && history.starts == 0 && task->mechanism != MECHANISM_SUSPEND)
                copy->stop = STOP_SAVED;
        else if (r > 0)
                copy->superseded = true;
        return r < 0 ? virt_error(work->error, "look for the VM's saved image") : 0;
}

static int observe_move(const Work *work, virDomainPtr domain, Observation *copy) {
        const Task *task = work->task;
        MoveMark mark;

        int r = observe_mark(work, domain, copy, &mark);
        if (r >= 0 && copy->state == COPY_ABSENT)
                r = observe_history(work, domain, &mark, copy);

        /* Each attempt to read a missing image puts an error in libvirtd's log. */
        if (task->mechanism == MECHANISM_SUSPEND && copy->state == COPY_ABSENT &&
            (copy->marked || task->kind == TASK_ADOPT))
                copy->image = saved_image_is_complete(work);

        if (r >= 0 && !task->incoming && copy->marked && !copy->retired)
                r = definition_find_edits(work, copy->defined ? domain : NULL, &mark, &work->result->edited);

        /* What was looked for while libvirtd went away is not missing. */
        if (r >= 0 && virConnectIsAlive(work->connection) != 1)
                return error_set(work->error, -ENOTCONN, "The connection to libvirt was lost.");
        return r;
}

int observe_fully(const Work *work, virDomainPtr *ret_domain) {
        Observation *copy = &work->result->copy;

        record_assign(&work->result->edited, NULL);
        int r = observe_and_find(work, ret_domain, copy);
        if (r >= 0 && work->task->manifest && work->task->started_usec > 0)
                r = observe_move(work, *ret_domain, copy);
        if (r < 0)
                *copy = (Observation){ COPY_UNKNOWN };
        return r;
}

int task_observe(const Work *work) {
        _cleanup_domain_ virDomainPtr domain = NULL;

        return observe_fully(work, &domain);
}

int task_observe_peer(const Work *work) {
        _cleanup_(virConnectClosep) virConnectPtr connection = NULL;

        int r = work_connect_to_peer(work, true, &connection, work->error);
        if (r < 0)
                return r;

        Task at_peer = *work->task;
        at_peer.incoming = !at_peer.incoming;
        Work remote = { work->context, connection, &at_peer, work->result, work->error };
        _cleanup_domain_ virDomainPtr domain = NULL;
        Observation *copy = &work->result->copy;

        r = observe_and_find(&remote, &domain, copy);
        if (r >= 0 && copy->state == COPY_ABSENT && copy->stop == STOP_MIGRATED)
                read_last_job(&remote, domain, copy);
        return r;
}
