/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

/* Puts the methods of table.c on the bus, and takes each call through authorization to its handler. */

#include "dbus/operator/view/objects.h"

typedef struct MethodDispatcher MethodDispatcher;

/* Returns a dispatcher that serves peers' queries at once, and local calls once it is attached. The backend
 * and the objects must outlive it. */
MethodDispatcher *method_dispatcher_new(sd_event *event, const BusBackend *backend, BusObjects *objects);
void method_dispatcher_free(MethodDispatcher *dispatcher);

/* Exports the methods on a new connection. Returns 0 or -errno. */
int method_dispatcher_attach(MethodDispatcher *dispatcher, sd_bus *connection);
/* Drops the unanswered calls of the connection, which the caller is about to close. */
void method_dispatcher_detach(MethodDispatcher *dispatcher);

/* Answers the call that waits under this token, with an error if `failure` isn't NULL. */
void method_dispatcher_finish(MethodDispatcher *dispatcher, uint64_t token, const char *failure);
/* If the peer is now down, fails the calls that wait for it. */
void method_dispatcher_peer_changed(MethodDispatcher *dispatcher, const char *peer);
