/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

/* Resolves a host's name on a thread, so that a slow DNS server can't block the event loop. */

#include <systemd/sd-event.h>

#include "dbus/peer/net.h"

typedef struct NameLookup NameLookup;

/* `address` is NULL if the lookup failed, and `failure` then says why. The callback may free the lookup. */
typedef void (*LookupDone)(void *userdata, const SocketAddress *address, const char *failure);

/* Starts a lookup, and returns 0 or -errno. If the name has several addresses, `attempt` picks one, so that
 * successive attempts try each in turn. */
int lookup_start(sd_event *event,
                 const char *host,
                 uint16_t port,
                 unsigned attempt,
                 LookupDone done,
                 void *userdata,
                 NameLookup **ret);
/* Frees the lookup. If it hasn't finished, its callback is never made. Accepts NULL. */
void lookup_free(NameLookup *lookup);
