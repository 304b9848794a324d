/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

/* What hosts say to each other to find room. The host that was asked for room sends a RoomRequest for a
 * quote to all, and then one that claims the room to the cheapest. Each is answered with a RoomAnswer. */

#include "policy/settings/settings.h"

typedef enum SearchState {
        SEARCH_ASKING,   /* hosts are naming their price, or looking up what a new VM needs */
        SEARCH_CLEARING, /* the chosen host is moving or suspending VMs */
        SEARCH_HELD,
        SEARCH_QUOTED, /* the end of a dry run */
        SEARCH_FAILED,
} SearchState;

typedef enum RoomStep {
        ROOM_STEP_UNKNOWN,
        ROOM_STEP_QUOTE,
        ROOM_STEP_CLAIM,
        ROOM_STEP_RELEASE,
} RoomStep;

typedef struct RoomRequest {
        uint64_t id;
        RoomStep step;
        Resources size;
        uint32_t priority;
        usec_t hold_usec;
        VmSettings *vm; /* as in a RoomSearch */
        char *vm_name;  /* likewise; a claim replaces any other for that name, and a release frees it */
} RoomRequest;

typedef struct RoomAnswer {
        uint64_t id;
        SearchState state; /* any but SEARCH_ASKING */
        double cost_seconds;
        uint32_t moves;
        uint32_t suspensions;
        double gap; /* the share of the host that would stay free, or more than 1 if it asks for no VMs */
        char *detail;
} RoomAnswer;

extern const Names search_state_names, room_step_names;
extern const Schema room_request_schema, room_answer_schema;
