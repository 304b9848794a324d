/* SPDX-License-Identifier: LGPL-2.1-or-later */

/* What follows a transfer: one host makes the VM run and whole, and the other lets go of it. */

#include "agent/domain-xml.h"
#include "agent/tasks/disk-copy.h"
#include "agent/tasks/host-file.h"
#include "agent/tasks/work.h"
#include "base/alloc.h"

/* VIR_DOMAIN_UNDEFINE_KEEP_TPM, and the first libvirt that has it. An older one removes a TPM's state unless
 * the VM has persistent_state='yes'. */
#define UNDEFINE_KEEP_TPM (1U << 6)
#define KEEP_TPM_VERSION 8009000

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
                age_known || move_id != 0 ? domain_xml_state(age_known, born_usec, move_id) : NULL;

        if (virDomainSetMetadata(domain,
                                 VIR_DOMAIN_METADATA_ELEMENT,
                                 element,
                                 METADATA_PREFIX,
                                 METADATA_STATE,
                                 VIR_DOMAIN_AFFECT_LIVE) < 0)
                return virt_error(error, "write the VM's metadata");
        return 0;
}

int write_stamp(const Work *work, virDomainPtr domain, uint64_t move_id) {
        g_autoptr(GMutexLocker) _unused_ locker = lock_state(work->task->vm_id);

        return write_state(domain, work->task->age_known, work->task->born_usec, move_id, work->error);
}

int write_birth(virDomainPtr domain, const Life *life, Error *error) {
        g_autoptr(GMutexLocker) _unused_ locker = lock_state(life->vm_id);
        uint64_t move_id;

        int r = read_mark(domain, METADATA_STATE, VIR_DOMAIN_AFFECT_LIVE, &move_id, error);
        if (r < 0)
                return r;
        if (move_id != 0)
                return error_set(error, -EBUSY, "The VM is being moved.");
        return write_state(domain, life->age_known, life->born_usec, 0, error);
}

/* On the target, the definition has come from a peer. */
static int check_definition(const Work *work) {
        _cleanup_record_ VmInfo *info = NULL;

        if (domain_xml_parse(work->task->parcel->definition, &info, NULL) < 0 ||
            !streq(info->id, work->task->vm_id))
                return error_set(work->error, -EBADMSG, "The move's definition is not that of its VM.");
        return 0;
}

static int restore(const Work *work) {
        _cleanup_free_ char *path = image_path(work->task);

        if (!observe_image(work))
                return error_set(work->error,
                                 -ENOENT,
                                 "The saved image %s is missing or incomplete.",
                                 strempty(path));
        if (virDomainRestoreFlags(work->connection, path, NULL, VIR_DOMAIN_SAVE_PAUSED) < 0)
                return virt_error(work->error, "restore the VM");
        return 0;
}

/* The copy bears its stamp from its first moment, and is transient unless this host has it defined. */
static int start(const Work *work) {
        const Task *task = work->task;

        int r = check_definition(work);
        if (r < 0)
                return r;

        _cleanup_free_ char *state = domain_xml_state(task->age_known, task->born_usec, task->move_id);
        _cleanup_free_ char *xml = domain_xml_with_metadata(task->parcel->definition, METADATA_STATE, state);
        _cleanup_domain_ virDomainPtr domain =
                virDomainCreateXML(work->connection, xml, VIR_DOMAIN_START_PAUSED);
        return domain ? 0 : virt_error(work->error, "start the VM");
}

int task_load(const Work *work) {
        _cleanup_domain_ virDomainPtr domain = NULL;
        Observation copy;

        int r = observe_and_find(work, &domain, &copy);
        if (r < 0 || copy.state != COPY_ABSENT)
                return r;

        if (work->task->mechanism == MECHANISM_LIVE)
                return error_set(work->error, -EINVAL, "A live migration leaves nothing to load.");
        return work->task->mechanism == MECHANISM_SUSPEND ? restore(work) : start(work);
}

static bool is_stamped(const Work *work, const Observation *copy) {
        return copy->move_id != 0 && copy->move_id == work->task->move_id;
}

static bool can_resume(const Work *work, virDomainPtr domain) {
        Observation copy;

        if (work->task->incoming)
                return observe_waiting(work, domain);
        return observe_domain(work, domain, &copy) >= 0 && is_stamped(work, &copy) &&
               (copy.state == COPY_PAUSED || copy.state == COPY_FROZEN);
}

int task_resume(const Work *work) {
        _cleanup_domain_ virDomainPtr domain = NULL;

        int r = work_find_domain(work, &domain);
        if (r < 0)
                return r == -ENOENT ? 0 : r;
        if (can_resume(work, domain) && virDomainResume(domain) < 0)
                return virt_error(work->error, "resume the VM");
        return 0;
}

