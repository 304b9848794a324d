/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

/* Which simulated host holds which VM, whatever the agents believe. Every change passes through here, so the
 * event log and the score can't disagree. */

#include <stdio.h>

#include "policy/agent.h"
#include "policy/fleet/neighbours.h"
#include "sim/trace/trace.h"

/* The time that a scheduler needs to learn that a host has opened. A VM that arrives sooner counts as having
 * forced it open. */
#define OPENING_NOTICE_USEC (30 * USEC_PER_SEC)

/* A simulated host, with its agent. */
typedef struct SimHost {
        Resources room;
        Resources used; /* a moving VM takes room on both its hosts */
        double load;
        size_t n_vms;
        bool closed;             /* as the scheduler sees it */
        bool maintenance;        /* it is closed, and can't be forced open */
        usec_t forced_usec;      /* until when an arrival counts as having forced it open */
        usec_t held_usec;        /* until when the scheduler keeps it open against its agent's wish */
        usec_t counted_usec;     /* until when its time is in the score */
        double busy_seconds;     /* its part of the score's host time */
        bool off;                /* or booting */
        usec_t off_usec;         /* when it went off */
        usec_t booted_usec;      /* when it will be up, or 0 unless it boots */
        size_t n_out, n_in;      /* transfers on its link */
        usec_t wake_usec;        /* when its agent wants to be woken */
        usec_t queued_wake_usec; /* the time of its earliest QUEUED_WAKE */
        Agent *agent;
        size_t index;
        GPtrArray *neighbours; /* SimHost, by rising index */
} SimHost;

/* A VM of the trace, once it has started. */
typedef struct SimVm {
        const TraceVm *vm;
        SimHost *host;     /* NULL once it has ended */
        SimHost *target;   /* during a transfer */
        SimHost *origin;   /* the source of its last transfer */
        bool paused;       /* it has arrived, and waits to be resumed */
        uint64_t move_id;  /* the move that it belongs to, or 0 */
        usec_t moved_usec; /* when its last transfer started, or USEC_INFINITY */
        double cpus;       /* its latest CPU reading */
} SimVm;

/* The totals of a run. */
typedef struct Score {
        double host_seconds;
        /* Summed over time and busy hosts: the share of one resource that is free while the other is too
         * scarce for the smallest VM. */
        double stranded_cpu_seconds;
        double stranded_memory_seconds;
        uint64_t peak_hosts;
        uint64_t arrivals;
        uint64_t forced_openings;
        uint64_t closings;
        uint64_t migrations; /* started */
        uint64_t moved_bytes;
        usec_t downtime_usec;       /* of the migrations, as the agents predicted it */
        uint64_t short_lived_moves; /* of VMs that were gone within an hour */
        uint64_t repeated_moves;    /* of VMs that had moved within the hour before */
        double off_seconds;         /* with the boots */
        uint64_t boots;
        uint64_t waiting_arrivals; /* for a host to boot */
        double waited_seconds;
        uint64_t model_decisions;    /* stored decisions that the model made */
        uint64_t fallback_decisions; /* that the rule made because the model couldn't be trusted */
        uint64_t work;               /* processor time spent, in units of about one delivered message */
} Score;

/* Returns what larsd minimises: the host time, plus a cost for each migration. */
static inline double score_objective_seconds(const Score *score, usec_t migration_cost_usec) {
        return score->host_seconds + (double) score->migrations * usec_to_seconds(migration_cost_usec);
}

typedef struct Accounting {
        Resources smallest; /* the least of each resource that a VM has had */
        FILE *events;       /* or NULL */
        usec_t offset_usec; /* added to the log's times */
        usec_t now_usec;
        size_t n_busy;
        Score score;
} Accounting;

/* Returns whether a VM of that size fits beside what the host holds. */
static inline bool host_has_room(const SimHost *host, Resources size) {
        return resources_fit(size, resources_sub(host->room, host->used));
}

/* Starts with a score of zero, and writes the log's header if there is a log. */
void accounting_init(Accounting *accounting, FILE *events, usec_t offset_usec);

/* Each of these changes the VM and its hosts, adds to the score, and writes a line of the log. This one puts
 * a new VM on a host. */
void accounting_place(Accounting *accounting, SimVm *guest, SimHost *host);
/* Takes a VM that has ended off its host. */
void accounting_exit(Accounting *accounting, SimVm *guest);
/* Takes room on the target, so that the VM counts on both hosts. */
void accounting_start_move(Accounting *accounting, SimVm *guest, SimHost *target);
/* Makes the target the VM's host, and frees the room on the source. */
void accounting_end_move(Accounting *accounting, SimVm *guest);
/* Frees the room on the target. */
void accounting_abort_move(Accounting *accounting, SimVm *guest);
/* Closes or opens the host to new VMs, unless it already is so. */
void accounting_set_closed(Accounting *accounting, SimHost *host, bool closed);

/* Brings the host's part of the score up to now. */
void accounting_count(Accounting *accounting, SimHost *host);
