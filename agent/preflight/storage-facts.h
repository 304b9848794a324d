/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

/* Proofs that two hosts see the same data, as the facts of policy/rules/preflight.h. Gathering them writes
 * nothing. Each function gives a new string, or NULL if the thing isn't there. */

#include <libvirt/libvirt.h>

#include "agent/storage/host-file.h"
#include "policy/rules/preflight.h"

#define CONTENTS_PROOF FACT_PROOF "sha256:"

/* Gives the path for a need's name, which may be "pool/volume". The file need not exist. Returns -ENXIO if
 * the pool is not active, or can't tell the path. */
int storage_locate(virConnectPtr connection, const char *name, char **ret_path, Error *error);

/* The same, but for a symbolic link it gives the file that the link names, which need not exist. */
int storage_locate_file(virConnectPtr connection, const char *name, char **ret_path, Error *error);
/* host_file_open() for such a name. */
int storage_open(HostFile *file, virConnectPtr connection, const char *name, Error *error);

/* These two identify a file, a directory or a block device: an open one, or that of a need's name. */
char *file_facts(const HostFile *file);
char *storage_facts(virConnectPtr connection, const char *name);
/* The same without a temporary pool, so it leaves out what larsd's own user can't see. */
char *storage_facts_without_pool(virConnectPtr connection, const char *name);

/* Identifies SaveDirectory=, or says why images would not be safe there. */
char *save_directory_facts(virConnectPtr connection, const char *path);

/* Identifies a file that is only read, so that a copy with the same digest will do. `source_facts` is NULL
 * on the source. */
char *medium_facts(virConnectPtr connection, const char *name, const char *source_facts);

/* Returns the error in the "!" form that marks a need which couldn't be checked. */
char *facts_from_error(const Error *error);
