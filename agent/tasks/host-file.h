/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

/* The files of VMs belong to root or to QEMU, and the daemon may be neither. What it can't do to a file
 * itself, libvirt's storage driver does for it: through the pool that holds the file's directory, or else
 * through a transient one, which lasts until the HostFile is done with and writes nothing there. */

#include <libvirt/libvirt.h>
#include <sys/stat.h>

#include "base/error.h"

typedef struct HostFile {
        virConnectPtr connection;
        char *path; /* with symbolic links resolved, if `seen` */
        bool seen;  /* this process could look at it, so `status` is set */
        struct stat status;
        uint64_t bytes;
        char *version; /* changes whenever the contents do */

        char *directory; /* set while this holds the directory's pool */
        virStoragePoolPtr pool;
        virStorageVolPtr volume;
} HostFile;

/* A zeroed HostFile may be done with too. Hold only one at a time. */
void host_file_done(HostFile *file);
#define _cleanup_host_file_ _cleanup_(host_file_done)

/* Returns -ENOENT if there is no such file; it can then be created. */
int host_file_open(HostFile *file, virConnectPtr connection, const char *path, Error *error);

typedef void (*FileReader)(const void *data, size_t size, void *userdata);
/* From `offset` to the end. */
int host_file_read(HostFile *file, uint64_t offset, FileReader reader, void *userdata, Error *error);

/* Of the file system that would hold the file. */
int host_file_free_bytes(HostFile *file, uint64_t *ret_bytes, Error *error);
/* An empty, sparse disk. libvirt refuses if the file exists. */
int host_file_create(HostFile *file, const char *format, uint64_t bytes, Error *error);

/* Succeeds if there is no such file. */
int host_file_remove(virConnectPtr connection, const char *path, Error *error);
