/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

/* What the operator's bus shows. One record serves as an object's properties, as an item in a list, and as
 * larsctl's JSON, so the three can't drift apart. All of it is public, and described in docs/bus.md. States
 * and other keywords are strings, so that an older larsctl shows a newer agent's. */

#include "base/record.h"
#include "base/units.h"

#define BUS_NAME "org.larsd.Agent1"
#define BUS_PATH "/org/larsd/Agent1"
#define BUS_INTERFACE BUS_NAME

#define BUS_ERROR_NOT_FOUND BUS_NAME ".NotFound"
#define BUS_ERROR_REFUSED BUS_NAME ".Refused"
#define BUS_ERROR_SILENT BUS_NAME ".Silent"
#define BUS_ERROR_UNREACHABLE BUS_NAME ".Unreachable"

/* As the subject of a query for ListVMs: have it checked whether each VM could move. */
#define SUBJECT_CHECK "check"

/* The most stored records that one call returns, which keeps every call short. */
#define HISTORY_PAGE_MAX 256U

/* Something that the agent needs and doesn't have. */
typedef struct ShownProblem {
        char *kind;    /* one word: "libvirt", "peers", "certificates", "hook", "store" */
        char *message; /* with the remedy */
} ShownProblem;

/* A VM that its host's record lists as breaking a rule, as suspended or as put away, and why. */
typedef struct ShownVmNote {
        char *vm_id;
        char *vm_name;
        char *detail;
} ShownVmNote;

/* A setting that restricts where or whether a VM moves. */
typedef struct ShownRule {
        char *key;
        char *value;
} ShownRule;

typedef struct ShownHost {
        /* In both shown_host_schema and shown_peer_schema. */
        char *name;
        char *version;
        char *mode;
        char *state;
        uint32_t vm_count;
        uint64_t vcpus;
        uint64_t memory_bytes;
        uint64_t used_vcpus;
        uint64_t used_memory_bytes;
        double price_seconds;
        char *host_uuid;
        char *migration_address;
        char *migration_uri;
        uint64_t libvirt_version;
        char *power;
        char *power_detail;
        usec_t asleep_since_usec;

        /* Only in shown_host_schema. */
        uint64_t booked_vcpus;
        uint64_t booked_memory_bytes;
        bool paused;
        bool fuse_blown;
        char *last_failure;
        uint32_t unsettled_moves;
        usec_t migration_cost_usec;
        uint32_t min_busy_hosts;
        bool has_fence_command;
        double idle_watts;
        char *energy_price;
        usec_t certificate_expires_usec;
        usec_t hook_called_usec;
        usec_t changed_usec; /* when a VM, a move, a decision or an absence last changed */
        char *peer_aliases;  /* LISTED=OWN, separated by spaces */
        char *peer_names;    /* separated by spaces */
        GPtrArray *lacks;    /* ShownProblem */
        bool maintenance;
        bool overloaded;
        char *lack_of_spares;
        GPtrArray *breaches;  /* ShownVmNote */
        GPtrArray *suspended; /* ShownVmNote */
        GPtrArray *put_away;  /* ShownVmNote */
        bool drain_blocked;
        GPtrArray *duplicates; /* policy/host/duplicates.h's Duplicate */
        char *guard_duplicates;
        GPtrArray *recovered_elsewhere; /* ShownVmNote */
        char *summary;                  /* empty from an older agent, which has no `attention` either */
        GPtrArray *attention;           /* attention.h's ShownAttention */

        /* Only in shown_peer_schema. */
        bool up;
        usec_t since_usec;
        char *address;
        char *error;
        char *absence; /* how it left, while it is down */
        double clock_ahead_seconds;
        uint64_t link_bytes_per_sec;
        uint64_t link_used_bytes_per_sec;
} ShownHost;

typedef struct ShownVm {
        char *id;
        char *name;
        char *group;
        uint64_t vcpus;
        uint64_t memory_bytes;
        bool persistent;
        bool paused;
        char *manager;
        char *settings_error;
        bool kept_apart;
        bool age_known;
        usec_t age_usec;
        usec_t remaining_p10_usec;
        usec_t remaining_p50_usec;
        usec_t remaining_p90_usec;
        char *basis; /* of that prediction; empty from an older agent */
        uint64_t history_vms;
        uint64_t history_group_vms;
        uint64_t history_declarations;
        usec_t declared_end_usec;
        double cpus;
        uint64_t resident_bytes;
        double disk_bytes_per_sec;
        double network_bytes_per_sec;
        double dirty_bytes_per_sec;
        char *verdict;
        char *target;
        char *move_id;
        GPtrArray *costs; /* policy/host/annotations.h's Cost */
        double charge_seconds;
        uint32_t disturbances;
        GPtrArray *rules; /* ShownRule */
        char *broken_rule;
        char *movable;
        char *blocker;
        char *homes; /* separated by spaces */
        char *summary;
        bool guess;
} ShownVm;

