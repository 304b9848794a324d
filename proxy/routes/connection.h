/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

/* The routes of calls about the connection itself, and about hosts. procedures.h describes each route. */

#include "proxy/session/call.h"

void route_open(ProxyCall *call);
void route_close(ProxyCall *call);
void route_auth_list(ProxyCall *call);
void route_feature(ProxyCall *call);
void route_refuse(ProxyCall *call);

void route_own_host(ProxyCall *call);
void route_any_host(ProxyCall *call);

/* These give a host's name as a new string, and fail only if the agent does. */

/* The host that the proxy runs on. */
int own_host(char **ret, Error *error);
/* The session's current host: see session.h. */
int current_host(ProxySession *session, char **ret, Error *error);
