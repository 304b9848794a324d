/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* Has libvirt run its checks for a migration, without one.
 *
 * libvirt has no dry run. But it checks a VM before it checks the parameters of a peer-to-peer migration,
 * and both before it calls the target. So a request with parameters that contradict each other fails either
 * for the VM's sake or for theirs. Nothing else shows autodestroy, and asking QEMU for its blockers directly
 * would mark every VM as tainted. */

#include "agent/tasks/libvirt-checks.h"

#include <inttypes.h>

#include "agent/storage/path-lock.h"
#include "agent/tasks/observe.h"
#include "base/string-cache.h"

/* Should a libvirt accept the parameters, there is still nobody at this address. */
#define NOWHERE "qemu+unix:///system?socket=/dev/null"

#define PASSES_KEPT 4096

/* The purpose of the lock on a VM's id that is held during the request. */
#define LOCK_CHECK "libvirt-check"

/* By a VM's id, the state in which it last passed. */
static StringCache passed_states = { .capacity = PASSES_KEPT };

int libvirt_checks_other_job(const Work *work, virDomainPtr domain) {
        _cleanup_path_lock_ PathLock *lock = path_lock(LOCK_CHECK, work->task->vm_id);

        return observe_job(work, domain, NULL);
}

/* Returns libvirt's error code, and gives its message. A tunnelled migration takes no URI. */
static int request_migration(const Work *work, virDomainPtr domain, char **ret_message) {
        virTypedParameter uri = { VIR_MIGRATE_PARAM_URI,
                                  VIR_TYPED_PARAM_STRING,
                                  .value.s = (char *) NOWHERE };

        _cleanup_path_lock_ PathLock *lock = path_lock(LOCK_CHECK, work->task->vm_id);
        (void) virDomainMigrateToURI3(
                domain, NOWHERE, &uri, 1, VIR_MIGRATE_LIVE | VIR_MIGRATE_PEER2PEER | VIR_MIGRATE_TUNNELLED);
        *ret_message = xstrdup(virGetLastErrorMessage());
        return virGetLastErrorCode();
}

/* What libvirt's verdict depends on: the process and its devices. */
static char *state_of(virDomainPtr domain, xmlNode *live) {
        _cleanup_free_ char *devices = xml_format(xml_first(live, "devices"));

        return xasprintf("%u %" PRIx64, virDomainGetID(domain), text_hash(strempty(devices)));
}

void libvirt_checks_run(const Work *work, virDomainPtr domain, xmlNode *live, GPtrArray **needs) {
        _cleanup_free_ char *state = state_of(domain, live);
        _cleanup_free_ char *message = NULL;

        /* libvirt would wait for the job, and would look no further than the snapshots. */
        if (needs_find(*needs, NEED_JOB, NULL) || virDomainSnapshotNum(domain, 0) != 0)
                return;
        /* Somebody may poll "larsctl vms", which mustn't fill libvirtd's log. */
        _cleanup_free_ char *passed_state = string_cache_get(&passed_states, work->task->vm_id);
        if (streq(passed_state, state))
                return;

        int code = request_migration(work, domain, &message);
        /* The move may copy a local disk, which this request doesn't. */
        bool unsafe = code == VIR_ERR_MIGRATE_UNSAFE && !needs_find_local_disk(*needs);
        bool forbidden = code == VIR_ERR_OPERATION_INVALID || code == VIR_ERR_OPERATION_UNSUPPORTED ||
                         code == VIR_ERR_NO_SUPPORT;
        if (code == VIR_ERR_ARGUMENT_UNSUPPORTED || (code == VIR_ERR_MIGRATE_UNSAFE && !unsafe))
                string_cache_put(&passed_states, work->task->vm_id, state);
        if (!(unsafe || forbidden) || virDomainIsActive(domain) != 1)
                return;

        bool savable = unsafe || strstr(message, "auto destroy");
        needs_add(needs, NEED_BLOCKER, message, savable ? BLOCKER_SAVABLE : NULL)->origin = ORIGIN_RUNNING;
}
