/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

/* The files of VMs belong to root or to QEMU, and the daemon may be neither. What it can't do to a file
 * itself, libvirt's storage driver does for it, through a transient pool that lasts until the HostFile is
 * done with and writes nothing there. No pool of the operator's is refreshed, since a refresh that fails
 * stops the pool, and that unmounts its file system or logs out of its server. */

#include <glib.h>
#include <libvirt/libvirt.h>
#include <sys/stat.h>

#include "agent/libvirt/virt.h"
#include "agent/storage/mounts.h"
#include "agent/storage/path-lock.h"
#include "base/error.h"

/* libvirt sends a stream as fast as it can, and its client keeps in memory what hasn't been read yet. So a
 * large file is asked for in ranges. */
#define RANGE_BYTES (8 * MIB)

typedef struct HostFile {
        virConnectPtr connection;
        char *path;         /* with symbolic links resolved, if `seen` */
        char *real_path;    /* with as many of them resolved as this process can see */
        bool seen;          /* this process could look at it */
        struct stat status; /* only the mode and the time of the last change, unless `seen` */
        uint64_t bytes;
        uint64_t allocated_bytes; /* that it takes on the disk */
        char *version;            /* changes whenever the contents do */

        /* Set it for a long read or write, or for another host's file. The pool is then a second one, which
         * keeps nobody from looking at the directory meanwhile. */
        bool private_pool;
        PathLock *lock; /* set while this holds the directory's pool */
        virStoragePoolPtr pool;
        virStorageVolPtr volume;
} HostFile;

/* Frees it, and ends its transient pool. Accepts a zero-initialised HostFile. A thread must have only one
 * open at a time, since each locks its directory. */
void host_file_done(HostFile *file);
#define _cleanup_host_file_ _cleanup_(host_file_done)

/* Ends its transient pool, and keeps what is known of the file. */
void host_file_release(HostFile *file);

/* Returns a new string: the path with as many symbolic links resolved as this process can see. */
char *host_file_resolve(const char *path);
/* Returns whether the path is absolute, and has no symbolic link, ".", ".." or doubled slash. The file need
 * not exist. A directory that this process may not search could hide a link, so that gives false. */
bool host_file_is_canonical(const char *path);

/* Fills in what is known of the file. Returns -ENOENT if there is no such file; it can then be created. */
int host_file_open(HostFile *file, virConnectPtr connection, const char *path, Error *error);

/* Returns what kind of file system holds it. */
FileSystem host_file_system(const HostFile *file);

/* Have libvirt list the file's directory, and read a byte of the file. They return -EACCES if root may not.
 */
int host_file_list_as_root(HostFile *file, Error *error);
int host_file_read_as_root(HostFile *file, Error *error);

/* Sets file->volume. */
int host_file_borrow_volume(HostFile *file, Error *error);

typedef void (*FileReader)(const void *data, size_t size, void *userdata);
/* Passes the contents from `offset` to the end to `reader`, in pieces. */
int host_file_read(HostFile *file, uint64_t offset, FileReader reader, void *userdata, Error *error);

/* Has libvirt pass a range to `reader`. A `length` of 0 reads to the end. With `holes`, a hole is passed as
 * NULL and its size. */
int host_file_download(HostFile *file,
                       uint64_t offset,
                       uint64_t length,
                       bool holes,
                       FileReader reader,
                       void *userdata,
                       Error *error);

/* Gives the free space of the file system that would hold the file. */
int host_file_free_bytes(HostFile *file, uint64_t *ret_bytes, Error *error);