/* The parcel holds no password, but the running copy does. */
static int define(const Work *work, virDomainPtr *domain) {
        const Parcel *parcel = work->task->parcel;
        _cleanup_free_ char *secure = NULL;

        int r = check_definition(work);
        if (r < 0)
                return r;

        if (*domain && needs_find(parcel->needs, NEED_PASSWORD, NULL)) {
                secure = virDomainGetXMLDesc(*domain, VIR_DOMAIN_XML_SECURE);
                if (!secure)
                        return virt_error(work->error, "read the VM's passwords");
        }

        _cleanup_free_ char *xml = domain_xml_with_passwords(parcel->definition, secure);
        virDomainPtr defined = virDomainDefineXML(work->connection, xml);
        if (!defined)
                return virt_error(work->error, "define the VM");
        virDomainFreep(domain);
        *domain = defined;
        return 0;
}

static int remove_arrival_mark(const Work *work, virDomainPtr domain) {
        uint64_t move_id;

        int r = read_mark(domain, METADATA_ARRIVAL, VIR_DOMAIN_AFFECT_CONFIG, &move_id, work->error);
        if (r < 0 || move_id == 0)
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

static int adopt_definition(const Work *work, virDomainPtr *domain, bool defined) {
        const Task *task = work->task;

        if (!defined && !task->parcel->persistent && !task->keep_defined)
                return 0;

        int r = defined ? remove_arrival_mark(work, *domain) : define(work, domain);
        if (r < 0)
                return r;
        if (task->parcel->autostart && virDomainSetAutostart(*domain, 1) < 0)
                return virt_error(work->error, "turn autostart on");
        return 0;
}

static int remove_image(const Work *work) {
        _cleanup_free_ char *path = image_path(work->task);
        Error cause;

        if (!work->task->remove_image || work->task->mechanism != MECHANISM_SUSPEND || !path)
                return 0;

        int r = host_file_remove(work->connection, path, &cause);
        return r < 0 ? error_set(
                               work->error, r, "The saved image %s is still there. %s", path, cause.message)
                     : 0;
}

int task_adopt(const Work *work) {
        _cleanup_domain_ virDomainPtr domain = NULL;
        Observation copy;

        int r = observe_and_find(work, &domain, &copy);
        if (r < 0)
                return r;
        if (copy.state == COPY_LEAVING || copy.state == COPY_ARRIVING ||
            transfer_under_way(work->task->move_id))
                return error_set(work->error, -EBUSY, "A transfer of the VM is under way.");

        /* A save that a dead agent asked for can end between the look and this task. */
        if (work->task->remove_image && copy.state == COPY_ABSENT)
                return error_set(work->error, -ESRCH, "The VM has just stopped.");

        r = disk_copy_keep(work);
        if (r >= 0)
                r = adopt_definition(work, &domain, copy.defined);
        /* A copy without the stamp has been adopted already, or is one that somebody else started. */
        if (r >= 0 && is_stamped(work, &copy))
                r = write_stamp(work, domain, 0);
        return r < 0 ? r : remove_image(work);
}

static int undefine(const Work *work, virDomainPtr domain) {
        unsigned flags = VIR_DOMAIN_UNDEFINE_KEEP_NVRAM;
        unsigned long version;

        if (work->task->incoming) {
                uint64_t move_id;

                int r = read_mark(domain, METADATA_ARRIVAL, VIR_DOMAIN_AFFECT_CONFIG, &move_id, work->error);
                if (r < 0 || move_id != work->task->move_id)
                        return r;
        }

        if (virConnectGetLibVersion(work->connection, &version) < 0)
                return virt_error(work->error, "tell its version");
        if (version >= KEEP_TPM_VERSION)
                flags |= UNDEFINE_KEEP_TPM;
        return virDomainUndefineFlags(domain, flags) < 0 ? virt_error(work->error, "undefine the VM") : 0;
}

int task_discard(const Work *work) {
        _cleanup_domain_ virDomainPtr domain = NULL;
        Observation copy;

        int r = work->task->keep_disks ? disk_copy_keep(work) : 0;
        if (r >= 0)
                r = observe_and_find(work, &domain, &copy);
        if (r < 0)
                return r;

        /* In this order, since libvirt removes the TPM's state as a transient VM ends. */
        if (is_stamped(work, &copy) && copy.state != COPY_RUNNING && copy.state != COPY_LEAVING) {
                if (virDomainDestroy(domain) < 0)
                        return virt_error(work->error, "destroy the paused copy");
                r = observe_domain(work, domain, &copy);
        }
        if (r >= 0 && copy.state == COPY_ABSENT && copy.defined) {
                r = undefine(work, domain);
                if (r >= 0)
                        r = observe_domain(work, domain, &copy);
        }
        if (r < 0 || copy.state != COPY_ABSENT || copy.defined)
                return r;
        return disk_copy_drop(work);
}
