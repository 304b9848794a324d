/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* Carries out one of the agent's libvirt tasks. One table gives the function for each kind. */

#include "agent/tasks/task-run.h"

#include "agent/qemu/qemu-log.h"
#include "agent/tasks/definition.h"
#include "agent/tasks/disk-copy.h"
#include "agent/tasks/disk-facts.h"
#include "agent/tasks/inspect.h"
#include "agent/tasks/leftovers.h"
#include "agent/tasks/load.h"
#include "agent/tasks/new-vm.h"
#include "agent/tasks/observe.h"
#include "agent/tasks/probe.h"
#include "agent/tasks/recover.h"
#include "agent/tasks/returning.h"
#include "agent/tasks/save-start.h"
#include "agent/tasks/settle.h"
#include "agent/tasks/stamp.h"
#include "agent/tasks/transfer.h"
#include "agent/tasks/work.h"
#include "base/alloc.h"

static const struct {
        int (*run)(const Work *work);
        bool needs_manifest;
        bool then_observe;
        bool without_vm;
        bool without_connection;
} kinds[TASK_KIND_COUNT] = {
        [TASK_INSPECT] = { task_inspect, .then_observe = true },
        [TASK_MEASURE] = { task_measure },
        [TASK_PROBE] = { task_probe, .needs_manifest = true },
        [TASK_CREATE_DISKS] = { disk_copy_create, .needs_manifest = true, .then_observe = true },
        [TASK_TRANSFER] = { task_transfer, .needs_manifest = true, .then_observe = true },
        [TASK_CANCEL] = { task_cancel, .then_observe = true },
        [TASK_ALLOW_DOWNTIME] = { task_allow_downtime, .then_observe = true },
        [TASK_OBSERVE] = { task_observe },
        [TASK_OBSERVE_PEER] = { task_observe_peer, .without_connection = true },
        [TASK_LOAD] = { task_load, .needs_manifest = true, .then_observe = true },
        [TASK_RESUME] = { task_resume, .then_observe = true },
        [TASK_ADOPT] = { task_adopt, .needs_manifest = true, .then_observe = true },
        [TASK_DISCARD] = { task_discard, .needs_manifest = true, .then_observe = true },
        [TASK_EDIT] = { task_edit, .needs_manifest = true, .then_observe = true },
        [TASK_SAVE] = { task_save },
        [TASK_START] = { task_start },
        [TASK_START_PAUSED] = { task_start_paused },
        [TASK_STOP] = { task_stop },
        [TASK_SET_CLOCK] = { task_set_clock },
        [TASK_PUT_AWAY] = { task_put_away },
        [TASK_BRING_BACK] = { task_bring_back },
        [TASK_PUT_ASIDE] = { task_put_aside },
        [TASK_AUTOSTART] = { task_autostart },
        [TASK_MEASURE_DISKS] = { task_measure_disks },
        [TASK_CHECK_LEFTOVERS] = { task_check_leftovers, .without_vm = true },
        [TASK_REACH_PEER] = { task_reach_peer, .without_vm = true, .without_connection = true },
        [TASK_RECOVER] = { task_recover },
        [TASK_FIND_NEEDS] = { task_find_needs, .needs_manifest = true, .without_vm = true },
        [TASK_CARRY_MEDIA] = { task_carry_media, .needs_manifest = true, .without_vm = true },
};

static int run(const Work *work) {
        const Task *task = work->task;

        if (!work->connection && !kinds[task->kind].without_connection)
                return error_set(work->error, -ENOTCONN, "There is no connection to libvirt.");
        /* The id becomes part of a path, and on the target it comes from a peer. */
        if (!kinds[task->kind].without_vm && !g_uuid_string_is_valid(strempty(task->vm_id)))
                return error_set(
                        work->error, -EINVAL, "\"%s\" is not the UUID of a VM.", strempty(task->vm_id));
        if (kinds[task->kind].needs_manifest && !task->manifest)
                return error_set(work->error, -EINVAL, "The move holds no description of its VM.");

        int r = kinds[task->kind].run(work);
        if (r >= 0 && (task->kind == TASK_INSPECT || task->kind == TASK_PROBE))
                work->result->log_bytes =
                        qemu_log_size(work->connection, (work->result->manifest ?: task->manifest)->name);
        if (kinds[task->kind].then_observe) {
                Work observing = *work;

                observing.error = NULL;
                (void) task_observe(&observing);
        }
        return r;
}

TaskResult *task_run(const TaskContext *context, const Task *task) {
        TaskResult *result = record_new(&task_result_schema);
        Error error = { "The task failed." };

        *result =
                (TaskResult){ .kind = task->kind, .move_id = task->move_id, .vm_id = xstrdup(task->vm_id) };
        if (run(&(Work){ context, context->connection, task, result, &error }) < 0)
                result->error = xstrdup(error.message);
        return result;
}

int task_record_birth(virConnectPtr connection, const Life *life, Error *error) {
        _cleanup_domain_ virDomainPtr domain =
                virDomainLookupByUUIDString(connection, strempty(life->vm_id));
        if (!domain)
                return virt_error(error, "find the VM");
        return write_birth(domain, life, error);
}
