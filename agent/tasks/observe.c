/* SPDX-License-Identifier: LGPL-2.1-or-later */

/* Where a copy of a VM stands. The handover believes nothing else, so whatever is in doubt reads as the
 * state from which nothing follows: COPY_UNKNOWN or COPY_RUNNING. */

#include "agent/domain-xml.h"
#include "agent/tasks/qemu-log.h"
#include "agent/tasks/work.h"

/* A monitor command takes milliseconds. After this long, one more would only queue behind it. */
#define MONITOR_STUCK_MSEC 5000

/* A VM changes its state only a few times in a whole move. */
#define OBSERVE_TRIES 4

/* VIR_DOMAIN_PAUSED_API_ERROR, since libvirt 9.2: it could not resume the VM after a failed job. */
#define PAUSED_API_ERROR 14

DEFINE_CLEANUP(virConnectPtr, virConnectClose)

typedef struct State {
        int state;
        int reason;
} State;

int work_find_domain(const Work *work, virDomainPtr *ret_domain) {
        virDomainPtr domain = virDomainLookupByUUIDString(work->connection, work->task->vm_id);

        if (!domain && virGetLastErrorCode() == VIR_ERR_NO_DOMAIN)
                return error_set(work->error, -ENOENT, "The VM is not on this host.");
        if (!domain)
                return virt_error(work->error, "find the VM");
        *ret_domain = domain;
        return 0;
}

static int read_state(const Work *work, virDomainPtr domain, State *ret) {
        if (virDomainGetState(domain, &ret->state, &ret->reason, 0) >= 0)
                return 0;
        return virGetLastErrorCode() == VIR_ERR_NO_DOMAIN ? -ENOENT
                                                          : virt_error(work->error, "read the VM's state");
}

int read_mark(virDomainPtr domain,
              const char *namespace_uri,
              unsigned flags,
              uint64_t *ret_move_id,
              Error *error) {
        _cleanup_free_ char *element =
                virDomainGetMetadata(domain, VIR_DOMAIN_METADATA_ELEMENT, namespace_uri, flags);

        if (!element && virGetLastErrorCode() != VIR_ERR_NO_DOMAIN_METADATA)
                return virt_error(error, "read the VM's metadata");
        *ret_move_id = domain_xml_stamp(element);
        return 0;
}

static int read_stamp(const Work *work, virDomainPtr domain, uint64_t *ret_move_id) {
        return read_mark(domain, METADATA_STATE, VIR_DOMAIN_AFFECT_LIVE, ret_move_id, work->error);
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
                return task->parcel && task->parcel->paused ? COPY_PAUSED : COPY_FROZEN;
        case VIR_DOMAIN_PAUSED_SAVE:
        case PAUSED_API_ERROR:
                return task->incoming ? COPY_RUNNING : COPY_FROZEN;
        default:
                return COPY_RUNNING;
        }
}

static int observe_active(const Work *work, virDomainPtr domain, State state, Observation *copy) {
        const Task *task = work->task;
        bool paused = state.state == VIR_DOMAIN_PAUSED;

        int r = read_stamp(work, domain, &copy->move_id);
        if (r < 0)
                return r;

        copy->state = paused ? paused_state(task, state.reason) : COPY_RUNNING;
        if (copy->state == COPY_ARRIVING)
                return 0;
        if (task->incoming) {
                if (task->mechanism == MECHANISM_LIVE)
                        (void) read_job(work,
                                        domain,
                                        VIR_DOMAIN_JOB_STATS_COMPLETED | VIR_DOMAIN_JOB_STATS_KEEP_COMPLETED,
                                        copy);
                return 0;
        }

        r = observe_job(work, domain, copy);
        if (r == VIR_DOMAIN_JOB_OPERATION_MIGRATION_OUT || r == VIR_DOMAIN_JOB_OPERATION_SAVE) {
                copy->state = COPY_LEAVING;
                copy->paused = paused && (state.reason == VIR_DOMAIN_PAUSED_USER ||
                                          (task->parcel && task->parcel->paused));
        } else if (r >= 0 && copy->state == COPY_FROZEN)
                copy->state = COPY_RUNNING; /* somebody else's job, such as a dump, has paused it */
        return r >= 0 || r == -ENOENT ? 0 : r;
}

