/* SPDX-License-Identifier: LGPL-2.1-or-later */

/* Puts a VM to sleep and wakes it, on its own host. libvirt keeps the image. */

#include <libvirt/libvirt-qemu.h>

#include "agent/tasks/work.h"

/* Returns 1 if the VM is there, and active or not as asked, and 0 if there is nothing to do. */
static int find_if(const Work *work, bool active, virDomainPtr *ret_domain) {
        int r = work_find_domain(work, ret_domain);
        if (r < 0)
                return r == -ENOENT ? 0 : r;

        r = virDomainIsActive(*ret_domain);
        return r < 0 ? virt_error(work->error, "read the VM's state") : (r > 0) == active;
}

static bool is_being_saved(const Work *work) {
        _cleanup_domain_ virDomainPtr domain = NULL;

        return find_if(work, true, &domain) > 0 &&
               observe_job(work, domain, NULL) == VIR_DOMAIN_JOB_OPERATION_SAVE;
}

int task_save(const Work *work) {
        _cleanup_domain_ virDomainPtr domain = NULL;

        /* A save outlasts the agent that asked for it. If this one failed meanwhile, the VM would count as
         * awake, and nobody would resume it. */
        while (is_being_saved(work))
                g_usleep(POLL_USEC);

        int r = find_if(work, true, &domain);
        if (r <= 0)
                return r;
        if (virDomainManagedSave(domain, work->task->keep_paused ? 0 : VIR_DOMAIN_SAVE_RUNNING) < 0)
                return virt_error(work->error, "save the VM");
        return 0;
}

int task_start(const Work *work) {
        _cleanup_domain_ virDomainPtr domain = NULL;

        int r = find_if(work, false, &domain);
        if (r <= 0)
                return r;

        r = virDomainHasManagedSaveImage(domain, 0);
        if (r < 0 || (r > 0 && virDomainCreate(domain) < 0))
                return virt_error(work->error, "resume the saved VM");
        return 0;
}

int task_rouse(const Work *work) {
        _cleanup_domain_ virDomainPtr domain = NULL;

        int r = find_if(work, false, &domain);
        if (r <= 0)
                return r;
        if (virDomainCreateWithFlags(domain, VIR_DOMAIN_START_PAUSED) < 0)
                return virt_error(work->error, "start the VM paused, in order to move it");
        return 0;
}

/* To libvirt a guest that never ran is as paused as one that did. QEMU calls the first "prelaunch", also
 * after a migration. Asking makes libvirt mark the process as tainted, which has no effect but a line in its
 * log. */
static int check_unused(const Work *work, virDomainPtr domain) {
        _cleanup_free_ char *status = NULL;

        if (virDomainQemuMonitorCommand(domain, "{\"execute\": \"query-status\"}", &status, 0) < 0)
                return virt_error(work->error, "tell whether the VM has run");
        if (!strstr(status, "\"prelaunch\""))
                return error_set(work->error, -EBUSY, "The VM has run since larsd started it paused.");
        return 0;
}

int task_stop(const Work *work) {
        _cleanup_domain_ virDomainPtr domain = NULL;

        int r = find_if(work, true, &domain);
        if (r <= 0)
                return r;

        r = check_unused(work, domain);
        if (r < 0)
                return r;
        /* Destroying a transient VM would leave nothing of it. */
        if (virDomainIsPersistent(domain) != 1)
                return error_set(work->error, -EBUSY, "The VM is not defined on this host.");
        return virDomainDestroy(domain) < 0 ? virt_error(work->error, "stop the paused VM") : 0;
}
