/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

/* To a client, the pools of one name on all hosts are one pool with all their volumes. These are the routes
 * of the calls on such a pool, which procedures.h describes. */

#include "proxy/rpc/payload.h"
#include "proxy/session/call.h"
#include "proxy/session/fanout.h"

void route_volume_list(ProxyCall *call);
void route_pool_refresh(ProxyCall *call);

/* One host's pool. */
typedef struct HostPool {
        char *host;
        char *name;
        UuidText uuid;
} HostPool;

/* What stands for a volume in calls and replies. Any host that has the pool takes it. */
typedef struct VolumeHandle {
        char *pool;
        char *name;
        char *key;
} VolumeHandle;

void volume_handle_done(VolumeHandle *volume);
#define _cleanup_volume_ _cleanup_(volume_handle_done)

VolumeHandle read_volume(PayloadReader *reader);

/* Reads the pool that a call starts with. Returns a new array with a HostPool for that one, first, and for
 * the pool of its name on each other host that answers. Otherwise it fails the call, and returns NULL. */
GPtrArray *pools_of_call(ProxyCall *call, PayloadReader *reader);

/* Returns a new set for is_leftover(), of the hosts whose answers succeeded. */
GHashTable *leftovers_among(const GPtrArray *answers);
bool is_leftover(GHashTable *leftovers, const char *host, const VolumeHandle *volume);

/* Returns a new call with the pool as its first argument, and then `rest`, which may be NULL. */
RpcMessage *pool_call_new(const HostPool *pool, uint32_t procedure, const GByteArray *rest);
/* Makes such a call on each of the pools, and returns a new fanout with the answers in their order. */
Fanout *pools_ask(ProxySession *session, const GPtrArray *pools, uint32_t procedure, const GByteArray *rest);
