/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* The names of a presence's fields, and what each stage of a move means for the VM's two copies. */

#include "policy/records/presence.h"

#include "base/alloc.h"

DEFINE_NAMES(presence_state_names,
             [PRESENCE_UNKNOWN] = "unknown",
             [PRESENCE_LEFT] = "left",
             [PRESENCE_DORMANT] = "dormant",
             [PRESENCE_ARRIVING] = "arriving",
             [PRESENCE_LEAVING] = "leaving",
             [PRESENCE_ACTIVE] = "active");

DEFINE_SCHEMA(presence_schema,
              Presence,
              STRING_FIELD("Host", Presence, host),
              STRING_FIELD("VMId", Presence, vm_id),
              STRING_FIELD("Name", Presence, name),
              ENUM_FIELD("State", Presence, state, presence_state_names),
              BOOL_FIELD("Active", Presence, active),
              BOOL_FIELD("Persistent", Presence, persistent),
              BOOL_FIELD("FirstHand", Presence, first_hand),
              STRING_FIELD("MovingTo", Presence, moving_to),
              STRING_FIELD("RecoveredOn", Presence, recovered_on),
              BOOL_FIELD("HostClosed", Presence, host_closed));

Presence *presence_elsewhere(const Presence *presence, const char *host, PresenceState state) {
        return record_from(&presence_schema,
                           &(Presence){ (char *) host,
                                        presence->vm_id,
                                        presence->name,
                                        state,
                                        presence->active,
                                        presence->persistent });
}

Presence *
presence_apply_move(Presence *own, const char *peer, bool incoming, MoveState state, bool started) {
        /* A move can wait long for its turn. Until then it only reads the VM, and a change cancels it. */
        bool touches = started || state == MOVE_STARTING;

        if (touches)
                set_string(&own->moving_to, incoming ? own->host : peer);

        if (incoming && (state == MOVE_ADOPTING || state == MOVE_DONE)) {
                own->state = PRESENCE_ACTIVE;
                return presence_elsewhere(own, peer, PRESENCE_LEFT);
        }
        if (incoming) {
                own->state = PRESENCE_ARRIVING;
                return presence_elsewhere(own, peer, PRESENCE_LEAVING);
        }

        own->state = state == MOVE_COMMITTING ? PRESENCE_LEFT : PRESENCE_LEAVING;
        return touches ? presence_elsewhere(own, peer, PRESENCE_ARRIVING) : NULL;
}

char *presences_to_string(const GPtrArray *presences) {
        GString *text = g_string_new(NULL);

        LIST_FOREACH(const Presence, presence, presences)
                g_string_append_printf(
                        text, "%s%s (%s)", presence_index > 0 ? ", " : "", presence->host, presence->vm_id);
        return g_string_free(text, false);
}
