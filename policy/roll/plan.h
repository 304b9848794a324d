/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

/* Plans the rest of a roll: which hosts go when and together, where their VMs go, how long it takes, and
 * what is in the way. The plan is made again before each batch, and binds no drain.
 *
 * The host with the fewest VMs goes first, since those may have to go to hosts that are yet to be drained.
 * From then on a host that is done has room for the next one's VMs, and drains prefer it. */

#include "policy/roll/facts.h"

/* A command's time can't be known before it has run, so this stands in until a host has come back. */
#define ROLL_RESTART_GUESS_USEC (10 * USEC_PER_MINUTE)

/* What the dry run of a drain has found out about one VM. */
typedef struct RollFinding {
        char *vm_id;
        usec_t move_usec; /* 0 if unknown */
        char *obstacle;   /* why it can't move, or NULL */
        Refusal refusal;
        bool put_away; /* a fallback takes care of that */
} RollFinding;

typedef struct RollOptions {
        uint64_t parallel;         /* the most hosts in a batch; 0 is 1 */
        bool no_return;            /* VMs stay where the drains put them */
        bool fallback;             /* any VM without a target is put away */
        usec_t within_usec;        /* the time left until the deadline, or 0 */
        const char *own_host;      /* it goes last and alone, since its reboot ends larsctl; may be NULL */
        const GPtrArray *findings; /* RollFinding; may be NULL */
} RollOptions;

/* What a host's turn does with one VM. */
typedef struct RollMove {
        char *vm_name;
        char *target; /* empty if it is put away */
        char *detail; /* why that is, or why it won't come home */
} RollMove;

typedef struct RollBlocker {
        char *vm_name; /* empty if the cause is the host's */
        char *detail;
} RollBlocker;

/* One host's turn. */
typedef struct RollStep {
        char *host;
        uint32_t batch;       /* from 1; the hosts of a batch go at once */
        usec_t start_usec;    /* from now */
        usec_t notice_usec;   /* for its drain; 0 for at once */
        usec_t duration_usec; /* until it is done */
        uint32_t migrations;  /* out and back */
        GPtrArray *moves;     /* RollMove */
        GPtrArray *blockers;  /* RollBlocker */

        /* Not shown. */
        usec_t drain_usec;   /* that its moves take */
        double end_weight;   /* how much it gains by notice */
        usec_t awaited_usec; /* from now, until the last of its declared VMs that ends within the roll has
                                ended */
} RollStep;

typedef struct RollPlan {
        GPtrArray *steps; /* RollStep, for the waiting hosts, in order; blocked ones as late as can be */
        uint32_t migrations;
        usec_t duration_usec;
        usec_t restart_usec; /* what it allows for each host's command and return */
        bool blocked;
} RollPlan;

extern const Schema roll_finding_schema, roll_move_schema, roll_blocker_schema, roll_step_schema,
        roll_plan_schema;

/* Returns a new record. `hosts` is a list of RollHost, of all hosts that answer, in the roll or not. */
RollPlan *roll_plan(const Roll *roll, const GPtrArray *hosts, const RollOptions *options);
