/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

/* Connections to this host's libvirt. libvirtd serves only five calls at once for each, and queues the rest,
 * so every job borrows one for itself and none waits behind another's hanging call. Thread-safe. */

#include <libvirt/libvirt.h>

#include "agent/libvirt/virt.h"
#include "base/error.h"

typedef struct Connections Connections;

/* Opens nothing yet. */
Connections *connections_new(const char *uri);
void connections_free(Connections *connections);
const char *connections_uri(const Connections *connections);

/* Returns an idle connection or opens one, which blocks. Returns NULL if libvirt doesn't answer. */
virConnectPtr connections_borrow(Connections *connections, Error *error);
/* Keeps it for the next job or closes it, which blocks. Accepts NULL. */
void connections_return(Connections *connections, virConnectPtr connection);

/* Closes the connections that aren't borrowed. */
void connections_flush(Connections *connections);
