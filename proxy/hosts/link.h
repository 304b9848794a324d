/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

/* One client's connection to one host's libvirtd. A thread of its own dials, and then reads. Any thread may
 * send. A link that has ended stays so, and its owner makes a new one. */

#include "proxy/rpc/message.h"

typedef struct HostLink HostLink;

/* These are called on the link's thread. */
typedef struct HostLinkCallbacks {
        /* An event, or a part of a stream. */
        void (*message)(void *userdata, HostLink *link, const RpcMessage *message);
        /* The last call. Every handler has had its reply by now. */
        void (*ended)(void *userdata, HostLink *link, const char *why);
} HostLinkCallbacks;

/* Gets the host's reply, or an error that is marked as unanswered. It is called once, on any thread, perhaps
 * before link_call() returns. No later message of the host is handled until it returns. */
typedef void (*ReplyHandler)(void *userdata, const RpcMessage *reply);

/* Starts to dial, and to open the connection with these VIR_CONNECT_ flags. Returns NULL if there is no
 * thread for it. */
HostLink *
link_new(const char *host, const char *uri, int flags, const HostLinkCallbacks *callbacks, void *userdata);
HostLink *link_ref(HostLink *link);
/* Accepts NULL. */
void link_unref(void *link);
DEFINE_CLEANUP(HostLink *, link_unref)
#define _cleanup_link_ _cleanup_(link_unrefp)

/* Hangs up. A link that is still dialling finishes that first, to learn whether the host answers. */
void link_close(HostLink *link);

const char *link_host(const HostLink *link);
bool link_is_open(HostLink *link);
bool link_has_ended(HostLink *link);

/* Sends a call, once the link is open. If it `only_reads`, it is given up when the host has been silent for
 * a few seconds. Otherwise it waits for as long as the link lasts. */
void link_call(
        HostLink *link, const RpcMessage *call, bool only_reads, ReplyHandler handler, void *userdata);
/* Sends a part of a stream. It blocks while the host doesn't read. */
void link_send(HostLink *link, const RpcMessage *message);

/* Pings the host unless it owes a sign of life already, and returns for how long it has owed one. A host
 * that is busy with a call still answers pings. */
usec_t link_probe(HostLink *link);
