/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* Ends a move: one host makes the VM whole, and the other lets go of it.
 *
 * Both tasks may be repeated after a crash, and leave alone what somebody else has started or defined. */

#include "agent/tasks/settle.h"

#include "agent/libvirt/domain-xml.h"
#include "agent/tasks/definition.h"
#include "agent/tasks/disk-copy.h"
#include "agent/tasks/observe.h"
#include "agent/tasks/saved-image.h"
#include "agent/tasks/snapshots.h"
#include "agent/tasks/stamp.h"
#include "agent/tasks/transfer-flags.h"
#include "base/alloc.h"

static bool is_stamped(const Work *work, const Observation *copy) {
        return copy->move_id != 0 && copy->move_id == work->task->move_id;
}

static int remove_arrival_mark(const Work *work, virDomainPtr domain) {
        uint64_t move_id;

        int r = read_arrival(domain, &move_id, work->error);
        if (r < 0 || move_id != work->task->move_id)
                return r;
        if (virDomainSetMetadata(domain,
                                 VIR_DOMAIN_METADATA_ELEMENT,
                                 NULL,
                                 NULL,
                                 METADATA_ARRIVAL,
                                 VIR_DOMAIN_AFFECT_CONFIG) < 0)
                return virt_error(work->error, "write the VM's metadata");
        return 0;
}

/* Returns 1 if the VM on the target is still the move's, and 0 once it has been adopted. */
static int is_arriving(const Work *work, virDomainPtr domain, const Observation *copy) {
        uint64_t move_id = 0;

        if (is_stamped(work, copy) || work_read_mark(work, NULL))
                return 1;

        int r = copy->defined ? read_arrival(domain, &move_id, work->error) : 0;
        return r < 0 ? r : move_id == work->task->move_id;
}

static int adopt_snapshots(const Work *work, virDomainPtr domain, const Observation *copy) {
        if (isempty(work->task->manifest->snapshots))
                return 0;
        if (!copy->defined && copy->state == COPY_ABSENT)
                return snapshots_put_back(work, NULL);

        int r = work->task->incoming ? is_arriving(work, domain, copy) : 1;
        return r <= 0 ? r : snapshots_put_back(work, domain);
}

static int adopt_definition(const Work *work, virDomainPtr *domain, Observation *copy) {
        const Task *task = work->task;
        const VmManifest *manifest = task->edited && !task->incoming ? task->edited : task->manifest;

        if (!copy->defined && task->define) {
                int r = definition_write(work, manifest, domain);
                if (r < 0)
                        return r;
                copy->defined = true;
        }

        int r = adopt_snapshots(work, *domain, copy);
        if (r < 0)
                return r;
        if (!copy->defined)
                return task->keep_definition ? definition_keep(work, manifest) : 0;

        if (task->autostart && virDomainSetAutostart(*domain, 1) < 0)
                return virt_error(work->error, "turn autostart on");
        return remove_arrival_mark(work, *domain);
}

/* A guest that somebody has resumed since runs for another reason, and is left alone. */
static int pause_again(const Work *work, virDomainPtr domain) {
        int state, reason;

        if (virDomainGetState(domain, &state, &reason, 0) < 0)
                return virt_error(work->error, "read the VM's state");
        if (state != VIR_DOMAIN_RUNNING || reason != VIR_DOMAIN_RUNNING_MIGRATION_CANCELED)
                return 0;
        if (virDomainSuspend(domain) < 0)
                return virt_error(work->error, "pause the VM again");

        work_remark(work, "libvirt resumed it when the migration failed, and larsd has paused it again.");
        return 0;
}

int task_adopt(const Work *work) {
        const Task *task = work->task;
        _cleanup_domain_ virDomainPtr domain = NULL;
        Observation copy;

        int r = observe_and_find(work, &domain, &copy);
        if (r < 0)
                return r;
        if (copy.state == COPY_LEAVING || copy.state == COPY_ARRIVING || transfer_under_way(task->move_id))
                return error_set(work->error, -EBUSY, "A transfer of the VM is under way.");

        /* A save that a dead agent asked for can end between the last observation and this task. */
        if (task->active != (copy.state != COPY_ABSENT))
                return error_set(work->error, -ESRCH, "The VM has just been stopped or started.");

        r = task->keep_paused && is_stamped(work, &copy) ? pause_again(work, domain) : 0;
        if (r >= 0)
                r = disk_copy_keep(work);
        if (r >= 0)
                r = adopt_definition(work, &domain, &copy);
        /* A copy without the stamp has been adopted already, or is one that somebody else started. */
        if (r >= 0 && is_stamped(work, &copy))
                r = write_stamp(work, domain, false);
        if (r < 0)
                return r;

        if (task->active)
                saved_image_remove(work);
        if (task->incoming && is_stamped(work, &copy))
                (void) move_mark_remove(work->context->state_directory, task->vm_id, false, 0, NULL);

        return work_remove_mark(work);
}

