/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

/* What every user of libvirt's objects here needs: cleanups, and its errors as ours. */

#include <errno.h>
#include <libvirt/libvirt.h>
#include <libvirt/virterror.h>

#include "base/alloc.h"
#include "base/error.h"
#include <stdlib.h>

DEFINE_CLEANUP(virDomainPtr, virDomainFree)
#define _cleanup_domain_ _cleanup_(virDomainFreep)
DEFINE_CLEANUP(virConnectPtr, virConnectClose)
DEFINE_CLEANUP(virDomainStatsRecordPtr *, virDomainStatsRecordListFree)
DEFINE_CLEANUP(virStoragePoolPtr, virStoragePoolFree)
DEFINE_CLEANUP(virStorageVolPtr, virStorageVolFree)
DEFINE_CLEANUP(virStreamPtr, virStreamFree)

/* A libvirtd that is silent for half a minute counts as down. */
#define KEEPALIVE_SECONDS 5
#define KEEPALIVE_COUNT 5

/* Fills in the error and returns -EIO, as in virt_error(error, "save the VM"). Call it at once: any later
 * call to libvirt forgets the cause. */
static inline int virt_error(Error *error, const char *what) {
        return error_set(error, -EIO, "libvirt could not %s: %s.", what, virGetLastErrorMessage());
}

/* Returns libvirt's last error as a new string, in the "!" form that marks a need which couldn't be checked.
 */
static inline char *facts_from_libvirt(void) {
        return xasprintf("!%s", virGetLastErrorMessage());
}

typedef struct Parameters {
        virTypedParameterPtr items;
        int count;
        int capacity;
} Parameters;

static inline void parameters_add_string(Parameters *parameters, const char *name, const char *value) {
        if (virTypedParamsAddString(
                    &parameters->items, &parameters->count, &parameters->capacity, name, value) < 0)
                abort();
}

static inline void parameters_done(Parameters *parameters) {
        virTypedParamsFree(parameters->items, parameters->count);
}
#define _cleanup_parameters_ _cleanup_(parameters_done)
