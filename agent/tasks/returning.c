/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* Puts aside the definition of a VM that another host has now, and starts one that the hook has held. */

#include "agent/tasks/returning.h"

#include "agent/libvirt/snapshot-calls.h"
#include "agent/store/guard-files.h"
#include "agent/store/snapshot-files.h"
#include "agent/tasks/definition.h"

/* The records of snapshots go, and never their data, which is on the disks. */
#define UNDEFINE_ALL                                                                 \
        (VIR_DOMAIN_UNDEFINE_MANAGED_SAVE | VIR_DOMAIN_UNDEFINE_SNAPSHOTS_METADATA | \
         VIR_DOMAIN_UNDEFINE_CHECKPOINTS_METADATA)

static int keep_snapshots(const Work *work, virDomainPtr domain) {
        g_autoptr(GPtrArray) snapshots = NULL;
        _cleanup_free_ char *directory = snapshot_files_directory(
                work->context->state_directory, work->task->vm_id, work->task->move_id);

        int r = snapshots_read(domain, &snapshots, work->error);
        if (r < 0 || snapshots->len == 0)
                return r;

        r = snapshot_files_write(directory, snapshots, work->error);
        if (r >= 0)
                work_remark(work, "The records of its snapshots and checkpoints are in %s.", directory);
        return r;
}

/* Autostart goes first, since that much is possible on a full disk. */
static int put_aside(const Work *work, virDomainPtr domain) {
        int saved = virDomainHasManagedSaveImage(domain, 0);

        if (saved < 0 || virDomainSetAutostart(domain, 0) < 0)
                return virt_error(work->error, "turn autostart off");

        int r = definition_keep_whole(work, domain);
        if (r >= 0)
                r = keep_snapshots(work, domain);
        if (r >= 0)
                r = definition_remove_with(work, domain, UNDEFINE_ALL);
        if (r >= 0 && saved > 0)
                work_remark(work, "Its saved memory no longer fits its disks, and is discarded.");
        return r;
}

int task_put_aside(const Work *work) {
        _cleanup_domain_ virDomainPtr domain = NULL;
        Observation *copy = &work->result->copy;

        int r = work_find_domain(work, &domain);
        if (r < 0 && r != -ENOENT)
                return r;

        int active = domain ? virDomainIsActive(domain) : 0;
        if (active < 0)
                return virt_error(work->error, "read the VM's state");

        *copy = (Observation){ .state = active ? COPY_RUNNING : COPY_ABSENT, .defined = domain != NULL };
        if (active || work->task->trial)
                return 0;

        r = domain ? put_aside(work, domain) : 0;
        if (r < 0)
                return r;

        copy->defined = false;
        return move_mark_remove(work->context->state_directory, work->task->vm_id, false, 0, work->error);
}

int task_autostart(const Work *work) {
        _cleanup_domain_ virDomainPtr domain = NULL;
        int autostart = 0;

        guard_files_forget_held(work->task->vm_id);

        int r = work_find_domain(work, &domain);
        if (r < 0)
                return r == -ENOENT ? 0 : r;

        int active = virDomainIsActive(domain), saved = virDomainHasManagedSaveImage(domain, 0);
        if (active < 0 || saved < 0 || virDomainGetAutostart(domain, &autostart) < 0)
                return virt_error(work->error, "read the VM's state");
        if (active || !(autostart || saved))
                return 0;

        if (virDomainCreate(domain) < 0)
                return virt_error(work->error, "start the VM that the guard has held");
        work->result->acted = true;
        return 0;
}
