/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

/* Creates and removes VMs' files, as volumes of libvirt's. */

#include "agent/storage/host-file.h"

typedef struct NewVolume {
        const char *format;
        uint64_t bytes;
        const char *base; /* the path of its backing file, or NULL */
        const char *base_format;
        mode_t mode;
        const char *owner; /* as libvirt writes QEMU's user and group, "+107:+107"; NULL for root */
} NewVolume;

/* Creates the file, empty and sparse, and fails if it exists. If its directory is a pool of the operator's,
 * that lists it afterwards. */
int volume_create(HostFile *file, const NewVolume *volume, Error *error);
/* Removes the file or empty directory. Succeeds only if it is known to be gone, whoever removed it. */
int volume_remove(virConnectPtr connection, const char *path, Error *error);
