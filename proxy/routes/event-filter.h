/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

/* Sends a client its events, but holds back the lifecycle events of a VM while that moves. When the move has
 * ended, proxy/vms/lifecycle.h says which of them the client gets. One thread uses a filter, and it blocks.
 */

#include "proxy/session/session.h"

typedef struct EventFilter EventFilter;

/* It borrows the session. */
EventFilter *event_filter_new(ProxySession *session);
void event_filter_free(EventFilter *filter);
DEFINE_CLEANUP(EventFilter *, event_filter_free)

void event_filter_take(EventFilter *filter, const char *host, const RpcMessage *event);
/* Looks whether moves have ended. Call it a few times a second. */
void event_filter_review(EventFilter *filter);
