/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

/* Which files on this host something depends on: a VM, running or not, or an overlay, even one that no VM
 * has. */

#include "agent/storage/host-file.h"

typedef struct FileUsers FileUsers;

/* Reads every VM's XML, and the headers of the images in these directories: those of the VMs' disks, of the
 * operator's pools, of any backing file that is found, and of the paths in `beside`, a list of strings. If
 * that is empty, it looks for no overlays. */
int file_users_find(virConnectPtr connection, const GPtrArray *beside, FileUsers **ret, Error *error);
void file_users_free(FileUsers *users);
DEFINE_CLEANUP(FileUsers *, file_users_free)

/* Returns "the VM web" or "the overlay /path" for one of the file's users, or NULL if it has none. */
const char *file_user(const FileUsers *users, const char *path);
/* Returns the path of an overlay of the file, or NULL. */
const char *file_overlay(const FileUsers *users, const char *path);
/* Returns whether the VM with this UUID is here and names the file. With a NULL `path`, whether it is here.
 */
bool file_is_used_by(const FileUsers *users, const char *path, const char *vm_id);
