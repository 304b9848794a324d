/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* Takes a VM away from the source, by migrating, saving or shutting it down.
 *
 * Checks that the VM is as it was offered, marks it as leaving, and calls libvirt for the mechanism. */

#include "agent/tasks/transfer.h"

#include "agent/libvirt/domain-xml.h"
#include "agent/qemu/qemu-log.h"
#include "agent/tasks/definition.h"
#include "agent/tasks/inspect.h"
#include "agent/tasks/migration-options.h"
#include "agent/tasks/observe.h"
#include "agent/tasks/saved-image.h"
#include "agent/tasks/snapshots.h"
#include "agent/tasks/stamp.h"
#include "agent/tasks/transfer-flags.h"
#include "base/alloc.h"

static int check_not_cancelled(const Work *work) {
        if (transfer_change_flags(work->task->move_id, 0, 0) & TRANSFER_CANCELLED)
                return error_set(work->error, -ECANCELED, "The transfer was cancelled.");
        return 0;
}

/* The mark tells TASK_DISCARD on the target that this move made the definition there. */
static int add_definition(const Work *work, virDomainPtr domain, Parameters *parameters) {
        _cleanup_free_ char *secure = virDomainGetXMLDesc(
                domain, VIR_DOMAIN_XML_INACTIVE | VIR_DOMAIN_XML_SECURE | VIR_DOMAIN_XML_MIGRATABLE);
        _cleanup_free_ char *mark = domain_xml_arrival(work->task->move_id);
        _cleanup_free_ char *marked = domain_xml_with_metadata(secure, METADATA_ARRIVAL, mark);

        if (!marked)
                return virt_error(work->error, "read the VM's definition");
        parameters_add_string(parameters, VIR_MIGRATE_PARAM_PERSIST_XML, marked);
        return 0;
}

/* The running VM's XML, for the copy that a migration or a save makes. libvirt refuses it if a device has
 * been attached or detached meanwhile. */
static char *copy_xml(const Work *work, virDomainPtr domain) {
        _cleanup_free_ char *xml =
                virDomainGetXMLDesc(domain, VIR_DOMAIN_XML_SECURE | VIR_DOMAIN_XML_MIGRATABLE);

        return stamp_copy(work->task, xml);
}

/* libvirt reports success even if somebody has destroyed the VM while the target's answer was on its way. */
static int check_not_destroyed(const Work *work, virDomainPtr domain) {
        const Task *task = work->task;
        MoveMark mark = { .log_bytes = task->log_bytes };
        Observation copy;

        (void) work_read_mark(work, &mark);
        StopCause stop = qemu_log_read(work->connection, task->manifest->name, mark.log_bytes, 0).stop;
        if (stop == STOP_UNKNOWN && observe_domain(work, domain, &copy) >= 0)
                stop = copy.stop;
        if (stop != STOP_DESTROYED)
                return 0;

        /* It has undefined the VM all the same. */
        if (task->manifest->persistent && !task->manifest->guarded)
                (void) move_mark_retire(work->context->state_directory, task->vm_id, NULL);
        return error_set(work->error, -ESTALE, "The VM was destroyed as its migration ended.");
}

static int allow_downtime(const Work *work, virDomainPtr domain) {
        if (virDomainMigrateSetMaxDowntime(domain, MAX(work->task->downtime_usec / USEC_PER_MSEC, 1), 0) < 0)
                return virt_error(work->error, "limit the downtime");
        return 0;
}

static int migrate(const Work *work, virDomainPtr domain) {
        const Task *task = work->task;
        _cleanup_parameters_ Parameters parameters = { 0 };
        unsigned flags =
                VIR_MIGRATE_LIVE | VIR_MIGRATE_PEER2PEER | VIR_MIGRATE_PAUSED | VIR_MIGRATE_ABORT_ON_ERROR;
        int r;

        if (isempty(work->context->peer_uri))
                return error_set(work->error, -EINVAL, "The address of the target's libvirt is not known.");

        _cleanup_free_ char *xml = copy_xml(work, domain);
        if (!xml)
                return virt_error(work->error, "read the VM's XML");

        flags |= migration_add_options(work, xml, &parameters);
        if (task->manifest->persistent) {
                r = add_definition(work, domain, &parameters);
                if (r < 0)
                        return r;
                /* Calls that wait for the migration to end, such as one that changes autostart, would be
                 * lost with the definition. So it stays for now, if the hook keeps it from being started. */
                flags |= VIR_MIGRATE_PERSIST_DEST |
                         (task->manifest->guarded ? 0 : VIR_MIGRATE_UNDEFINE_SOURCE);
        }

        r = allow_downtime(work, domain);
        if (r < 0)
                return r;
        if (virDomainMigrateToURI3(
                    domain, work->context->peer_uri, parameters.items, (unsigned) parameters.count, flags) <
            0)
                return virt_error(work->error, "migrate the VM");

        r = check_not_destroyed(work, domain);
        if (r >= 0)
                transfer_change_flags(task->move_id, TRANSFER_MIGRATED, 0);
        return r;
}