typedef struct ShownMove {
        char *id; /* in hex, since JSON's readers would round 64 bits */
        char *vm_id;
        char *vm_name;
        bool incoming;
        char *peer;
        char *reason;
        uint64_t decision_id;
        bool trial;
        char *mechanism;
        char *state;
        bool unsettled;
        char *outcome;
        char *refusal;
        char *detail;
        usec_t created_usec;
        usec_t started_usec;
        usec_t ended_usec;
        uint64_t bytes;
        usec_t duration_usec;
        usec_t downtime_usec;
        uint64_t predicted_bytes;
        usec_t predicted_duration_usec;
        usec_t predicted_downtime_usec;
        char *stage; /* NULL from larsd 0.1.0, which sends none of these four */
        char *summary;
        double progress; /* negative if the stage has no measure */
        bool cancellable;
} ShownMove;

#define JOB_DRAIN "drain"
#define JOB_ROOM "room"
#define JOB_RECOVER "recover"
#define JOB_START "start"

/* The name of a hold among a VM's costs starts with this, so that SetCost can't end a hold. */
#define HOLD_PREFIX "hold:"

/* A drain, a request for room, or a recovery. */
typedef struct ShownJob {
        char *id;
        char *kind;
        char *state;
        bool ended;
        usec_t done_usec;
        uint32_t moves;

        /* Of a drain. */
        usec_t started_usec;
        usec_t deadline_usec;
        bool dormant_too;
        char *fallback;
        GPtrArray *steps; /* ShownStep */

        /* Of a request for room. A start has the size, `host` and `detail` too. */
        uint64_t vcpus;
        uint64_t memory_bytes;
        uint32_t priority;
        char *host;
        double cost_seconds;
        uint32_t suspensions;
        usec_t held_until_usec;
        char *detail;

        /* Of a recovery, which also has started_usec, dormant_too, steps, host and detail. */
        char *warnings; /* sentences, one a line */
} ShownJob;

/* What a drain or a recovery has done or will do with one VM. */
typedef struct ShownStep {
        char *vm_id;
        char *vm_name;
        char *fate;
        char *target;
        usec_t start_usec;
        usec_t duration_usec;
        double end_chance;
        char *refusal;
        char *detail;
        uint32_t priority; /* only in a recovery */
        char *mechanism;   /* only of a move that a drain has yet to make */
} ShownStep;

/* A VM that a peer last reported. */
typedef struct ShownHolding {
        char *vm_id;
        char *name;
        bool running;
        char *definition;
        char *disks;
        char *state;
        bool described; /* the peer has said what a recovery needs to know */
        bool autostart;
        char *recovered_on;
        bool transient;
} ShownHolding;

/* Whether a VM could go to one peer, as far as is known without asking it. */
typedef struct ShownTarget {
        char *peer;
        char *refusal;
        char *detail;
        char *mechanism;
        usec_t duration_usec;
        usec_t downtime_usec;
        char *remedy;
} ShownTarget;

/* The chance that a VM still runs that long from now. */
typedef struct ShownSurvivalPoint {
        usec_t ahead_usec;
        double probability;
} ShownSurvivalPoint;

extern const Schema shown_problem_schema, shown_host_schema, shown_peer_schema, shown_vm_schema,
        shown_move_schema, shown_target_schema, shown_survival_point_schema, shown_vm_note_schema,
        shown_rule_schema, shown_job_schema, shown_step_schema, shown_holding_schema;

/* Returns whether the peer is asleep or still waking, so that its silence is expected. */
static inline bool peer_is_away(const ShownHost *peer) {
        return streq(peer->power, "asleep") || streq(peer->power, "waking");
}

/* Appends a ShownProblem to the list. */
void problems_add(GPtrArray **problems, const char *kind, const char *format, ...) _printf_(3, 4);
