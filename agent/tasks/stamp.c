/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* Reads and writes larsd's elements in a domain's metadata, through libvirt. */

#include "agent/tasks/stamp.h"

#include "agent/libvirt/domain-xml.h"
#include "agent/tasks/deleted-media.h"

/* libvirt has no way to change metadata only if it is still as it was read. So that a birth time never
 * overwrites a stamp, the writers for one VM take turns. */
#define STATE_LOCKS 64
static GMutex state_locks[STATE_LOCKS];

static int
read_metadata(virDomainPtr domain, const char *uri, unsigned flags, char **ret_element, Error *error) {
        *ret_element = virDomainGetMetadata(domain, VIR_DOMAIN_METADATA_ELEMENT, uri, flags);
        if (!*ret_element && virGetLastErrorCode() != VIR_ERR_NO_DOMAIN_METADATA)
                return virt_error(error, "read the VM's metadata");
        return 0;
}

int read_stamp(virDomainPtr domain, uint64_t *ret_move_id, bool *ret_leaving, Error *error) {
        _cleanup_free_ char *element = NULL;

        int r = read_metadata(domain, METADATA_STATE, VIR_DOMAIN_AFFECT_LIVE, &element, error);
        if (r >= 0)
                *ret_move_id = domain_xml_stamp(element, ret_leaving);
        return r;
}

int read_arrival(virDomainPtr domain, uint64_t *ret_move_id, Error *error) {
        _cleanup_free_ char *element = NULL;

        int r = read_metadata(domain, METADATA_ARRIVAL, VIR_DOMAIN_AFFECT_CONFIG, &element, error);
        if (r >= 0)
                *ret_move_id = domain_xml_stamp(element, NULL);
        return r;
}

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
        _cleanup_free_ char *startable = deleted_media_eject(xml, task->manifest->needs);

        return domain_xml_with_metadata(startable, METADATA_STATE, state);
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
