/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

/* The Agent: what it knows of its host, its VMs, its peers and its moves. Every part of policy/ is handed
 * this, and may read it. Each member names the part that writes it, and what a part keeps to itself is
 * behind an opaque pointer.
 *
 * Code outside policy/ may read it between steps, and changes it only through events. */

#include "base/random.h"
#include "policy/core/event.h"
#include "policy/core/notice.h"
#include "policy/records/profile.h"
#include "policy/records/roll.h"

/* A peer that has been heard of. It stays in the list while it is down. */
typedef struct Peer {
        char *name;
        size_t index; /* in agent->peers */
        bool up;
        LinkInfo link;
        uint64_t reported_bytes_per_sec; /* the link's speed, before LinkSpeed= */
        Profile *profile;                /* or NULL */
        size_t summary_slot;             /* its place in agent->summaries plus one, or 0 */
} Peer;

/* The latest summary of a peer. Reviews walk all of these, so they lie side by side in memory. */
typedef struct PeerSummary {
        Peer *peer;
        const char *name;
        Summary *summary;
        usec_t received_usec;
} PeerSummary;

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

extern const Schema mover_record_schema;

/* What the higher parts have concluded about this host, for the lower ones to act on and to tell peers. The
 * members that a Summary has too are described there. */
typedef struct LocalStatus {
        /* By reasons/consolidate/ */
        HostState state;
        usec_t state_usec; /* since when */
        bool surplus;
        usec_t surplus_usec; /* since when it has been so, or not */
        bool emptying;
        bool joining;
        StrayArrivals closed_strays;
        StrayArrivals empty_strays;
        ForcedOpenings crowding;
        double stray_rate; /* how many new VMs a second the emptiest of the closed hosts would get */
        PastSavings savings;
        usec_t savings_usec; /* up to when those are counted */

        /* By fleet/forecast.c */
        usec_t forecast_usec; /* when the next three were computed */
        double price_seconds;
        double effort_seconds;
        double exit_seconds;

        /* By reasons/placement.c */
        LifeClass life_class;
        bool recycling;

        /* By reasons/drain.c */
        bool maintenance;
        bool draining;
        bool draining_dormant;    /* the drain takes shut-off and saved VMs too */
        usec_t recall_until_usec; /* until when peers are asked to send its VMs back */
        const GString *recalled;  /* the ids of those that are still away, with spaces between */
        Backlog backlog;          /* what is left of the drain */

        /* By power/ */
        bool sleeping; /* it has told its peers that it sleeps, and must be given no VM */
        bool waking;   /* a peer is being woken */

        /* By recovery/clearance.c */
        bool cleared;   /* since it booted, it has learned of every recovery of its VMs */
        bool listening; /* it isn't cleared, and its agent has only just started */
} LocalStatus;

typedef struct Agent Agent;

struct Agent {
        /* By agent.c */
        char *name;
        Settings *settings;
        Random random;
        usec_t now_usec;
        usec_t pace_usec; /* the least time between two reviews or summaries; it scales with MigrationCost=
                           */
        Actions *actions; /* during a step */
        bool host_up;     /* libvirt answers */
        bool started;     /* it has done so once, so the VMs are known */
        HostInfo host;
        char *store_error;  /* why the store can't be trusted, or NULL */
        GPtrArray *dormant; /* DormantVm */
        GPtrArray *peers;   /* Peer, in the order first heard of */
        GHashTable *peers_by_name;
        char **listed_peers; /* the names of all that are configured, heard of or not; NULL while unknown */
        char **own_names;    /* the words of EVENT_OWN_NAMES, or NULL; see agent_own_name() */
        void (*notify)(Agent *agent, const Notice *notice);
        /* Asks a move's reason whether it still wants the move, just before the transfer. */
        bool (*confirm_move)(Agent *agent, const Move *move, Error *why);
        /* Whether this host has won a dead host's VM in a recovery, and is starting it. May be NULL. */
        bool (*is_recovering)(const Agent *agent, const char *vm_id);

        /* By host/ */
        Resources room;   /* for VMs, when empty, less what stopped autostart VMs keep */
        Resources used;   /* by the VMs in `vms` */
        Resources booked; /* for VMs on their way here, or yet to be started */
        size_t n_bookings;
        GPtrArray *held_room; /* HeldRoom */
        GPtrArray *vms;       /* Vm, in order of arrival; a copy that a move hasn't handed over isn't one */
        GHashTable *vms_by_id;
        GPtrArray *stopped;     /* Life, of persistent VMs that may yet be started again */
        GPtrArray *annotations; /* AnnotationsEntry */
        GHashTable *annotations_by_id;

        /* By fleet/summaries.c */
        GArray *summaries; /* PeerSummary, in no order, of the peers that have sent a sane one */

        /* By fleet/absences.c */
        GHashTable *absences; /* of the peers that are away, by name; see absence_of() */

