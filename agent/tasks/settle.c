/* SPDX-License-Identifier: LGPL-2.1-or-later */

/* What follows a transfer: one host makes the VM whole, and the other lets go of it. */

#include "agent/libvirt/domain-xml.h"
#include "agent/storage/host-file.h"
#include "agent/tasks/disk-copy.h"
#include "agent/tasks/work.h"
#include "base/alloc.h"

/* libvirt has no way to change metadata only if it is still as it was read. So that a birth time never
 * overwrites a stamp, the writers for one VM take turns. */
#define STATE_LOCKS 64
static GMutex state_locks[STATE_LOCKS];

static GMutexLocker *lock_state(const char *vm_id) {
        return g_mutex_locker_new(&state_locks[text_hash(vm_id) % STATE_LOCKS]);
}

static int
write_state(virDomainPtr domain, bool age_known, usec_t born_usec, uint64_t move_id, Error *error) {
        _cleanup_free_ char *element =
                age_known || move_id != 0 ? domain_xml_state(age_known, born_usec, move_id, true) : NULL;

        if (virDomainSetMetadata(domain,
                                 VIR_DOMAIN_METADATA_ELEMENT,
                                 element,
                                 METADATA_PREFIX,
                                 METADATA_STATE,
                                 VIR_DOMAIN_AFFECT_LIVE) < 0)
                return virt_error(error, "write the VM's metadata");
        return 0;
}

int write_stamp(const Work *work, virDomainPtr domain, bool leaving) {
        g_autoptr(GMutexLocker) _unused_ locker = lock_state(work->task->vm_id);

        return write_state(domain,
                           work->task->age_known,
                           work->task->born_usec,
                           leaving ? work->task->move_id : 0,
                           work->error);
}

char *stamp_copy(const Task *task, const char *xml) {
        _cleanup_free_ char *state =
                domain_xml_state(task->age_known, task->born_usec, task->move_id, false);

        return domain_xml_with_metadata(xml, METADATA_STATE, state);
}

int write_birth(virDomainPtr domain, const Life *life, Error *error) {
        g_autoptr(GMutexLocker) _unused_ locker = lock_state(life->vm_id);
        uint64_t move_id;

        int r = read_stamp(domain, &move_id, NULL, error);
        if (r < 0)
                return r;
        if (move_id != 0)
                return error_set(error, -EBUSY, "The VM is being moved.");
        return write_state(domain, life->age_known, life->born_usec, 0, error);
}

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

static int adopt_definition(const Work *work, virDomainPtr *domain, Observation *copy) {
        const Task *task = work->task;
        const VmManifest *manifest = task->edited && !task->incoming ? task->edited : task->manifest;

        if (!copy->defined && task->define) {
                int r = definition_write(work, manifest, domain);
                if (r < 0)
                        return r;
                copy->defined = true;
        }
        if (!copy->defined)
                return task->keep_definition ? definition_keep(work, manifest) : 0;

        if (task->autostart && virDomainSetAutostart(*domain, 1) < 0)
                return virt_error(work->error, "turn autostart on");
        return remove_arrival_mark(work, *domain);
}

/* The VM runs, so an image that can't be removed, as under root squash, holds up nothing. */
static void remove_image(const Work *work) {
        _cleanup_free_ char *path = image_path(work->task);
        Error cause;

        if (work->task->mechanism == MECHANISM_SUSPEND && path &&
            host_file_remove(work->connection, path, &cause) < 0)
                work_remark(work,
                            "The saved image %s is still there. Remove it, and never restore it. %s",
                            path,
                            cause.message);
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

        /* A save that a dead agent asked for can end between the look and this task. */
        if (task->active != (copy.state != COPY_ABSENT))
                return error_set(work->error, -ESRCH, "The VM has just been stopped or started.");

        r = disk_copy_keep(work);
        if (r >= 0)
                r = adopt_definition(work, &domain, &copy);
        /* A copy without the stamp has been adopted already, or is one that somebody else started. */
        if (r >= 0 && is_stamped(work, &copy))
                r = write_stamp(work, domain, false);
        if (r < 0)
                return r;

        if (task->active)
                remove_image(work);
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
