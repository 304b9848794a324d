/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

/* Describes a host in words. */

#include "cli/client/client.h"

/* Prints its name, mode, state and load, and all that needs attention there. */
void print_host(const ShownHost *host);
/* Prints only what keeps it from moving VMs: a blown fuse, a pause, and what its agent lacks. */
void print_host_obstacles(const ShownHost *host);
/* Prints its alarms about VMs that are active on two hosts: for one VM, or for all if `vm_id` is NULL. */
void print_duplicates(const ShownHost *host, const char *vm_id);

/* Returns "used/total", which the caller frees. */
char *describe_vcpus(const ShownHost *host);
/* Likewise for memory. */
char *describe_memory(const ShownHost *host);
