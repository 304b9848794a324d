/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

/* Finds room somewhere in the fleet, for "larsctl make-room" and "larsctl place". Only a host knows what its
 * own VMs cost, so each is asked for its price, and the cheapest is told to clear the room. If it fails, the
 * next is. make-room.c is the side of the hosts that are asked. */

#include "policy/core/context.h"
#include "policy/reasons/name-turn.h"
#include "policy/reasons/needs-check.h"
#include "policy/reasons/room-protocol.h"

/* A request for room, on the host where it was made. */
typedef struct RoomSearch {
        uint64_t id;
        SearchState state;
        Resources size;
        uint32_t priority;
        bool dry_run;
        char *host;
        double cost_seconds;
        uint32_t moves;
        uint32_t suspensions;
        usec_t hold_usec;  /* for how long the room is held once it is clear */
        usec_t ended_usec; /* when it was held, quoted or given up */
        char *detail;      /* which VMs make way, or why there is no room */
        VmSettings *vm;    /* of the one new VM that is being placed, for which nothing makes way; or NULL */
        char *vm_name;     /* of that VM, if it has one */
} RoomSearch;

extern const Schema search_schema;

/* Returns NULL if there is no such search, or it ended long ago. Don't keep it beyond the next step. */
const RoomSearch *room_search(const Agent *agent, uint64_t id);
/* Likewise, oldest first; NULL past the last. */
const RoomSearch *room_search_at(const Agent *agent, size_t index);

/* Begins a search for options->size, for which VMs may be moved or suspended, and sets answer->job_id. */
int room_search_begin(Agent *agent, const RequestOptions *options, Answer *answer);
/* Where room is held for a new VM. */
typedef struct PlacedRoom {
        const char *host; /* NULL if nowhere */
        Resources size;
} PlacedRoom;

/* Returns the room that this host or a peer holds for a new VM of that name. It borrows the host's name. */
PlacedRoom room_search_find_placed(const Agent *agent, const char *vm_name);
/* Reserves room for a new VM on the first host in the list of names that still has enough free, in place of
 * any that is held for `vm_name`, which may be empty. If that is just what this host has asked for before,
 * it is still the same search. The host must also pass `check`, which is taken over and may be NULL.
 * Searches for one name or one `vm_id` take turns, as name-turn.h describes. */
int room_search_reserve(Agent *agent,
                        const RequestOptions *options,
                        const char *vm_name,
                        const char *vm_id,
                        const VmSettings *vm,
                        const GPtrArray *hosts,
                        NewVmCheck *check,
                        Answer *answer);
/* Ends a search, and frees any room that it holds. Returns -ENOENT for an unknown one. */
int room_search_release(Agent *agent, uint64_t id, Answer *answer);

/* Returns a new array for agent->room_searches. */
GPtrArray *room_searches_new(void);
/* Takes the answer of a peer, or of this host if `peer` is NULL. */
void room_search_answered(Agent *agent, const char *peer, const RoomAnswer *answer);
void room_search_turn_answered(Agent *agent, const char *peer, const NameTurnAnswer *answer);
/* Repeats requests, gives up on silent hosts, and forgets old searches. */
void room_searches_run(Agent *agent);