/* An agent that dies during a load never notes that it made a copy. Once that copy is destroyed, its start
 * would look like somebody else's. A full disk is no reason to keep the copy, so this may fail. */
static void note_loaded(const Work *work) {
        MoveMark mark;

        if (work_read_mark(work, &mark) && mark.loading && !mark.loaded) {
                mark.loaded = true;
                work_try_write_mark(work, &mark);
        }
}

/* Whether the source's copy is the process that has migrated, which stays if libvirtd dies before it can end
 * it. A VM that somebody has migrated away and back bears the same stamp, but its start is in the log. */
static bool is_left_by_migration(const Work *work, const Observation *copy) {
        const Task *task = work->task;

        return copy->original && task->mechanism == MECHANISM_LIVE &&
               work_read_log(work, task->log_bytes).starts == 0;
}

static int destroy_waiting_copy(const Work *work) {
        _cleanup_domain_ virDomainPtr domain = NULL;
        Observation copy;

        int r = observe_and_find(work, &domain, &copy);
        if (r < 0 || !is_stamped(work, &copy) || copy.state == COPY_RUNNING || copy.state == COPY_LEAVING)
                return r;
        if (!work->task->incoming && !is_left_by_migration(work, &copy))
                return 0;

        note_loaded(work);
        return virDomainDestroy(domain) < 0 ? virt_error(work->error, "destroy the paused copy") : 0;
}

static int retire_source(const Work *work, virDomainPtr domain) {
        const Task *task = work->task;
        const Observation *copy = &work->result->copy;
        bool undefined_by_migration =
                task->mechanism == MECHANISM_LIVE && !task->manifest->guarded && !copy->defined;

        if (!copy->marked || copy->retired || copy->superseded ||
            (!undefined_by_migration && !record_equal(work->result->edited, task->edited)))
                return 0;

        /* libvirt 9.0 would remove the checkpoints without a word. */
        if (copy->defined && task->edited &&
            (needs_find(task->edited->needs, NEED_SNAPSHOT, NULL) ||
             needs_find(task->edited->needs, NEED_CHECKPOINT, NULL)))
                return error_set(
                        work->error,
                        -EBUSY,
                        "Somebody took a snapshot or checkpoint of the VM here after it had left, so its "
                        "definition stays. Delete that with --metadata, and the move ends.");

        int r = task->keep_definition && task->edited ? definition_keep(work, task->edited) : 0;
        if (r >= 0 && copy->defined)
                r = snapshots_discard(work, domain);
        if (r >= 0 && copy->defined)
                r = definition_remove(work, domain);
        return r < 0 ? r : move_mark_retire(work->context->state_directory, task->vm_id, work->error);
}

/* Returns 1 if no definition is left. That of a copy which somebody has saved or used stays. */
static int drop_arrived_definition(const Work *work, virDomainPtr domain) {
        const Observation *copy = &work->result->copy;
        _cleanup_record_ VmManifest *now = record_new(&manifest_schema);
        uint64_t move_id;

        if (!copy->defined)
                return 1;

        int r = read_arrival(domain, &move_id, work->error);
        if (r < 0 || move_id != work->task->move_id || copy->stop == STOP_SAVED ||
            copy->stop == STOP_SHUTDOWN || copy->superseded)
                return r;

        r = definition_describe(work, domain, now);
        if (r >= 0 && !definitions_equal(now, work->task->manifest))
                r = definition_keep(work, now);
        if (r >= 0)
                r = snapshots_discard(work, domain);
        if (r >= 0)
                r = definition_remove(work, domain);
        if (r < 0)
                return r;

        /* It isn't somebody else who has undefined it. */
        MoveMark mark;
        if (work_read_mark(work, &mark)) {
                mark.was_defined = false;
                work_try_write_mark(work, &mark);
        }
        return 1;
}

int task_discard(const Work *work) {
        const Task *task = work->task;
        const Observation *copy = &work->result->copy;
        _cleanup_domain_ virDomainPtr domain = NULL;

        /* It is destroyed before it is undefined, since libvirt removes the TPM's state as a transient VM
         * ends. */
        int r = task->keep_disks ? disk_copy_keep(work) : 0;
        if (r >= 0)
                r = destroy_waiting_copy(work);
        if (r >= 0)
                r = observe_fully(work, &domain);
        if (r < 0 || copy->state != COPY_ABSENT)
                return r;
        if (!task->incoming)
                return retire_source(work, domain);

        r = drop_arrived_definition(work, domain);
        return r <= 0 ? r : disk_copy_drop(work);
}
