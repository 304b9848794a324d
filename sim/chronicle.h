/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

/* What happened in a fleet, put together from the records that its agents store. Real and simulated agents
 * store the same ones, so a report needn't know which it has. All times are on the agents' clocks. */

#include "policy/records/decision.h"
#include "policy/records/vm.h"

typedef struct Span {
        usec_t from_usec, until_usec;
} Span;

/* A time during which no VM comes to a host or leaves it. */
typedef struct Tenancy {
        Span span;
        Resources used;
        size_t n_vms;
} Tenancy;

/* A decision to empty a host. */
typedef struct Promise {
        uint64_t decision_id;
        double benefit_seconds;
        double cost_seconds;
} Promise;

typedef struct Blocker {
        char *vm_id;
        char *vm_name;
        char *reason;
        bool lasting; /* it lies with the VM, and not with the room that peers happen to have */
} Blocker;

typedef struct HostLog {
        char *name;
        size_t index;
        Resources room;
        usec_t watched_usec; /* before this nothing is known of it */
        GPtrArray *lives;    /* Life */
        GArray *closings;    /* Span */
        GArray *naps;        /* Span: asleep, or booting */
        GArray *promises;    /* Promise, by rising id */
        GPtrArray *blockers; /* Blocker, as of the end */
        GArray *tenancies;   /* Tenancy, without gaps; from chronicle_finish() */
} HostLog;

/* A transfer that was started. The strings belong to the chronicle. */
typedef struct PastMove {
        usec_t time_usec;
        const HostLog *source;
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
typedef struct Emptying {
        GPtrArray *moves;       /* PastMove, in order of time */
        const Promise *promise; /* NULL for other reasons than consolidation, or if it is no longer stored */
        /* The time for which the host then stayed empty, while a VM that it gave up still ran. */
        double saved_seconds;
        bool saving; /* that is so at the end */
} Emptying;

typedef struct Chronicle {
        usec_t begin_usec, end_usec;
        GPtrArray *hosts;     /* HostLog */
        GArray *moves;        /* PastMove */
        GPtrArray *emptyings; /* Emptying, in order of time; from chronicle_finish() */
        GStringChunk *strings;
} Chronicle;

Chronicle *chronicle_new(void);
void chronicle_free(Chronicle *chronicle);
DEFINE_CLEANUP(Chronicle *, chronicle_free)

HostLog *chronicle_add_host(Chronicle *chronicle, const char *name, Resources room);
/* Copies the strings. */
void chronicle_add_move(Chronicle *chronicle, PastMove move);
void host_log_add_life(HostLog *host, const Life *life);
void host_log_add_nap(HostLog *host, Span nap);
/* Oldest first. Only those on consolidation count. */
void host_log_add_decision(HostLog *host, const Decision *decision);
/* From the decision in force, which may be NULL. */
void host_log_set_blockers(HostLog *host, const Decision *decision);

/* After the last record. What lies outside these times is left out of all figures. */
void chronicle_finish(Chronicle *chronicle, usec_t begin_usec, usec_t end_usec);

/* The part of a stay that lies within the chronicle. It may be empty. */
Span chronicle_stay(const Chronicle *chronicle, const Life *life);
double chronicle_busy_seconds(const Chronicle *chronicle);
/* Its room, or the most that it has held if whatever creates VMs overcommits further than larsd would. */
Resources host_log_proven_room(const HostLog *host);
Resources chronicle_largest_room(const Chronicle *chronicle);

/* The hosts that would be needed if VMs could be cut up, and moved for nothing: the mean over each of
 * `count` equal parts of the time. */
void chronicle_lower_bound(const Chronicle *chronicle, double *ret, size_t count);

/* Adds `value`, which holds during `span`, to the means of `count` equal parts of the time. */
void chronicle_spread(const Chronicle *chronicle, Span span, double value, double *means, size_t count);

static inline Resources resources_max(Resources a, Resources b) {
        return (Resources){ MAX(a.vcpus, b.vcpus), MAX(a.memory_bytes, b.memory_bytes) };
}

static inline Span chronicle_span(const Chronicle *chronicle) {
        return (Span){ chronicle->begin_usec, chronicle->end_usec };
}

static inline Span chronicle_watched(const Chronicle *chronicle, const HostLog *host) {
        return (Span){ MAX(chronicle->begin_usec, host->watched_usec), chronicle->end_usec };
}

static inline bool past_move_arrived(const PastMove *move) {
        return streq(move->outcome, name_of(&outcome_names, OUTCOME_MOVED));
}

static inline double span_seconds(Span span) {
        return usec_to_seconds(usec_sub(span.until_usec, span.from_usec));
}

static inline Span span_overlap(Span a, Span b) {
        return (Span){ MAX(a.from_usec, b.from_usec), MIN(a.until_usec, b.until_usec) };
}
