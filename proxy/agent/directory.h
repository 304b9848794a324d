/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

/* Asks the local agent which hosts there are, and where VMs are.
 *
 * These functions block, and any number of threads may call them at once. None waits for a host that is
 * known to be silent, or for more than about a second for one that has just fallen silent. They return 0, or
 * -errno with an error for the client's user. Results are records, and UUIDs are in lower case with dashes.
 */

#include "base/error.h"
#include "base/record.h"

typedef struct DirectoryHost {
        char *name;
        char *uri;      /* of its libvirt, as "larsctl place" would print it */
        bool local;     /* the proxy runs there */
        bool closed;    /* it asks for no VMs: it is closed, drained or going to sleep */
        char *silence;  /* a clause that says why its libvirt needn't be tried, such as "it is asleep"; or
                           NULL */
        bool unwatched; /* its agent is away, so its libvirt may have VMs that no agent knows of */
} DirectoryHost;

typedef struct DirectoryVm {
        char *name;
        char *uuid;
        char *host; /* during a move, the source until the target's copy is the one that counts */
        bool active;
        bool persistent;
        char *moving_to; /* the target of a move that is under way, or NULL */
} DirectoryVm;

extern const Schema directory_host_schema, directory_vm_schema;

/* Gives every host of the fleet as a DirectoryHost, by name. The answer may be a second old, or half a
 * minute while the local agent is away. After directory_locate() has found a VM at rest and inactive, its
 * host's `closed` is current. */
int directory_hosts(GPtrArray **ret, Error *error);
/* Gives the one of that name. Returns -EHOSTDOWN if there is none. */
int directory_host(const char *name, DirectoryHost **ret, Error *error);

/* Finds a VM by its UUID, or by its name if `uuid` is NULL. `hint` is the host that probably has it, or
 * NULL. Returns -ENOENT if no host has it, -EHOSTDOWN if a silent host had it last or may have it, and
 * -ENOTUNIQ if several hosts have an equal claim. A host whose agent is down counts as silent even if its
 * libvirt works, since nobody can tell whether larsd was moving its VMs. Returns -EIO if the local agent
 * doesn't answer. */
int directory_locate(const char *name, const char *uuid, const char *hint, DirectoryVm **ret, Error *error);

/* Gives a DirectoryVm for each VM in the fleet that larsd is moving now. */
int directory_moving_vms(GPtrArray **ret, Error *error);

/* Gives a DirectoryVm for each VM that the host was last known to have, without asking that host. If no
 * host that is up has its roster, there are none. Fails after 3 s if all that should have it stay silent. */
int directory_vms_of(const char *host, GPtrArray **ret, Error *error);

/* Does what "larsctl start" does for a VM that is shut off or saved on `host`, and gives the name of the
 * host that runs it. Returns -EPERM if it wasn't started and is as it was. After another error it may yet
 * run. */
int directory_start(const char *host, const char *uuid, char **ret_host, Error *error);
