/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

/* Finds a VM by its UUID, or by its name if `uuid` is NULL. These functions block, and fail as
 * directory_locate() does. */

#include "proxy/agent/directory.h"
#include "proxy/rpc/payload.h"
#include "proxy/session/session.h"

/* How long a call waits for a move to end. It is as long as libvirt waits for a VM's other job. */
#define MOVE_PATIENCE_USEC (30 * USEC_PER_SEC)
/* An agent learns of what libvirt has done within this time. */
#define AGENT_LAG_USEC USEC_PER_SEC
#define RETRY_USEC (20 * USEC_PER_MSEC)

/* Asks the agent. A VM that a client has only just created is found even if the agent has yet to learn of
 * it.
 */
int vm_locate(const char *name, const char *uuid, DirectoryVm **ret, Error *error);

/* The same, but first waits for the end of any move. Returns -EBUSY if that takes longer than
 * `patience_usec`, and then gives the VM too. */
int vm_await_rest(ProxySession *session,
                  const char *name,
                  const char *uuid,
                  usec_t patience_usec,
                  DirectoryVm **ret,
                  Error *error);

typedef struct FoundVm {
        DomainHandle handle; /* as a client should get it */
        DirectoryVm *place;
} FoundVm;

void found_vm_done(FoundVm *vm);
#define _cleanup_found_vm_ _cleanup_(found_vm_done)

/* Has the host's libvirt confirm what the agent says, unless the VM is moving. */
int vm_look_up(ProxySession *session, const char *name, const char *uuid, FoundVm *ret, Error *error);

/* Asks only that host's libvirt. Unlike the agent, it also knows a VM that is still starting. */
bool vm_is_on_host(ProxySession *session, const char *host, const char *name);

/* Returns a new handle for a VM that libvirt can't be asked about. */
DomainHandle vm_handle_of(const DirectoryVm *vm);

/* Takes a successful reply that starts with a VM on that host, and returns it as a client should get it. */
RpcMessage *vm_adopt_reply(const RpcMessage *reply, const char *host);
