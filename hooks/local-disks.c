/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* Finds a domain's disks in its XML, which libvirt always writes the same way, and asks the kernel where
 * each lies. */

#include "hooks/local-disks.h"

#include <limits.h>
#include <linux/magic.h>
#include <stdint.h>
#include <stdio.h>
#include <sys/stat.h>
#include <sys/vfs.h>

#include "base/macro.h"

/* linux/magic.h lacks these. */
#define ZFS_MAGIC 0x2fc12fc1
#define BCACHEFS_MAGIC 0xca451a4e

static bool is_local_file(const char *path) {
        static const uint32_t local_types[] = {
                BCACHEFS_MAGIC,        BTRFS_SUPER_MAGIC, EXT4_SUPER_MAGIC, F2FS_SUPER_MAGIC,
                OVERLAYFS_SUPER_MAGIC, TMPFS_MAGIC,       XFS_SUPER_MAGIC,  ZFS_MAGIC,
        };
        struct statfs file_system;
        struct stat status;

        if (stat(path, &status) < 0 || !S_ISREG(status.st_mode) || statfs(path, &file_system) < 0)
                return false;
        for (size_t i = 0; i < ELEMENTSOF(local_types); i++)
                if ((uint32_t) file_system.f_type == local_types[i])
                        return true;
        return false;
}

static const char *find_before(const char *text, const char *end, const char *part) {
        return memmem(text, (size_t) (end - text), part, strlen(part));
}

/* The disk's own source comes before those of its backing files. */
static bool is_local_disk(const char *disk, const char *end) {
        static const char tag[] = "<source file='";
        const char *source = find_before(disk, end, "<source ");
        char path[PATH_MAX];

        if (!source || strncmp(source, tag, strlen(tag)) != 0)
                return false;

        const char *name = source + strlen(tag);
        size_t length = strcspn(name, "'&");
        if (name[length] != '\'' || length >= sizeof(path))
                return false;
        snprintf(path, sizeof(path), "%.*s", (int) length, name);
        return is_local_file(path);
}

bool has_only_local_disks(const char *xml) {
        const char *disk = NULL;
        bool found = false;

        /* Metadata may have an element of the same name, but comes earlier. */
        for (const char *devices = xml; (devices = strstr(devices, "<devices>")); devices++)
                disk = devices;
        if (!disk || !strstr(disk, "</domain>"))
                return false;

        for (const char *end; (disk = strstr(disk, "<disk ")); disk = end) {
                end = strstr(disk, "</disk>");
                if (!end)
                        return false;
                if (find_before(disk, end, "<readonly/>"))
                        continue;
                if (!is_local_disk(disk, end))
                        return false;
                found = true;
        }
        return found;
}
