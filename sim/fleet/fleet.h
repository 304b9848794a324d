/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

/* A simulated fleet: larsd's real agent on each host, with a simulated clock and network. Each agent knows
 * only its own VMs and what its neighbours' messages told it. The fleet carries out their actions, and
 * decides nothing. */

#include "policy/reasons/consolidate/learned/training-hook.h"
#include "sim/fleet/accounting.h"
#include "sim/fleet/event-queue.h"
#include "sim/history/fleet-history.h"

typedef enum SimPolicy {
        POLICY_NONE, /* the agents only advise, so nothing moves or closes */
        POLICY_LARS,
        POLICY_BLIND,   /* one lifetime curve for all VMs */
        POLICY_ORACLE,  /* the true lifetimes */
        POLICY_LEARNED, /* the neural network in the settings */
} SimPolicy;

extern const Names policy_names;

typedef struct FleetOptions {
        const Settings *settings; /* of every agent, with its net room; the policy sets the mode */
        SimPolicy policy;
        uint64_t seed;
        bool ignore_closed; /* the scheduler never hears of closings */
        bool drop_messages;
        bool unread;           /* nobody reads the agents' decisions */
        bool full_knowledge;   /* for comparison: every host is every other's neighbour */
        double overcommit;     /* vCPUs of room for each CPU; 0 is 1 */
        double tail_index;     /* transfers overrun by a factor with this Pareto tail; 0 for never */
        FILE *events;          /* or NULL */
        FleetHistory *history; /* an empty one, which gets the agents' records; or NULL */
        GArray *busy_seconds;  /* an empty one, which gets each host's part of the host time; or NULL */
        usec_t begin_usec;     /* when the clock starts */
        usec_t offset_usec;    /* added to the log's times */

        /* Called with each action of each agent. May be NULL. */
        void (*on_action)(void *userdata, const SimHost *host, const Action *action);
        void *userdata;
        TrainingHook training_hook; /* of every agent, in a training */
} FleetOptions;

typedef struct Fleet {
        FleetOptions options;
        Settings *settings;
        Random random;
        Accounting accounting; /* holds the clock */
        EventQueue queue;
        Actions actions;
        bool assembling; /* hosts wait for fleet_assembled() */

        GPtrArray *hosts; /* SimHost */
        GHashTable *hosts_by_name;
        GHashTable *guests;      /* by id */
        GPtrArray *waiting;      /* SimVm: for their hosts to boot */
        const TraceVm *arriving; /* while the scheduler asks for advice on it */
        SimHost *adviser;        /* whose agent it asks: the host of the last arrival */

        GArray *transfers;         /* hypervisor.c's own */
        usec_t transfers_usec;     /* until when their progress is counted */
        usec_t next_transfer_usec; /* when the first of them ends */
} Fleet;

/* Returns a fleet with no hosts. It copies the options and their settings. */
Fleet *fleet_new(const FleetOptions *options);
void fleet_free(Fleet *fleet);
DEFINE_CLEANUP(Fleet *, fleet_free)

/* Adds empty hosts, named h0, h1 and so on, and returns the first of them. Without `rooms`, each has
 * the room that the settings give. */
SimHost *fleet_add_hosts(Fleet *fleet, const Resources *rooms, size_t count);

/* Starts the agents that waited while `assembling` was set. VMs that already run when a trace begins must
 * not look like a rise in demand, so they are put in place first, as on real hosts. */
void fleet_assembled(Fleet *fleet);

/* Starts the VM on the host, which boots first if it is off. The host must have room, and `vm` must outlast
 * the fleet. */
void fleet_start_vm(Fleet *fleet, SimHost *host, const TraceVm *vm);
/* Ends the VM, and aborts its transfer if it has one. Does nothing unless it runs. */
void fleet_end_vm(Fleet *fleet, const TraceVm *vm);
/* Tells the agent of the VM's host what share of its vCPUs it uses. Does nothing unless it runs. */
void fleet_report_cpu(Fleet *fleet, const TraceVm *vm, double share);

/* Does all that is due before `time_usec`, and sets the clock to it. */
void fleet_run_until(Fleet *fleet, usec_t time_usec);

/* Ends the run, finishes the history if there is one, and returns the score. */
Score fleet_finish(Fleet *fleet);

/* Opens a closed host for an arrival that fits nowhere else. */
void fleet_force_open(Fleet *fleet, SimHost *host);

/* Tells `from` that `to` is up, unless one of them is off. */
void fleet_connect(Fleet *fleet, SimHost *from, const SimHost *to);

/* Feeds the host's agent one event, and carries out its actions. A host that is off misses it. */
void fleet_step(Fleet *fleet, SimHost *host, const Event *event);

/* Returns what the agents' clocks show at a time of the trace. */
usec_t fleet_clock(const Fleet *fleet, usec_t time_usec);

/* Returns the present time of the trace. */
static inline usec_t fleet_now(const Fleet *fleet) {
        return fleet->accounting.now_usec;
}

/* Returns the host of that name, or NULL. */
static inline SimHost *fleet_host(const Fleet *fleet, const char *name) {
        return g_hash_table_lookup(fleet->hosts_by_name, strempty(name));
}

/* Returns the VM with that id, even if it has ended, or NULL if it hasn't started. */
static inline SimVm *fleet_guest(const Fleet *fleet, const char *id) {
        return g_hash_table_lookup(fleet->guests, strempty(id));
}
