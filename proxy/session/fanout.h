/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

/* The proxy's own calls to hosts, on a client's links. A fanout asks several at once and waits for them all.
 * It waits for a host for as long as that answers pings, so a busy host is heard and a silent one is not. */

#include "proxy/session/session.h"

typedef struct Fanout Fanout;

typedef struct HostAnswer {
        char *host;
        RpcMessage
                *reply; /* set by fanout_wait(); an error that is marked as unanswered for a silent host */
} HostAnswer;

Fanout *fanout_new(ProxySession *session);
void fanout_unref(Fanout *fanout);
DEFINE_CLEANUP(Fanout *, fanout_unref)
#define _cleanup_fanout_ _cleanup_(fanout_unrefp)

/* Sends a call that it does no harm to give up. It is one of the proxy's own, and is sent to a host once. */
void fanout_ask(Fanout *fanout, const char *host, const RpcMessage *call);
/* Sends it to every host of the fleet, but for `except` unless that is NULL. Fails only if the agent does.
 */
int fanout_ask_all(Fanout *fanout, const RpcMessage *call, const char *except, Error *error);
/* Sends it to every host that is unwatched. Most of those are dead, so they get little time. */
void fanout_ask_unwatched(Fanout *fanout, const RpcMessage *call);
/* Returns a HostAnswer for each call, in their order. The fanout owns them. */
const GPtrArray *fanout_wait(Fanout *fanout);

/* Asks one host, and returns its reply as fanout_wait() would. */
RpcMessage *host_ask(ProxySession *session, const char *host, const RpcMessage *call);
/* The same for a call that changes something. Once it is sent, it is awaited for as long as the link lasts.
 */
RpcMessage *host_command(ProxySession *session, const char *host, const RpcMessage *call);
/* Returns 0 if the host's libvirtd answers, and otherwise -EHOSTDOWN. */
int host_check(ProxySession *session, const char *host, Error *error);

/* Like session_link(), but a suspect must answer first, so that no call is left waiting for it. */
int host_link(ProxySession *session, const char *host, HostLink **ret, Error *error);

/* Sets the error to the text of a reply that is one. Returns -EHOSTDOWN if it is unanswered, or else -EIO.
 */
int reply_to_error(const RpcMessage *reply, Error *error);
