/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

/* The routes of calls that find or read a volume. procedures.h describes each route. */

#include "proxy/routes/pools.h"
#include "proxy/session/origins.h"

void route_volume_lookup(ProxyCall *call);
void route_volume_read(ProxyCall *call);

/* Notes that the volume in a reply is on that host, and answers the call with it. */
void finish_with_volume(ProxyCall *call, const RpcMessage *reply, const char *host, OriginKind kind);

/* Gives the host that a volume came from, or else one that has it, as a new string. */
int host_of_volume(ProxySession *session, const VolumeHandle *volume, char **ret, Error *error);
