/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* Has libvirt run its checks for a migration, without one.
 *
 * libvirt has no dry run. But it checks a VM before it checks the parameters of a peer-to-peer migration,
 * and both before it calls the target. So a request with parameters that contradict each other fails either
 * for the VM's sake or for theirs. Nothing else shows autodestroy, and asking QEMU for its blockers directly
 * would mark every VM as tainted. */

#include "agent/tasks/libvirt-checks.h"

#include <inttypes.h>

#include "agent/tasks/observe.h"

/* Should a libvirt accept the parameters, there is still nobody at this address. */
#define NOWHERE "qemu+unix:///system?socket=/dev/null"

#define PASSES_KEPT 4096

static GMutex held_lock;
static GCond held_changed;
static GList *held_vms;

static void hold_vm(char *vm_id) {
        g_autoptr(GMutexLocker) _unused_ locker = g_mutex_locker_new(&held_lock);

        while (g_list_find_custom(held_vms, vm_id, (GCompareFunc) g_strcmp0))
                g_cond_wait(&held_changed, &held_lock);
        held_vms = g_list_prepend(held_vms, vm_id);
}

static void release_vm(const char *vm_id) {
        g_autoptr(GMutexLocker) _unused_ locker = g_mutex_locker_new(&held_lock);

        held_vms = g_list_remove(held_vms, vm_id);
        g_cond_broadcast(&held_changed);
}

int libvirt_checks_other_job(const Work *work, virDomainPtr domain) {
        hold_vm(work->task->vm_id);
        int r = observe_job(work, domain, NULL);
        release_vm(work->task->vm_id);
        return r;
}

/* Returns libvirt's error code, and gives its message. A tunnelled migration takes no URI. */
static int request_migration(const Work *work, virDomainPtr domain, char **ret_message) {
        virTypedParameter uri = { VIR_MIGRATE_PARAM_URI,
                                  VIR_TYPED_PARAM_STRING,
                                  .value.s = (char *) NOWHERE };

        hold_vm(work->task->vm_id);
        (void) virDomainMigrateToURI3(
                domain, NOWHERE, &uri, 1, VIR_MIGRATE_LIVE | VIR_MIGRATE_PEER2PEER | VIR_MIGRATE_TUNNELLED);
        release_vm(work->task->vm_id);
        *ret_message = xstrdup(virGetLastErrorMessage());
        return virGetLastErrorCode();
}

static bool has_local_disk(const GPtrArray *needs) {
        LIST_FOREACH(const Need, need, needs)
                if (need_kind(need) == NEED_DISK && facts_have(need->value, FACT_LOCAL))
                        return true;
        return false;
}

/* Returns whether this state of the VM has passed before. With `passes`, notes that it has now. */
static bool has_passed(const char *vm_id, const char *state, bool passes) {
        static GMutex lock;
        static GHashTable *states;
        g_autoptr(GMutexLocker) _unused_ locker = g_mutex_locker_new(&lock);

        if (!states)
                states = g_hash_table_new_full(g_str_hash, g_str_equal, free, free);
        if (!passes)
                return streq(g_hash_table_lookup(states, vm_id), state);

        if (g_hash_table_size(states) >= PASSES_KEPT)
                g_hash_table_remove_all(states);
        g_hash_table_insert(states, xstrdup(vm_id), xstrdup(state));
        return true;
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
        if (has_passed(work->task->vm_id, state, false))
                return;

        int code = request_migration(work, domain, &message);
        /* The move may copy a local disk, which this request doesn't. */
        bool unsafe = code == VIR_ERR_MIGRATE_UNSAFE && !has_local_disk(*needs);
        bool forbidden = code == VIR_ERR_OPERATION_INVALID || code == VIR_ERR_OPERATION_UNSUPPORTED ||
                         code == VIR_ERR_NO_SUPPORT;
        if (code == VIR_ERR_ARGUMENT_UNSUPPORTED || (code == VIR_ERR_MIGRATE_UNSAFE && !unsafe))
                (void) has_passed(work->task->vm_id, state, true);
        if (!(unsafe || forbidden) || virDomainIsActive(domain) != 1)
                return;

        bool savable = unsafe || strstr(message, "auto destroy");
        needs_add(needs, NEED_BLOCKER, message, savable ? BLOCKER_SAVABLE : NULL)->origin = ORIGIN_RUNNING;
}
