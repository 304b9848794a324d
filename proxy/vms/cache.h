/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

/* What the proxy has learnt of VMs from libvirt's replies, for all clients: where each was, and its numeric
 * id. A host from here is only a hint, since a VM can move at any time. */

#include "proxy/rpc/payload.h"

/* Hosts number their VMs independently, so a client gets an id that follows from the UUID. It outlasts moves
 * and restarts of the proxy. Of two VMs with the same hash, the one that is seen later takes the next id.
 * Replaces the handle's id unless that says "not active". */
void vm_cache_set_id(DomainHandle *handle);
/* Returns false if no VM that has been seen has that id. */
bool vm_cache_find_id(int32_t id, UuidText *ret);

/* Notes that libvirt on that host has the VM, and that it isn't moving. */
void vm_cache_note(const DomainHandle *handle, const char *host);
/* Notes that the agent says so. */
void vm_cache_confirm(const char *uuid, const char *host);
/* Notes that a list has shown the VM only as a silent host had it last. */
void vm_cache_note_silent(const char *uuid);
/* Notes that the VM is moving or gone. */
void vm_cache_forget(const char *name, const char *uuid);

typedef struct CachedVm {
        char *host;       /* a new string, or NULL if nothing is known */
        bool at_rest;     /* so lately that the agent needn't be asked again */
        bool just_seen;   /* by libvirt, so that the agent may not know of it yet */
        bool just_silent; /* in a list, and nothing has been heard of it since */
} CachedVm;

/* Goes by the UUID, or by the name if that is NULL. */
CachedVm vm_cache_get(const char *name, const char *uuid);

static inline void cached_vm_done(CachedVm *vm) {
        free(vm->host);
}
#define _cleanup_cached_vm_ _cleanup_(cached_vm_done)
