/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

/* A client's subscriptions to events about VMs. Each is registered with every host, also with one that comes
 * later or returns, and each host numbers it in its own way. procedures.h describes the routes. */

#include "proxy/session/call.h"

Subscriptions *subscriptions_new(void);
void subscriptions_free(Subscriptions *subscriptions);

void route_subscribe(ProxyCall *call);
void route_unsubscribe(ProxyCall *call);

/* Takes a host's event, on its link's thread. It blocks while the client is far behind. */
void subscriptions_take_event(ProxySession *session, HostLink *link, const RpcMessage *event);
