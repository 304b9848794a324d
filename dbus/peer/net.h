/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

/* Non-blocking TCP sockets, and their addresses. */

#include <sys/socket.h>

#include "base/units.h"

typedef struct SocketAddress {
        struct sockaddr_storage storage;
        socklen_t length;
} SocketAddress;

/* Returns the address in numeric form, without the port. The caller frees it. */
char *address_to_string(const SocketAddress *address);

/* Calls getaddrinfo() with the flags and returns its code. Of several addresses it gives the one at `index`,
 * modulo their number. It blocks unless the flags include AI_NUMERICHOST; see lookup.h. */
int net_resolve(const char *host, uint16_t port, int flags, unsigned index, SocketAddress *ret);

/* Returns a listening socket, or -errno. An empty address means all of this host's. */
int net_listen(const char *numeric_address, uint16_t port, Error *error);
/* Returns a socket whose connection is still being made, or -errno. */
int net_connect(const SocketAddress *address);
