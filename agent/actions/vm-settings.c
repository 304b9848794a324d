/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* Changes the larsd settings in a VM's libvirt metadata, for "larsctl set". */

#include "agent/actions/vm-settings.h"

#include <errno.h>
#include <libvirt/virterror.h>

#include "agent/libvirt/domain-xml.h"
#include "base/alloc.h"

/* libvirt can only replace the element as a whole, so the writers for one VM take turns. */
#define LOCKS 64
static GMutex locks[LOCKS];

typedef struct SettingsChange {
        Connections *connections;
        char *vm_id;
        GPtrArray *settings;
        SettingsChangedHandler done;
        void *userdata;
        uint64_t token;
        int result;
        Error error;
} SettingsChange;

static int fail(SettingsChange *change) {
        return error_set(&change->error,
                         -EIO,
                         "libvirt could not change the VM's settings: %s.",
                         virGetLastErrorMessage());
}

/* `where` chooses the live metadata or the defined. */
static int rewrite(SettingsChange *change, virDomainPtr domain, unsigned where) {
        _cleanup_free_ char *old =
                virDomainGetMetadata(domain, VIR_DOMAIN_METADATA_ELEMENT, METADATA_SETTINGS, where);
        if (!old && virGetLastErrorCode() != VIR_ERR_NO_DOMAIN_METADATA)
                return fail(change);

        _cleanup_free_ char *element = domain_xml_change_settings(old, change->settings);
        if (virDomainSetMetadata(domain,
                                 VIR_DOMAIN_METADATA_ELEMENT,
                                 element,
                                 METADATA_PREFIX,
                                 METADATA_SETTINGS,
                                 where) < 0)
                return fail(change);
        return 0;
}

static int apply(SettingsChange *change, virConnectPtr connection) {
        _cleanup_(virDomainFreep) virDomainPtr domain =
                virDomainLookupByUUIDString(connection, change->vm_id);
        if (!domain)
                return fail(change);

        g_autoptr(GMutexLocker) _unused_ locker =
                g_mutex_locker_new(&locks[text_hash(change->vm_id) % LOCKS]);
        int persistent = virDomainIsPersistent(domain);
        int r = persistent < 0 ? fail(change)
                : persistent   ? rewrite(change, domain, VIR_DOMAIN_AFFECT_CONFIG)
                               : 0;
        if (r < 0)
                return r;

        int active = virDomainIsActive(domain);
        return active < 0 ? fail(change) : active ? rewrite(change, domain, VIR_DOMAIN_AFFECT_LIVE) : 0;
}

static void change_run(void *data) {
        SettingsChange *change = data;
        virConnectPtr connection = connections_borrow(change->connections, &change->error);

        change->result = connection ? apply(change, connection) : -ENOTCONN;
        connections_return(change->connections, connection);
}

static void change_done(void *data) {
        const SettingsChange *change = data;

        change->done(change->userdata,
                     change->token,
                     change->vm_id,
                     change->result < 0 ? change->error.message : NULL);
}

static void change_free(void *data) {
        SettingsChange *change = data;

        list_clear(&change->settings);
        free(change->vm_id);
        free(change);
}

void vm_settings_change(Connections *connections,
                        Workers *workers,
                        const char *vm_id,
                        const GPtrArray *changes,
                        SettingsChangedHandler done,
                        void *userdata,
                        uint64_t token) {
        static const JobType type = { change_run, change_done, change_free };
        SettingsChange *change = new0(SettingsChange, 1);

        *change = (SettingsChange){ connections, xstrdup(vm_id), list_copy(changes), done, userdata, token };
        workers_submit(workers, &type, change);
}
