/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

/* The model's account on this host, in host time, by which a model that loses is set aside. Its moves are
 * charged their cost, and credited with the time for which the host would have stayed busy, while the fleet
 * does without it. Holding back moves that the rule would make is charged too, once it has lasted longer
 * than they would have cost. */

#include "policy/core/context.h"
#include "policy/lifetime/payoff.h"

/* The part that is stored. */
typedef struct ModelBalance {
        uint64_t model; /* from its checksum */
        double balance_seconds;
        usec_t barred_usec; /* until when the rule decides, after a loss */
        bool not_finite;    /* the model has given a score that is no finite number */
} ModelBalance;

extern const Schema model_balance_schema;

/* The model's last emptying of this host, which may still be saving time. */
typedef struct PastEmptying {
        usec_t time_usec;         /* 0 for none */
        double busy[GRID_POINTS]; /* the chance that the host would still hold a VM without it */
        double cost_seconds;      /* of each of its moves */
        size_t n_busy;            /* hosts, before it */
} PastEmptying;

/* All zero at first. */
typedef struct ModelAccount {
        ModelBalance balance;
        PastEmptying emptying;
        usec_t counted_usec; /* until when the balance is made up */
        usec_t grace_usec;   /* until when holding back moves that the rule would make is free; or 0 */
} ModelAccount;

/* What a review has come to by following the model. All zero if it didn't follow it. */
typedef struct ModelVerdict {
        bool held_back; /* the rule would have emptied the host */
        bool empties;
        double cost_seconds; /* of emptying it */
        size_t n_busy;       /* hosts */
} ModelVerdict;

/* Before each review: makes the balance up to now, or starts it afresh for a new model or a new try. */
void account_update(const Agent *agent, ModelAccount *account);
/* Before the model is asked: bars it if it is too deep in debt. By then its last emptying has had time to
 * pay. */
void account_bar_if_in_debt(const Agent *agent, ModelAccount *account);
/* After each review. */
void account_note_verdict(const Agent *agent, ModelAccount *account, const ModelVerdict *verdict);
/* Charges one of the moves of the model's last emptying. */
void account_charge_move(ModelAccount *account);