static int save(const Work *work, virDomainPtr domain) {
        _cleanup_free_ char *path = saved_image_path(work->task);
        if (!path)
                return error_set(
                        work->error, -EINVAL, "There is nowhere to save the VM; set SaveDirectory=.");

        /* libvirt creates the file with mode 0600. */
        _cleanup_free_ char *xml = copy_xml(work, domain);
        return !xml || virDomainSaveFlags(domain, path, xml, 0) < 0 ? virt_error(work->error, "save the VM")
                                                                    : 0;
}

static int shut_down(const Work *work, virDomainPtr domain) {
        usec_t timeout_usec = work->task->settings->shutdown_timeout_usec;
        usec_t deadline_usec = usec_add((usec_t) g_get_monotonic_time(), timeout_usec);

        if (virDomainShutdown(domain) < 0)
                return virt_error(work->error, "ask the guest to shut down");

        while ((usec_t) g_get_monotonic_time() < deadline_usec) {
                Observation copy;

                int r = observe_domain(work, domain, &copy);
                if (r < 0 || copy.state == COPY_ABSENT)
                        return r;
                if (copy.move_id != work->task->move_id || copy.state != COPY_RUNNING)
                        return error_set(work->error, -ESTALE, "Somebody else has taken charge of the VM.");

                r = check_not_cancelled(work);
                if (r < 0)
                        return r;
                g_usleep(POLL_USEC);
        }
        return error_set(work->error,
                         -ETIMEDOUT,
                         "The guest did not shut down within %s; check that it heeds the power button, or "
                         "raise ShutdownTimeout=.",
                         FORMAT_DURATION(timeout_usec));
}

/* Returns -ESTALE if somebody has done something to the VM since it was offered. */
static int check_can_leave(const Work *work, virDomainPtr domain, const Observation *copy) {
        if (copy->state == COPY_ABSENT)
                return error_set(work->error, -ESTALE, "The VM is not running.");
        if (copy->state != COPY_RUNNING && copy->state != COPY_PAUSED)
                return error_set(work->error, -ESTALE, "The VM is already being migrated or saved.");

        int r = inspect_unchanged(work, domain);
        if (r >= 0)
                r = snapshots_check_unchanged(work, domain);
        return r < 0 ? r : check_not_cancelled(work);
}

static int mark_as_leaving(const Work *work, virDomainPtr domain) {
        const VmManifest *manifest = work->task->manifest;
        MoveMark mark = { work->task->move_id, qemu_log_size(work->connection, manifest->name) };

        int r = manifest->persistent ? definition_digest_passwords(work, domain, &mark) : 0;
        if (r >= 0)
                r = work_write_mark(work, &mark);
        if (r >= 0)
                r = write_stamp(work, domain, true);
        if (r >= 0 && manifest->autostart && !manifest->guarded && virDomainSetAutostart(domain, 0) < 0)
                return virt_error(work->error, "turn autostart off");
        return r;
}

static int transfer(const Work *work) {
        static int (*const mechanisms[MECHANISM_COUNT])(const Work *work, virDomainPtr domain) = {
                [MECHANISM_LIVE] = migrate,
                [MECHANISM_SUSPEND] = save,
                [MECHANISM_RESTART] = shut_down,
        };
        _cleanup_domain_ virDomainPtr domain = NULL;
        Observation copy;

        int r = observe_and_find(work, &domain, &copy);
        if (r >= 0)
                r = check_can_leave(work, domain, &copy);
        work->result->outdated = r == -ESTALE;
        if (r >= 0)
                r = mark_as_leaving(work, domain);
        if (r >= 0)
                r = snapshots_take_off(work, domain);
        return r < 0 ? r : mechanisms[work->task->mechanism](work, domain);
}

int task_transfer(const Work *work) {
        uint64_t move_id = work->task->move_id;

        if (!work->task->settings)
                return error_set(work->error, -EINVAL, "The move holds no settings for its VM.");
        if (transfer_change_flags(move_id, TRANSFER_UNDER_WAY, 0) & TRANSFER_UNDER_WAY)
                return error_set(work->error, -EALREADY, "The transfer is under way already.");

        int r = transfer(work);
        transfer_change_flags(move_id, 0, TRANSFER_UNDER_WAY);
        work->result->acted = virConnectIsAlive(work->connection) == 1;
        return r;
}

int task_cancel(const Work *work) {
        uint64_t move_id = work->task->move_id;

        transfer_change_flags(move_id, TRANSFER_CANCELLED, 0);
        for (;;) {
                _cleanup_domain_ virDomainPtr domain = NULL;
                Observation copy;

                int r = observe_and_find(work, &domain, &copy);
                if (r < 0)
                        return r;
                if (copy.state == COPY_LEAVING && copy.move_id == move_id &&
                    work->task->mechanism != MECHANISM_RESTART)
                        return virDomainAbortJob(domain) < 0 ? virt_error(work->error, "abort the transfer")
                                                             : 0;
                if (!transfer_under_way(move_id))
                        return 0;
                g_usleep(POLL_USEC);
        }
}

int task_allow_downtime(const Work *work) {
        _cleanup_domain_ virDomainPtr domain = NULL;
        Observation copy;

        int r = observe_and_find(work, &domain, &copy);
        if (r < 0 || copy.state != COPY_LEAVING || copy.move_id != work->task->move_id)
                return r;

        /* The migration may have ended just now. */
        r = allow_downtime(work, domain);
        return r < 0 && virDomainIsActive(domain) != 1 ? 0 : r;
}
