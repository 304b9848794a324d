/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

/* Proofs that two hosts see the same data, as the facts of policy/preflight.h. Gathering them writes
 * nothing. Each function gives a new string, or NULL if the thing isn't there. */

#include <libvirt/libvirt.h>

#include "policy/preflight.h"

/* The path of a need's name, which may be "pool/volume". The file need not exist. */
int storage_locate(virConnectPtr connection, const char *name, char **ret_path, Error *error);

/* Of a file, a directory or a block device. */
char *storage_facts(virConnectPtr connection, const char *name);

/* Of SaveDirectory=. */
char *save_directory_facts(virConnectPtr connection, const char *path);

/* Of something that is only read, so that a copy will do. `source_facts` is NULL on the source. */
char *medium_facts(virConnectPtr connection, const char *name, const char *source_facts);

/* The "!" form of a value or a finding. */
char *facts_from_error(const Error *error);

/* The part of storage_facts() that follows from the text of /proc/self/mountinfo. `inode` is 0 if unknown.
 * `sysfs` is where that is mounted. */
char *mount_facts(const char *mountinfo, const char *sysfs, const char *path, uint64_t inode);

/* What names a block device the world over, or NULL. `directory` is the device's in sysfs. */
char *block_identity(const char *directory);
