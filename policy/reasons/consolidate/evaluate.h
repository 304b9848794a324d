/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

/* Whether this host moves its VMs away now, later or never, and how sure that is. */

#include "policy/reasons/consolidate/assignment.h"
#include "policy/reasons/consolidate/promises.h"

/* What an evaluation draws on, beside the agent. */
typedef struct Evaluator {
        FleetDemand *demand;
        LearnedPolicy learned;
        Promises promises;
        uint64_t draw_seed;
        bool unread;         /* see consolidate_set_unread() */
        usec_t retry_usec;   /* no new plan before this, since the last went wrong */
        JoiningPlan asked;   /* what the peers were last asked for */
        usec_t joining_usec; /* when the peers were last asked to join up their room */
        unsigned n_joinings; /* how often they have been since this host was last empty */
} Evaluator;

/* The result of one review, from which a Decision is made when one is wanted. */
typedef struct Evaluation {
        usec_t time_usec;
        Rationale rationale;
        ClosingRank rank;
        Payoff payoff;
        double promise_seconds; /* with a verdict to move; see promises.h */
        double risk_seconds;
        double probability; /* that staying is best */
        bool drawn;         /* those two are known */
        bool guessed;       /* the host is surplus, and some VM's predicted life is a guess */
        Opinion opinion;    /* the model's */
        bool by_model;      /* it was followed */
        bool asks_to_join;  /* the peers are to be asked now, for what the Evaluator holds */

        /* From Vm to Peer, or NULL. */
        GHashTable *targets;        /* with a verdict to move */
        GHashTable *shadow_targets; /* the model's, under Policy=shadow */
} Evaluation;

/* Returns a new evaluation. `before` is the rationale of the last. It may have dirty rates measured, and
 * asks the model. */
Evaluation evaluate(Agent *agent, Evaluator *evaluator, Rationale before);
void evaluation_done(Evaluation *evaluation);
/* Removes a VM that is about to be freed from the targets. */
void evaluation_forget_vm(Evaluation *evaluation, const Vm *vm);
/* Returns the name of the VM's peer in one of those two tables, or NULL. */
const char *evaluation_target_name(GHashTable *targets, const Vm *vm);

/* Fills in the probability and the risk, which takes many draws from the lifetime model. */
void evaluation_draw(const Agent *agent, const Evaluator *evaluator, Evaluation *evaluation);

/* Returns whether it is still right to start the moves that `evaluation` led to. */
bool evaluation_still_holds(const Agent *agent,
                            const Evaluator *evaluator,
                            const Evaluation *evaluation,
                            Error *why);

/* Return the first VM that can't move or is moving already, and the first that Rest= keeps here; or NULL. */
const Vm *first_blocked_vm(const Agent *agent);
const Vm *first_resting_vm(const Agent *agent);
