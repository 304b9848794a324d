/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

/* Calls whose reply waits until the daemon has made a change last. Whoever drains a host or holds a VM may
 * reboot or start a backup as soon as the call returns, so the change must be on disk by then. */

#include <systemd/sd-bus.h>

typedef struct DeferredReplies DeferredReplies;

DeferredReplies *deferred_replies_new(void);
void deferred_replies_free(DeferredReplies *replies);

/* Returns 0 if another call may wait, or else -errno with `error` set. Ask before making the change. */
int deferred_replies_check_limit(const DeferredReplies *replies, sd_bus_error *error);
/* Keeps the call, and returns the token that finishes it. Its reply will be the object path, or empty if
 * that is NULL. */
uint64_t deferred_replies_add(DeferredReplies *replies, sd_bus_message *call, const char *path);
/* Sends the reply, or an error if `failure` isn't NULL. An unknown token is ignored. */
void deferred_replies_finish(DeferredReplies *replies, uint64_t token, const char *failure);
/* Drops all calls without answering them. */
void deferred_replies_cancel(DeferredReplies *replies);
