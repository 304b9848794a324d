/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

/* The port on which this host accepts connections from its peers. */

#include "dbus/loop/budget.h"
#include "dbus/peer/net.h"

typedef struct PeerListener PeerListener;

/* Takes over the socket of a new connection. */
typedef void (*AcceptHandler)(void *userdata, int fd, const SocketAddress *address);

/* Returns a listener with no port open. Accepting is charged to the budget, and pauses while that is spent.
 */
PeerListener *peer_listener_new(sd_event *event, Budget *budget, AcceptHandler handler, void *userdata);
void peer_listener_free(PeerListener *listener);

/* Listens at this address and port from now on. Returns 0, or -errno and stays where it was. */
int peer_listener_open(PeerListener *listener, const char *address, uint16_t port, Error *error);
/* Closes the port, if it is open. */
void peer_listener_close(PeerListener *listener);
