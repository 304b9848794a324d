/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

/* Tells peers which VMs this host holds and how they are defined, and stores what they say of theirs, so
 * that an operator can see and redefine what a dead host held. */

#include "agent/daemon.h"
#include "policy/move/message.h"

Rosters *rosters_new(Daemon *daemon);
void rosters_free(Rosters *rosters);

/* One of this host's domains. `entry` is NULL if it is gone. */
void rosters_update(Rosters *rosters, const char *vm_id, const RosterEntry *entry);
/* As last updated, or NULL. */
const RosterEntry *rosters_own(const Rosters *rosters, const char *vm_id);
/* Peers are told whether a paused copy belongs to a move. */
void rosters_move_changed(Rosters *rosters, const Move *move);
/* All domains have been reported. No Roster is sent before, since peers drop what it leaves out. */
void rosters_complete(Rosters *rosters);

/* What former peers held becomes history, and is pruned as such. */
void rosters_archive_former_peers(Rosters *rosters);

void rosters_peer_up(Rosters *rosters, const char *peer_name);
/* Returns false for a message that is neither a Roster nor a RosterEntry. */
bool rosters_receive(Rosters *rosters, const char *peer_name, const void *message);

/* A Tenant for each VM that a peer last said that it runs, valid until the next message. The caller frees
 * the array. */
GArray *rosters_running_vms(const Rosters *rosters);
