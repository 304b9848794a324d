/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

/* Joins the peer link to the agent, and to the configuration. */

#include "agent/daemon.h"

/* Also makes daemon->link. */
Peers *peers_new(Daemon *daemon);
/* As workers_stop(). */
bool peers_stop(Peers *peers, usec_t deadline_usec);
void peers_free(Peers *peers);

/* At the start and on every reload. What fails is reported as lacking, and tried again. It is an
 * error only if that leaves older certificates in use. */
int peers_configure(Peers *peers, Error *error);
/* False until DNS has answered, and nothing that is kept about a host may be dropped until then. */
bool peers_are_known(const Peers *peers);
/* What peers are told of this host's libvirt. */
void peers_set_libvirt(Peers *peers, const char *host_uuid, uint64_t version);

/* How a VM gets to a peer. The fields are those of a TaskContext. */
typedef struct PeerRoute {
        char *uri;
        char *observe_uri;
        char *address;
} PeerRoute;

PeerRoute peers_route(const Peers *peers, const char *peer);
void peer_route_done(PeerRoute *route);

/* The numeric address that a migration to a connected peer would go to. */
const char *peer_migration_address(const PeerStatus *peer);
