/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

/* The routes of calls on networks, pools, secrets and filters. procedures.h describes each route. */

#include "proxy/session/call.h"
#include "proxy/session/fanout.h"

void route_current_host(ProxyCall *call);
void route_object_lookup(ProxyCall *call);
/* For ROUTE_OBJECT_READ and _CHANGE. */
void route_object(ProxyCall *call);

/* Notes where the objects in a host's reply came from, and answers the call with it. A ReplyHandler. */
void finish_with_objects(void *userdata, const RpcMessage *reply);

/* Gives the host that an object came from, or else the current host, as a new string. */
int host_of_object(ProxySession *session, const char *key, char **ret, Error *error);

/* May replace replies that succeeded with errors. */
typedef void (*AnswerScreen)(const GPtrArray *answers);

/* Asks `first` and, unless that has it, all other hosts. Gives the first answer that succeeded or else, with
 * `wants_all`, one that didn't come, or else the first. The fanout owns it. `screen` may be NULL. */
int search_hosts(Fanout *fanout,
                 const RpcMessage *lookup,
                 const char *first,
                 bool wants_all,
                 AnswerScreen screen,
                 const HostAnswer **ret,
                 Error *error);
