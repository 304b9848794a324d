/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

/* The files of VMs belong to root or to QEMU, and the daemon may be neither. What it can't do to a file
 * itself, libvirt's storage driver does for it, through a transient pool that lasts until the HostFile is
 * done with and writes nothing there. No pool of the operator's is refreshed, since a refresh that fails
 * stops the pool, and that unmounts its file system or logs out of its server. */

#include <libvirt/libvirt.h>
#include <sys/stat.h>

#include "agent/storage/mounts.h"
#include "base/error.h"

typedef struct HostFile {
        virConnectPtr connection;
        char *path;         /* with symbolic links resolved, if `seen` */
        char *real_path;    /* with as many of them resolved as this process can see */
        bool seen;          /* this process could look at it */
        struct stat status; /* only the mode and the time of the last change, unless `seen` */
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

FileSystem host_file_system(const HostFile *file);

/* Have libvirt list the file's directory, and read a byte of the file. They return -EACCES if root may not.
 */
int host_file_list_as_root(HostFile *file, Error *error);
int host_file_read_as_root(HostFile *file, Error *error);

typedef void (*FileReader)(const void *data, size_t size, void *userdata);
/* From `offset` to the end. */
int host_file_read(HostFile *file, uint64_t offset, FileReader reader, void *userdata, Error *error);

/* Of the file system that would hold the file. */
int host_file_free_bytes(HostFile *file, uint64_t *ret_bytes, Error *error);
/* An empty, sparse disk. libvirt refuses if the file exists. */
int host_file_create(HostFile *file, const char *format, uint64_t bytes, Error *error);

/* Succeeds only if the file is known to be gone, whoever removed it. */
int host_file_remove(virConnectPtr connection, const char *path, Error *error);
