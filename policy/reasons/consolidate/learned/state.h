/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

/* The learned policy's state within the planner, and what its parts offer it. docs/learning.md gives the
 * reasons.
 *
 *   network.c     scores, and their gradients
 *   model-file.c  a network as text
 *   trend.c       the recent course of the fleet's demand
 *   scene.c       what the network is shown
 *   counsel.c     asking it, and not trusting it blindly
 *   account.c     what its moves have cost and saved */

#include "policy/lifetime/worth.h"
#include "policy/reasons/consolidate/learned/training-hook.h"
#include "policy/records/decision.h"

typedef struct Judgement Judgement;
typedef struct Seat Seat;

#define TREND_SPANS 4

/* Of one resource, in hosts. */
typedef struct Trend {
        double pending;           /* the change that the rest doesn't hold yet */
        double rise[TREND_SPANS]; /* over its mean in ever longer spans */
        double fall;              /* from its recent peak */
        double unrest;            /* the sum of recent squared changes */
} Trend;

/* Why the hand-made rule decides although there is to be a model. */
typedef enum Fallback {
        FALLBACK_NONE,
        FALLBACK_NO_MODEL,
        FALLBACK_RANGE,
        FALLBACK_NOT_FINITE,
        FALLBACK_LOSS,
} Fallback;

/* What the model makes of a surplus host. */
typedef struct Opinion {
        bool given;
        bool move;
        double score; /* of emptying the host now, where waiting scores 0 */
        Fallback fallback;
        Input input; /* for FALLBACK_RANGE */
        double value;
} Opinion;

/* What this host has gained by the model that it runs. It is stored. */
typedef struct Account {
        uint64_t model; /* from its checksum */
        double balance_seconds;
        usec_t barred_usec; /* until when the rule decides, after a loss */
        bool not_finite;
} Account;

extern const Schema account_schema;

/* The model's last emptying of this host, which may still be saving time. */
typedef struct Stake {
        usec_t time_usec; /* 0 for none */
        double busy[GRID_POINTS];
        double cost_seconds; /* of each of its moves */
        size_t n_busy;       /* hosts, before it */
} Stake;

typedef struct Learned {
        TrainingHook training_hook;
        FeatureGraph *features; /* made when it is first needed */
        Trend vcpus, memory;
        usec_t trend_usec;

        Stake stake;
        usec_t account_usec; /* until when the account is made up */
        usec_t grace_usec;   /* until when holding back moves that the rule would make is free; or 0 */
} Learned;

/* trend.c */
void trend_change(Agent *agent, Resources from, Resources to);
void trend_update(Agent *agent);

/* scene.c. The first, after closing_rank(), also makes the candidates: to wait, and to empty the host. */
void features_show_host(Agent *agent, const Judgement *judgement);
/* `scores` are the rule's for each seat, lower for better, and infinite where the VM may not go. */
void features_show_targets(Agent *agent, const Vm *vm, const double *scores);

/* counsel.c */
Opinion counsel_on_emptying(Agent *agent, const Judgement *judgement);
/* After an opinion was given. NULL if the VM may go nowhere, or the model can't be trusted. */
Seat *counsel_on_target(Agent *agent, const Vm *vm, const double *scores);
/* Fills in the decision's words on the model. */
void counsel_explain(const Agent *agent, Decision *decision);
/* Would they now say something else than the decision does? */
bool counsel_has_news(const Agent *agent, const Opinion *before);

/* account.c */
/* Before each review. */
void account_update(Agent *agent);
/* Before the model is asked. By then its last emptying has had its time to pay. */
void account_judge(Agent *agent);
/* After each review. */
void account_review(Agent *agent);
void account_move_started(Agent *agent);
Fallback account_fallback(const Agent *agent);
