/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

/* A roster lists the VMs that a host has, with their definitions. This sends this host's roster to its peers
 * and stores theirs, so that an operator can see and redefine what a dead host had. */

#include "agent/loop/agent-handle.h"
#include "agent/store/store.h"
#include "dbus/peer/peer-link.h"
#include "policy/move/message.h"

typedef struct Rosters Rosters;

Rosters *rosters_new(const AgentHandle *handle, Store *store, PeerLink *link);
void rosters_free(Rosters *rosters);

/* Sets the entry for one of this host's domains, or removes it with NULL. Peers are told soon. */
void rosters_update(Rosters *rosters, const char *vm_id, const RosterEntry *entry);
/* Returns that entry, or NULL. */
const RosterEntry *rosters_own(const Rosters *rosters, const char *vm_id);
/* Set and return what is added to that entry as it is sent. It is NULL until it has been set. */
void rosters_set_restart_facts(Rosters *rosters, const char *vm_id, const RestartFacts *facts);
const RestartFacts *rosters_restart_facts(const Rosters *rosters, const char *vm_id);
/* Sends the entry of the move's VM again if it is paused, since peers are told whether a paused copy belongs
 * to a move. */
void rosters_move_changed(Rosters *rosters, const Move *move);
/* Says that every domain has its entry. No whole Roster is sent before, since peers drop what it omits. */
void rosters_complete(Rosters *rosters);

/* Turns the stored rosters of hosts that are no longer peers into history, which is pruned in time. */
void rosters_archive_former_peers(Rosters *rosters);

/* Starts sending that peer the whole roster. */
void rosters_peer_up(Rosters *rosters, const char *peer_name);
/* Takes a peer's Roster or RosterEntry, and stores it soon. Returns false for any other message. */
bool rosters_receive(Rosters *rosters, const char *peer_name, const void *message);

/* Reads the stored roster of that peer, with its definitions, and feeds EVENT_ROSTER_READ later. */
void rosters_read(Rosters *rosters, const char *peer_name, uint64_t token);

/* Returns a new array with a PeerVm for each VM that a peer last said that it runs. What those point to is
 * valid until the next message. */
GArray *rosters_running_vms(const Rosters *rosters);
/* Likewise for each VM of that name or UUID, active or not, and with this host's own. Returns NULL until the
 * roster of every listed peer has been read from the store. */
GArray *rosters_find(Rosters *rosters, const char *vm);
