/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

/* What happened in a fleet, put together from the records that its agents store. Real and simulated agents
 * store the same ones, so a report needn't know which it has. All times are on the agents' clocks. */

#include "policy/records/decision.h"
#include "policy/records/vm.h"
#include "policy/settings/energy.h"

typedef struct TimeSpan {
        usec_t from_usec, until_usec;
} TimeSpan;

/* What a host holds during a time in which no VM comes or leaves. */
typedef struct Occupancy {
        TimeSpan span;
        Resources used;
        size_t n_vms;
} Occupancy;

/* What a decision to empty a host expected to save, and to cost. */
typedef struct ExpectedSaving {
        uint64_t decision_id;
        double benefit_seconds;
        double promise_seconds;
        double cost_seconds;
} ExpectedSaving;

/* A VM that can't be moved off its host, and why. */
typedef struct BlockedVm {
        char *vm_id;
        char *vm_name;
        char *reason;
        bool lasting; /* the cause is the VM itself, and not its peers' lack of room */
} BlockedVm;

typedef struct HostHistory {
        char *name;
        size_t index;
        Resources room;
        double idle_watts; /* 0 if unknown */
        EnergyPrice energy_price;
        usec_t watched_usec;      /* before this nothing is known of it */
        GPtrArray *lives;         /* Life */
        GArray *closings;         /* TimeSpan */
        GArray *sleeps;           /* TimeSpan: asleep, or booting */
        GArray *shutdowns;        /* TimeSpan: shut down, but not by larsd */
        GArray *expected_savings; /* ExpectedSaving, by rising id */
        GPtrArray *blockers;      /* BlockedVm, as of the end */
        GArray *occupancies;      /* Occupancy, without gaps; from fleet_history_finish() */
} HostHistory;

/* A transfer that was started. The strings belong to the FleetHistory. */
typedef struct PastMove {
        usec_t time_usec;
        const HostHistory *source;
        const char *target;
        const char *vm_id;
        const char *vm_name;
        const char *reason;
        const char *outcome;
        uint64_t decision_id; /* 0 for an operator's move */
        uint64_t bytes;
        usec_t predicted_usec, duration_usec;
} PastMove;

/* The moves of one decision, or one move of an operator. */
typedef struct MoveBatch {
        GPtrArray *moves;               /* PastMove, in order of time */
        const ExpectedSaving *expected; /* NULL unless it is a stored consolidation */
        /* The time for which the host then stayed empty, while a VM that it gave up still ran. */
        double saved_seconds;
        bool saving; /* the saving still goes on at the end */
} MoveBatch;

typedef struct FleetHistory {
        usec_t begin_usec, end_usec;
        GPtrArray *hosts;   /* HostHistory */
        GArray *moves;      /* PastMove */
        GPtrArray *batches; /* MoveBatch, in order of time; from fleet_history_finish() */
        GStringChunk *strings;
} FleetHistory;

FleetHistory *fleet_history_new(void);
void fleet_history_free(FleetHistory *history);
DEFINE_CLEANUP(FleetHistory *, fleet_history_free)

/* Adds a host with no records, and returns it. It belongs to the history. */
HostHistory *fleet_history_add_host(FleetHistory *history, const char *name, Resources room);
/* Adds the move, with copies of its strings. */
void fleet_history_add_move(FleetHistory *history, PastMove move);
/* Notes the host's IdleWatts= and EnergyPrice=. A value that the keys would refuse counts as unknown. */
void host_history_set_energy(HostHistory *host, double idle_watts, const char *energy_price);
/* Adds a copy of a VM's stay on the host. */
void host_history_add_life(HostHistory *host, const Life *life);
/* Adds a period in which the host was asleep or booting. */
void host_history_add_sleep(HostHistory *host, TimeSpan period);
/* Adds the time from a shutdown of the host until its agent was back. */
void host_history_add_shutdown(HostHistory *host, TimeSpan period);
/* Adds to the closings and the expected savings. Call it with the oldest decision first. It ignores all but
 * those on consolidation. */
void host_history_add_decision(HostHistory *host, const Decision *decision);
/* Notes the VMs that block the decision in force, which may be NULL. */
void host_history_set_blockers(HostHistory *host, const Decision *decision);

/* Computes the occupancies and the batches, after the last record. What lies outside these times is left out
 * of all figures. */
void fleet_history_finish(FleetHistory *history, usec_t begin_usec, usec_t end_usec);

/* Returns the part of a VM's stay that lies within the history. It may be empty. */
TimeSpan fleet_history_stay(const FleetHistory *history, const Life *life);

/* What the stored decisions to empty a host cost, promised and saved, all together. */
typedef struct SavingTotals {
        double cost_seconds;
        double benefit_seconds;
        double promised_seconds;
        double saved_seconds;
} SavingTotals;

SavingTotals fleet_history_savings(const FleetHistory *history);

/* Returns the host's room, or the most that it has held if that is more. */
Resources host_history_proven_room(const HostHistory *host);
/* Returns the largest proven room of any host, in each resource. */
Resources fleet_history_largest_room(const FleetHistory *history);

/* Gives the number of hosts that would be needed if VMs could be cut up, and moved for nothing: its mean
 * over each of `count` equal parts of the time. */
void fleet_history_lower_bound(const FleetHistory *history, double *ret, size_t count);

/* Adds `value`, which holds during `span`, to the means of `count` equal parts of the time. */
void fleet_history_spread(
        const FleetHistory *history, TimeSpan span, double value, double *means, size_t count);

/* One of equal parts of a host's time. All but `load` are shares of the part. */
typedef struct HostPart {
        double known; /* it has records, and wasn't shut down */
        double busy, closed, off;
        double load; /* its mean while the host was busy, from 0 to 1 */
} HostPart;

/* Cuts the host's time into `count` equal parts. */
void host_history_parts(const FleetHistory *history, const HostHistory *host, HostPart *ret, size_t count);

static inline Resources resources_max(Resources a, Resources b) {
        return (Resources){ MAX(a.vcpus, b.vcpus), MAX(a.memory_bytes, b.memory_bytes) };
}

static inline TimeSpan fleet_history_span(const FleetHistory *history) {
        return (TimeSpan){ history->begin_usec, history->end_usec };
}

/* Returns the part of the history for which the host has records. */
static inline TimeSpan fleet_history_watched(const FleetHistory *history, const HostHistory *host) {
        return (TimeSpan){ MAX(history->begin_usec, host->watched_usec), history->end_usec };
}

static inline bool past_move_arrived(const PastMove *move) {
        return streq(move->outcome, name_of(&outcome_names, OUTCOME_MOVED));
}

/* Returns 0 for a span that ends before it begins, as span_overlap() gives for spans that are apart. */
static inline double span_seconds(TimeSpan span) {
        return usec_to_seconds(usec_sub(span.until_usec, span.from_usec));
}

static inline TimeSpan span_overlap(TimeSpan a, TimeSpan b) {
        return (TimeSpan){ MAX(a.from_usec, b.from_usec), MIN(a.until_usec, b.until_usec) };
}