        /* By move/ */
        GPtrArray *moves; /* Move: open ones, and those done so lately that messages about them may come */
        MoverRecord *mover;

        /* By power/ */
        GPtrArray *sleepers;    /* Sleeper: the peers that may sleep, sorted by name */
        usec_t power_wake_usec; /* see power_due() */

        /* By recovery/returning.c */
        GHashTable *recovered; /* Recovery, by the id of its VM: the open ones of this host's own VMs */

        /* By roll/keeper.c */
        Roll *roll;             /* the latest, or NULL */
        usec_t roll_lease_usec; /* until when its runner counts as alive */

        /* By anyone */
        LocalStatus status;
        uint64_t last_token;      /* of a write to the store */
        usec_t mover_wake_usec;   /* when moves are next looked at; set it to 0 for this step */
        usec_t reasons_wake_usec; /* see agent_reasons_due() */

        /* Each is private to the file that defines the struct. */
        struct Duplicates *duplicates;
        struct HostLoad *load;
        struct Ledger *ledger;
        struct Clearance *clearance;
        struct Returning *returning;
        struct HeldStarts *held_starts;
        struct Leftovers *leftovers;
        struct Lifetimes *lifetimes;
        struct Scorecard *scorecard;
        struct MoveLimits *limits;
        struct Forecasts *forecasts;
        struct DemandHistory *demand_history;
        struct SummarySender *summary_sender;
        Profile *sent_profile;
        struct ScriptState *script;
        struct Decisions *decisions;
        struct PlacementState *placement;
        GPtrArray *room_searches;
        struct NameTurnBook *turn_book;
        GPtrArray *needs_inquiries;
        GPtrArray *needs_tasks;
        GHashTable *carried_media;
        GPtrArray *claims;
        GPtrArray *recovery_jobs;
        struct RecoveryMailbox *recovery_mailbox;
        struct Witness *witness;
        void *reason_states[REASON_COUNT];
        struct SleepAcks *sleep_acks;
        struct Reserve *reserve;
        struct OwnSleep *own_sleep;
        struct Waker *waker;
};

/* --- Lookups. Each returns NULL if there is none. --- */

Vm *agent_vm(const Agent *agent, const char *id);
Vm *agent_vm_by_name(const Agent *agent, const char *name_or_id);
const DormantVm *agent_dormant(const Agent *agent, const char *id);
/* The id of a VM that runs here or is dormant. */
const char *agent_vm_id(const Agent *agent, const char *name_or_id);
Peer *agent_peer(const Agent *agent, const char *name);
/* Returns what the host that is listed by this name calls itself. Hosts may list each other by different
 * aliases, so use it where all must agree, as in breaking a tie. It is only the host's word. */
const char *agent_own_name(const Agent *agent, const char *listed);
Move *agent_move(const Agent *agent, uint64_t id);
/* The VM's open move, in or out. Trials don't count. */
Move *agent_open_move(const Agent *agent, const char *vm_id);

static inline PeerSummary *agent_peer_summary(const Agent *agent, const Peer *peer) {
        return peer->summary_slot > 0 ? &g_array_index(agent->summaries, PeerSummary, peer->summary_slot - 1)
                                      : NULL;
}

/* Returns an empty profile if the peer has sent none. */
const Profile *profile_of(const Peer *peer);

/* A host as an operator sees it. Whether it can take a VM is for fleet/targets.h to say. */
typedef struct HostStatus {
        HostState state;
        Mode mode;
        Resources room;
        Resources used; /* with bookings */
        uint32_t n_vms;
        double price_seconds; /* the cheapest way to empty it, in host time */
} HostStatus;

/* Of this host if `peer` is NULL. A peer without a summary is HOST_UNKNOWN, and all zero. */
HostStatus host_status(const Agent *agent, const Peer *peer);

/* MigrationCost=, the scale on which moves pay. */
static inline double agent_migration_cost_seconds(const Agent *agent) {
        return usec_to_seconds(agent->settings->migration_cost_usec);
}

static inline bool agent_roll_is_running(const Agent *agent) {
        return agent->roll_lease_usec > agent->now_usec;
}

/* --- Telling the higher parts --- */

static inline void agent_notify(Agent *agent, Notice notice) {
        agent->notify(agent, &notice);
}

/* Something has changed that this host's forecast, state or summary may depend on. They are renewed within a
 * pace. `detail` names the VM or peer, and may be NULL. */
void agent_request_review(Agent *agent, Trigger trigger, const char *detail);

/* Something has changed that the reasons may depend on. They run before this step ends. */
void agent_wake_reasons(Agent *agent);

/* Returns whether the time `usec` has come. If not, the reasons will run then. */
bool agent_reasons_due(Agent *agent, usec_t usec);

/* Lowers `*due_usec` so that a job runs soon, but not within `paces` of `last_usec`, when it last ran. */
void agent_schedule(const Agent *agent, usec_t *due_usec, usec_t last_usec, unsigned paces);
