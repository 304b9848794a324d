/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

/* One host's agent, as a step function: an event goes in, and actions come out. It has no clock, socket,
 * file, thread or global, and its random numbers come from a seed. The daemon feeds it real events; the
 * simulators feed a fleet of them.
 *
 * Code outside policy/ may read these structs between steps, and changes them only through events. */

#include "base/random.h"
#include "policy/core/event.h"

typedef struct Duplicates Duplicates;
typedef struct PeerView PeerView;
typedef struct Planner Planner;
typedef struct Power Power;
typedef struct Profile Profile;
typedef struct Reasons Reasons;
typedef struct Scorecard Scorecard;

/* A peer that has been heard of. It stays in the list while it is down. */
typedef struct Peer {
        char *name;
        bool up;
        LinkInfo link;
        uint64_t reported_bytes_per_sec; /* the link's speed, before LinkSpeed= */
        Profile *profile;                /* or NULL */
        usec_t summary_usec;             /* when its last summary came */
        PeerView *view;                  /* the planner's own */
} Peer;

/* What the mover remembers across restarts. */
typedef struct MoverRecord {
        bool paused;
        bool fuse_blown;
        uint32_t failures; /* in a row */
        char *last_failure;
        /* The logarithm of actual over predicted, smoothed, for each Mechanism. */
        double duration_error[MECHANISM_COUNT];
        double downtime_error[MECHANISM_COUNT];
        /* Of the moves that took longer than predicted: how many, and the sum of the logarithms. Both fade.
         */
        double overruns;
        double overrun_logs;
} MoverRecord;

/* Who gets a free migration slot. Only a simulation chooses another than the first, for comparison. */
typedef enum SlotOrder {
        SLOT_ORDER_VIRTUAL_SIZE,
        SLOT_ORDER_FIRST_COME,
        SLOT_ORDER_EQUAL,
        SLOT_ORDER_SHORTEST,
} SlotOrder;

extern const Schema mover_record_schema;

/* What the operator's script has been told of this host. */
typedef struct ScriptState {
        unsigned state; /* a HostState */
        bool empty;
        bool busy; /* the script runs */
        usec_t retry_usec;
} ScriptState;

typedef struct Agent {
        char *name;
        Settings *settings;
        Random random;
        usec_t now_usec;
        Actions *actions; /* during a step */

        bool host_up;
        HostInfo host;
        char *store_error; /* why the store can't be trusted, or NULL */
        Resources room;    /* for VMs, when empty, less what stopped autostart VMs keep */
        Resources used;    /* by the VMs in `vms` */
        Resources booked;  /* for VMs on their way here, or yet to be started */
        size_t n_bookings;

        GPtrArray *vms; /* Vm, in order of arrival; a copy that a move hasn't handed over yet isn't one */
        GHashTable *vms_by_id;
        GPtrArray *stopped;     /* Life, of persistent VMs that may yet be started again */
        GPtrArray *dormant;     /* DormantVm */
        GPtrArray *annotations; /* AnnotationsEntry */
        GHashTable *annotations_by_id;

        GPtrArray *peers; /* Peer, in the order first heard of */
        GHashTable *peers_by_name;

        GPtrArray *moves; /* Move: open ones, and those done so lately that messages about them may come */
        MoverRecord *mover;
        usec_t mover_wake_usec;
        uint64_t last_token;

        Planner *planner;
        usec_t planner_wake_usec;
        Reasons *reasons;
        Power *power;
        Scorecard *scorecard;
        Duplicates *duplicates;
        ScriptState script;

        SlotOrder slot_order;
        bool drain_in_any_order; /* likewise for comparison: not the longest-lived first */
} Agent;

/* The seed must differ between the agents of a fleet, and between the starts of one: move ids come from it.
 */
Agent *agent_new(const char *name, const Settings *settings, uint64_t seed);
void agent_free(Agent *agent);
DEFINE_CLEANUP(Agent *, agent_free)

typedef struct Answer {
        uint64_t move_id; /* of the move or trial that a request began */
        uint64_t job_id;  /* of the drain or the search */
        Error error;
} Answer;

/* `now_usec` counts from 1970 and never goes back, except perhaps across a restart. Appends to `actions`.
 * Only EVENT_REQUEST can fail, or fills in `answer`, which may be NULL: -ENOENT for an unknown VM, peer or
 * move, -EPERM for a refusal, -EINVAL for bad terms, and -EBUSY for a hold that comes too late. */
int agent_step(Agent *agent, usec_t now_usec, const Event *event, Actions *actions, Answer *answer);

/* These give NULL if there is none. */
Vm *agent_vm(const Agent *agent, const char *id);
Vm *agent_vm_by_name(const Agent *agent, const char *name_or_id);
const DormantVm *agent_dormant(const Agent *agent, const char *id);
/* Of a VM that runs here or is dormant. */
const char *agent_vm_id(const Agent *agent, const char *name_or_id);
Peer *agent_peer(const Agent *agent, const char *name);
Move *agent_move(const Agent *agent, uint64_t id);

/* How much VMs without huge pages can have together, if huge pages make that less than the room. UINT64_MAX
 * if the host has none, or Memory= says what it has. */
uint64_t agent_ordinary_memory_bytes(const Agent *agent);

static inline Resources agent_free_room(const Agent *agent) {
        return resources_sub(agent->room, resources_add(agent->used, agent->booked));
}
