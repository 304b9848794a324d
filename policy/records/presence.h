/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

/* What an agent knows of one host's copy of a VM. The bus shows it, and docs/bus.md describes the fields. */

#include "policy/records/move.h"

/* Of several copies of a VM, the one that comes last here counts. */
typedef enum PresenceState {
        PRESENCE_UNKNOWN, /* only in the record without a VM: the host's libvirt doesn't answer */
        PRESENCE_LEFT,    /* handed over, though its definition may yet have to be removed */
        PRESENCE_DORMANT,
        PRESENCE_ARRIVING,
        PRESENCE_LEAVING, /* for which it may have been saved or shut down */
        PRESENCE_ACTIVE,
} PresenceState;

typedef struct Presence {
        char *host;
        char *vm_id;
        char *name;
        PresenceState state;
        bool active;
        bool persistent;
        bool first_hand; /* the host says so itself; otherwise it comes from a roster or a move */
        char *moving_to;
        char *recovered_on;
        bool host_closed; /* known only at first hand */
} Presence;

extern const Schema presence_schema;

/* Takes a first-hand presence of a VM that has an open move with `peer`, and sets its state and its target.
 * Returns a new record of what that implies for the peer, or NULL. `started` is whether the transfer has
 * begun. */
Presence *presence_apply_move(Presence *own, const char *peer, bool incoming, MoveState state, bool started);

/* Returns a new second-hand record of the same VM on another host. */
Presence *presence_elsewhere(const Presence *presence, const char *host, PresenceState state);

/* Returns the hosts and UUIDs of a list of Presence as new text, for a message. */
char *presences_to_string(const GPtrArray *presences);
