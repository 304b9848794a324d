/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

/* The learned policy: asks the network, and checks that its answer can be trusted. It only ever picks among
 * actions that the hand-made rule could have picked too, and the mover checks those as it does any other. */

#include "policy/reasons/consolidate/learned/account.h"
#include "policy/reasons/consolidate/learned/features.h"
#include "policy/reasons/consolidate/learned/training-hook.h"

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
        NetworkInput input; /* for FALLBACK_RANGE */
        double value;
} Opinion;

/* All zero at first. */
typedef struct LearnedPolicy {
        TrainingHook training_hook;
        FeatureGraph *features; /* made when it is first needed */
        Trends trends;
        ModelAccount account;
} LearnedPolicy;

void learned_done(LearnedPolicy *learned);

/* Returns why the model wouldn't be asked now, although Policy= names it. */
Fallback learned_fallback(const Agent *agent, const LearnedPolicy *learned);

/* Asks whether to empty the host now. No opinion is given under Policy=rule, or with a fallback. */
Opinion learned_ask_about_emptying(const Agent *agent, LearnedPolicy *learned, const SurplusHost *host);
/* After an opinion was given, with the arguments of features_for_targets(): returns the model's target for
 * the VM, or NULL if it may go nowhere or the model can't be trusted. */
Peer *learned_choose_target(const Agent *agent,
                            LearnedPolicy *learned,
                            const GPtrArray *hosts,
                            const Vm *vm,
                            const double *scores);

/* Fills in what a decision says about the model. `followed` tells whether the opinion was acted on. */
void learned_explain(const Agent *agent,
                     const LearnedPolicy *learned,
                     const Opinion *opinion,
                     bool followed,
                     Decision *decision);
/* Returns whether that would be news after the opinion `before`, and so is worth a decision of its own. */
bool opinion_is_news(const Opinion *opinion, bool followed, const Opinion *before);
