/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

/* What the table of mounts and sysfs tell of a file or a block device. Nothing here touches the file, so
 * nothing hangs on a server that is away. `mountinfo` is the text of /proc/self/mountinfo, and a path has
 * its symbolic links resolved. */

#include <stdbool.h>
#include <stdint.h>

typedef enum Sharing {
        SHARING_UNKNOWN, /* a type that isn't listed, such as most of FUSE, 9p or virtiofs */
        SHARING_NONE,
        SHARING_SERVER,
        SHARING_DEVICE, /* a cluster's file system, on a block device that the hosts share */
} Sharing;

/* Whether libvirt can note a file's owner before it changes that. It does so in trusted.* attributes. */
typedef enum Owners {
        OWNERS_FORGOTTEN, /* there are no such attributes, or not for certain */
        OWNERS_REMEMBERED,
        OWNERS_FIXED, /* access goes by the mount's credentials, whoever owns the file */
} Owners;

typedef struct FileSystem {
        Sharing sharing;
        Owners owners;
        bool not_live; /* libvirt takes it for local, and so refuses a live migration */
        bool read_only;
} FileSystem;

/* A new string, which is empty if the mounts can't be read. */
char *mountinfo_read(void);

/* Returns what kind of file system holds the path. */
FileSystem mount_file_system(const char *mountinfo, const char *path);

/* Returns a file's facts as a new string, in the words of policy/rules/preflight.h. `inode` is 0 if unknown.
 * `sysfs` is where that is mounted. */
char *mount_facts(const char *mountinfo, const char *sysfs, const char *path, uint64_t inode);

/* Returns a block device's world-wide name as a new string, or NULL if it has none. `directory` is the
 * device's in sysfs. */
char *block_identity(const char *directory);
