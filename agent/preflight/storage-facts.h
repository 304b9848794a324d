/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

/* Proofs that two hosts see the same data, as the facts of policy/rules/preflight.h. Gathering them writes
 * nothing. Each function gives a new string, or NULL if the thing isn't there. */

#include <libvirt/libvirt.h>

#include "agent/storage/host-file.h"
#include "policy/rules/preflight.h"

/* The path of a need's name, which may be "pool/volume". The file need not exist. */
int storage_locate(virConnectPtr connection, const char *name, char **ret_path, Error *error);

/* host_file_open() for such a name. */
int storage_open(HostFile *file, virConnectPtr connection, const char *name, Error *error);

/* Of a file, a directory or a block device. */
char *file_facts(const HostFile *file);
char *storage_facts(virConnectPtr connection, const char *name);

/* Of SaveDirectory=. */
char *save_directory_facts(virConnectPtr connection, const char *path);

/* Of something that is only read, so that a copy will do. `source_facts` is NULL on the source. */
char *medium_facts(virConnectPtr connection, const char *name, const char *source_facts);

/* The "!" form of a value or a finding. */
char *facts_from_error(const Error *error);
