/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

/* This host's peers: chooses them from the fleet's list of hosts, configures the peer link for them, and
 * feeds the agent what arrives on it. */

#include "agent/config/config.h"
#include "agent/log/health.h"
#include "agent/loop/agent-handle.h"
#include "dbus/peer/peer-link.h"

/* Each is called after the agent has been fed the event. */
typedef struct PeersCallbacks {
        void (*up)(void *userdata, const char *peer);
        void (*message)(void *userdata, const char *peer, const void *record);
        /* The peer came up or went down, or its hello or its error changed. */
        void (*changed)(void *userdata, const char *peer);
        /* peer_link_own_name() has changed for that name. */
        void (*renamed)(void *userdata, const char *peer);
} PeersCallbacks;

typedef struct Peers Peers;

/* There are no peers until peers_configure(). */
Peers *peers_new(const AgentHandle *handle,
                 const Config *config,
                 Health *health,
                 const PeersCallbacks *callbacks,
                 void *userdata);
/* Waits for a DNS query until that time. Returns as workers_stop(). */
bool peers_stop(Peers *peers, usec_t deadline_usec);
void peers_free(Peers *peers);

/* The link to them, which lasts as long as `peers`. */
PeerLink *peers_link(const Peers *peers);

/* Applies a configuration, at the start and on every reload. What fails is reported as lacking, and tried
 * again. Returns an error only if that leaves older certificates in use. */
int peers_configure(Peers *peers, const Config *config, Error *error);
/* Returns false until DNS has answered. Until then, nothing that is kept about a host may be dropped. */
bool peers_are_known(const Peers *peers);
/* Sets what peers are told of this host's libvirt. */
void peers_set_libvirt(Peers *peers, const char *host_uuid, uint64_t version);

/* How a VM gets to a peer. TaskContext describes the fields. */
typedef struct PeerRoute {
        char *uri;
        char *observe_uri;
        char *address;
} PeerRoute;

/* Returns new strings, which peer_route_done() frees. */
PeerRoute peers_route(const Peers *peers, const char *peer);
void peer_route_done(PeerRoute *route);

/* Returns the numeric address that a migration to a connected peer would go to. */
const char *peer_migration_address(const PeerStatus *peer);
