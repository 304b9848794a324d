/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

/* A fleet of the agents that ship, one a host, on a simulated clock. Each knows only its own VMs and what
 * its neighbours' messages told it. The fleet carries their actions out, and decides nothing. */

#include "policy/reasons/consolidate/learned/training-hook.h"
#include "sim/fleet/accounting.h"
#include "sim/fleet/event-queue.h"
#include "sim/history/fleet-history.h"

typedef enum SimPolicy {
        POLICY_NONE, /* the agents learn and advise, and nobody listens */
        POLICY_LARS,
        POLICY_BLIND,   /* one lifetime curve for all VMs */
        POLICY_ORACLE,  /* the true lifetimes */
        POLICY_LEARNED, /* the network of the settings */
} SimPolicy;

extern const Names policy_names;

typedef struct FleetOptions {
        const Settings *settings; /* of every agent, with its net room; the policy sets the mode */
        SimPolicy policy;
        uint64_t seed;
        bool ignore_closed; /* the scheduler never hears of closings */
        bool drop_messages;
        bool full_knowledge;   /* for comparison: every host is every other's neighbour */
        double overcommit;     /* vCPUs of room for each CPU; 0 is 1 */
        double tail_index;     /* transfers overrun by a factor with this Pareto tail; 0 for never */
        FILE *events;          /* or NULL */
        FleetHistory *history; /* an empty one, which gets the agents' records; or NULL */
        usec_t begin_usec;     /* when the clock starts */
        usec_t offset_usec;    /* added to the log's times */

        /* Is shown each action of each agent; may be NULL. */
        void (*overhear)(void *userdata, const SimHost *host, const Action *action);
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
        SimHost *adviser;        /* whom it asks: the host of the last arrival */

        GArray *transfers;         /* hypervisor.c's own */
        usec_t transfers_usec;     /* until when their progress is counted */
        usec_t next_transfer_usec; /* when the first of them ends */
} Fleet;

Fleet *fleet_new(const FleetOptions *options);
void fleet_free(Fleet *fleet);
DEFINE_CLEANUP(Fleet *, fleet_free)

/* Adds empty hosts, named h0, h1 and so on, and returns the first of them. Without `rooms`, each has
 * the room that the settings give. */
SimHost *fleet_add_hosts(Fleet *fleet, const Resources *rooms, size_t count);

/* VMs that run when a trace begins are no rise in demand. So, as on real hosts, the agents start once those
 * are in place. */
void fleet_assembled(Fleet *fleet);

/* The host must have room, and `vm` must outlast the fleet. */
void fleet_start_vm(Fleet *fleet, SimHost *host, const TraceVm *vm);
void fleet_end_vm(Fleet *fleet, const TraceVm *vm);
void fleet_report_cpu(Fleet *fleet, const TraceVm *vm, double share);

/* Does all that is due before `time_usec`, and sets the clock to it. */
void fleet_run_until(Fleet *fleet, usec_t time_usec);

/* Ends the run, and finishes the chronicle. */
Score fleet_finish(Fleet *fleet);

/* Opens a closed host for an arrival that fits nowhere else. */
void fleet_force_open(Fleet *fleet, SimHost *host);

/* Tells `from` that `to` is up, unless one of them is off. */
void fleet_connect(Fleet *fleet, SimHost *from, const SimHost *to);

/* Feeds the host's agent one event, and carries out its actions. A host that is off misses it. */
void fleet_step(Fleet *fleet, SimHost *host, const Event *event);

/* What the agents' clocks show at a time of the trace. */
usec_t fleet_clock(const Fleet *fleet, usec_t time_usec);

static inline usec_t fleet_now(const Fleet *fleet) {
        return fleet->accounting.now_usec;
}

static inline SimHost *fleet_host(const Fleet *fleet, const char *name) {
        return g_hash_table_lookup(fleet->hosts_by_name, strempty(name));
}

static inline SimVm *fleet_guest(const Fleet *fleet, const char *id) {
        return g_hash_table_lookup(fleet->guests, strempty(id));
}
