/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* Makes the paused copy of a VM that was saved or shut down, and resumes the copy of any move.
 *
 * Each step is noted in the move's mark first, so that after a crash it isn't taken for somebody else's. */

#include "agent/tasks/load.h"

#include "agent/libvirt/domain-xml.h"
#include "agent/qemu/qemu-log.h"
#include "agent/tasks/definition.h"
#include "agent/tasks/observe.h"
#include "agent/tasks/saved-image.h"
#include "agent/tasks/stamp.h"

static int restore(const Work *work) {
        _cleanup_free_ char *path = saved_image_path(work->task);

        if (!saved_image_is_complete(work))
                return error_set(work->error,
                                 -ENOENT,
                                 "The saved image %s is missing or incomplete.",
                                 strempty(path));
        if (virDomainRestoreFlags(work->connection, path, NULL, VIR_DOMAIN_SAVE_PAUSED) < 0)
                return virt_error(work->error, "restore the VM");
        return 0;
}

/* The copy bears its stamp from its first moment, and is transient unless this host has it defined. */
static int start(const Work *work, virDomainPtr domain) {
        const Task *task = work->task;
        bool own = domain && !task->incoming;

        int r = own ? 0 : definition_check(work, task->manifest);
        if (r < 0)
                return r;

        _cleanup_free_ char *defined = own ? definition_read(domain, VIR_DOMAIN_XML_SECURE) : NULL;
        _cleanup_free_ char *xml = stamp_copy(task, own ? defined : task->manifest->definition);
        _cleanup_domain_ virDomainPtr started =
                xml ? virDomainCreateXML(work->connection, xml, VIR_DOMAIN_START_PAUSED) : NULL;
        return started ? 0 : virt_error(work->error, "start the VM");
}

/* As a migration would, so that destroying the copy and deleting the VM can be told apart. */
static int define_arrival(const Work *work) {
        _cleanup_free_ char *arrival = domain_xml_arrival(work->task->move_id);
        _cleanup_record_ VmManifest *marked = record_copy(work->task->manifest);
        _cleanup_domain_ virDomainPtr domain = NULL;

        free(marked->definition);
        marked->definition =
                domain_xml_with_metadata(work->task->manifest->definition, METADATA_ARRIVAL, arrival);

        int r = work_find_domain(work, &domain);
        return r < 0 ? r : definition_write(work, marked, &domain);
}

/* The log will show a start, which mustn't be taken for somebody else's. */
static int load(const Work *work, virDomainPtr domain, MoveMark *mark) {
        const Task *task = work->task;

        mark->log_bytes = qemu_log_size(work->connection, task->manifest->name);
        mark->loading = true;
        mark->loaded = false;
        int r = work_write_mark(work, mark);
        if (r < 0)
                return r;

        r = task->mechanism == MECHANISM_SUSPEND ? restore(work) : start(work, domain);
        if (r < 0) {
                /* If libvirt refused without starting anything, the next start isn't this move's. */
                mark->loading = qemu_log_size(work->connection, task->manifest->name) != mark->log_bytes ||
                                virConnectIsAlive(work->connection) != 1;
                work_try_write_mark(work, mark);
                return r;
        }

        mark->loaded = true;
        if (task->incoming && task->manifest->persistent && !domain && !mark->was_defined) {
                r = define_arrival(work);
                mark->was_defined = r >= 0;
        }
        work_try_write_mark(work, mark);
        return r;
}

int task_load(const Work *work) {
        const Task *task = work->task;
        const Observation *copy = &work->result->copy;
        _cleanup_domain_ virDomainPtr domain = NULL;
        MoveMark mark = { task->move_id, task->log_bytes };

        if (task->mechanism == MECHANISM_LIVE)
                return error_set(work->error, -EINVAL, "A live migration leaves nothing to load.");

        int r = observe_fully(work, &domain);
        if (r < 0 || copy->state != COPY_ABSENT || copy->superseded || copy->has_run ||
            (!task->incoming && copy->marked && !copy->retired &&
             !record_equal(work->result->edited, task->edited)))
                return r;

        (void) work_read_mark(work, &mark);
        return load(work, domain, &mark);
}

/* Returns 1 if so. */
static int can_resume(const Work *work, virDomainPtr domain, bool *ret_loaded) {
        Observation copy;

        *ret_loaded = work->task->mechanism != MECHANISM_LIVE;
        if (work->task->incoming)
                return observe_waiting(work, domain);

        int r = observe_domain(work, domain, &copy);
        *ret_loaded = *ret_loaded && !copy.original;
        return r < 0 ? r
                     : copy.move_id == work->task->move_id &&
                               (copy.state == COPY_FROZEN || (copy.state == COPY_PAUSED && *ret_loaded));
}

int task_resume(const Work *work) {
        _cleanup_domain_ virDomainPtr domain = NULL;
        MoveMark mark;
        bool loaded;

        int r = work_find_domain(work, &domain);
        if (r < 0)
                return r == -ENOENT ? 0 : r;

        r = can_resume(work, domain, &loaded);
        if (r <= 0)
                return r;

        if (loaded && work_read_mark(work, &mark) && !mark.has_run) {
                mark.has_run = true;
                r = work_write_mark(work, &mark);
                if (r < 0)
                        return r;
        }
        if (virDomainResume(domain) < 0)
                return virt_error(work->error, "resume the VM");
        work->result->acted = true;
        return 0;
}
