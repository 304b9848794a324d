/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

/* TCP and name resolution that never block the event loop, and its timers. */

#include <sys/socket.h>
#include <systemd/sd-event.h>

#include "base/units.h"

typedef struct SocketAddress {
        struct sockaddr_storage storage;
        socklen_t length;
} SocketAddress;

/* Numeric, without the port. The caller frees it. */
char *address_to_string(const SocketAddress *address);

/* These return a socket. The connection is still being made when net_connect() returns. */
int net_listen(const char *numeric_address, uint16_t port, Error *error);
int net_connect(const SocketAddress *address);

typedef struct NameLookup NameLookup;

/* `address` is NULL if the lookup failed. The callback may free the lookup. */
typedef void (*LookupDone)(void *userdata, const SocketAddress *address, const char *failure);

/* Of a name with several addresses, successive values of `turn` pick each in turn. */
int lookup_start(sd_event *event,
                 const char *host,
                 uint16_t port,
                 unsigned turn,
                 LookupDone done,
                 void *userdata,
                 NameLookup **ret);
/* Cancels it, if it isn't done. */
void lookup_free(NameLookup *lookup);