static int observe_in_state(const Work *work, virDomainPtr domain, State state, Observation *copy) {
        int persistent = virDomainIsPersistent(domain);
        if (persistent < 0)
                return virt_error(work->error, "tell whether the VM is defined");

        copy->defined = persistent > 0;
        if (state.state != VIR_DOMAIN_SHUTOFF)
                return observe_active(work, domain, state, copy);

        copy->state = COPY_ABSENT;
        copy->migrated = state.reason == VIR_DOMAIN_SHUTOFF_MIGRATED;
        return 0;
}

/* The answers come from several calls. They belong together if the state is the same before and after. */
int observe_domain(const Work *work, virDomainPtr domain, Observation *ret) {
        State before, after;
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

bool observe_waiting(const Work *work, virDomainPtr domain) {
        uint64_t move_id;
        State state;

        return read_stamp(work, domain, &move_id) >= 0 && move_id == work->task->move_id &&
               read_state(work, domain, &state) >= 0 && state.state == VIR_DOMAIN_PAUSED &&
               paused_state(work->task, state.reason) == COPY_PAUSED;
}

/* libvirt marks an image as whole last of all, and reads no other. */
bool observe_image(const Work *work) {
        _cleanup_free_ char *path = image_path(work->task);
        _cleanup_free_ char *xml = path ? virDomainSaveImageGetXMLDesc(work->connection, path, 0) : NULL;
        _cleanup_record_ VmInfo *info = NULL;

        return domain_xml_parse(xml, &info, NULL) >= 0 && streq(info->id, work->task->vm_id) &&
               info->move_id == work->task->move_id;
}

/* A migration undefines a persistent VM as it ends. So would an operator who deletes it, or who migrates it
 * elsewhere after this move's transfer has failed; only QEMU's log tells those apart. */
static bool libvirt_shows_migrated(const Task *task, const Observation *copy) {
        return copy->migrated || (!copy->defined && task->parcel && task->parcel->persistent);
}

static bool ended_by_this_migration(const Work *work, const Observation *copy) {
        const Task *task = work->task;

        if (transfer_has_migrated(task->move_id))
                return true;
        if (task->parcel && task->started_usec > 0) {
                LogVerdict verdict = qemu_log_read(work->connection, task->parcel->name, task->started_usec);

                if (verdict != LOG_SILENT)
                        return verdict == LOG_MIGRATED;
        }
        return libvirt_shows_migrated(task, copy);
}

int task_observe(const Work *work) {
        const Task *task = work->task;
        _cleanup_domain_ virDomainPtr domain = NULL;
        Observation *copy = &work->result->copy;

        int r = observe_and_find(work, &domain, copy);
        if (r < 0)
                return r;

        if (copy->state == COPY_ABSENT)
                copy->migrated = !task->incoming && task->mechanism == MECHANISM_LIVE &&
                                 ended_by_this_migration(work, copy);

        /* While the source still saves, each look at the image would put an error in libvirtd's log. */
        bool awaited = task->incoming && task->kind == TASK_OBSERVE;
        if (task->mechanism == MECHANISM_SUSPEND && task->parcel && copy->state != COPY_LEAVING && !awaited)
                copy->image = observe_image(work);
        return 0;
}

int task_observe_peer(const Work *work) {
        const TaskContext *context = work->context;
        const char *uri = isempty(context->peer_observe_uri) ? context->peer_uri : context->peer_observe_uri;
        if (isempty(uri))
                return error_set(work->error, -EINVAL, "The address of the source's libvirt is not known.");

        _cleanup_(virConnectClosep) virConnectPtr connection = virConnectOpenReadOnly(uri);
        if (!connection)
                return virt_error(work->error, "reach the source");

        Task at_source = *work->task;
        at_source.incoming = false;
        Work remote = { context, connection, &at_source, work->result, work->error };
        _cleanup_domain_ virDomainPtr domain = NULL;
        Observation *copy = &work->result->copy;

        int r = observe_and_find(&remote, &domain, copy);
        if (r >= 0 && copy->state == COPY_ABSENT)
                copy->migrated =
                        at_source.mechanism == MECHANISM_LIVE && libvirt_shows_migrated(&at_source, copy);
        return r;
}
