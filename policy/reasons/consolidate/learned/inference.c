/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* Asks the network, and checks that its answer can be trusted. It only ever picks among actions that the
 * planner could have picked by itself, and the mover checks those as it does any other. */

#include <math.h>

#include "base/alloc.h"
#include "policy/reasons/consolidate/state.h"

/* Inputs lie between -1 and 1. One may leave the range of the training by this much. */
#define RANGE_MARGIN 0.1

typedef struct RangeCheck {
        const Network *network;
        Opinion *opinion;
} RangeCheck;

static void check_range(void *userdata, Input input, double value) {
        const RangeCheck *check = userdata;

        if (!(value >= check->network->low[input] - RANGE_MARGIN &&
              value <= check->network->high[input] + RANGE_MARGIN))
                *check->opinion = (Opinion){ .fallback = FALLBACK_RANGE, .input = input, .value = value };
}

/* Gives the chosen candidate, or NULL with the fallback in `opinion`. */
static const ScoredAction *choose(Agent *agent, Opinion *opinion) {
        Learned *learned = &agent->planner->learned;
        const Network *network = agent->settings->network;
        FeatureGraph *features = learned->features;
        size_t index = features_score(features, network);

        if (learned->training_hook.choose)
                return &g_array_index(
                        features->candidates,
                        ScoredAction,
                        learned->training_hook.choose(learned->training_hook.userdata, agent, features));

        ARRAY_FOREACH(const ScoredAction, candidate, features->candidates)
                if (!isfinite(candidate->score)) {
                        agent->planner->memo.account.not_finite = true;
                        *opinion = (Opinion){ .fallback = FALLBACK_NOT_FINITE };
                }
        if (opinion->fallback == FALLBACK_NONE)
                features_visit(features, check_range, &(RangeCheck){ network, opinion });
        return opinion->fallback == FALLBACK_NONE ? &g_array_index(features->candidates, ScoredAction, index)
                                                  : NULL;
}

Opinion counsel_on_emptying(Agent *agent, const Judgement *judgement) {
        account_judge(agent);

        Opinion opinion = { .fallback = account_fallback(agent) };

        if (agent->settings->policy == DECISION_POLICY_RULE || opinion.fallback != FALLBACK_NONE)
                return opinion;

        features_show_host(agent, judgement);

        FeatureGraph *features = agent->planner->learned.features;
        features_embed(features, agent->settings->network);

        const ScoredAction *chosen = choose(agent, &opinion);
        if (chosen)
                opinion = (Opinion){ true,
                                     !chosen->waits,
                                     g_array_index(features->candidates, ScoredAction, 1).score };
        return opinion;
}

Seat *counsel_on_target(Agent *agent, const Vm *vm, const double *scores) {
        features_show_targets(agent, vm, scores);
        if (agent->planner->learned.features->candidates->len == 0)
                return NULL;

        const ScoredAction *chosen = choose(agent, &(Opinion){ 0 });
        return chosen ? &g_array_index(agent->planner->seats, Seat, chosen->host) : NULL;
}

static char *explain_fallback(const Agent *agent, const Opinion *opinion) {
        const Network *network = agent->settings->network;
        const Account *account = &agent->planner->memo.account;

        switch (opinion->fallback) {
        case FALLBACK_NO_MODEL:
                return xasprintf("there is no model. %s", strempty(agent->settings->network_error));
        case FALLBACK_RANGE:
                return xasprintf(
                        "the model's input %s is %.2f, and it was trained on %.2f to %.2f. Train it on this "
                        "fleet's history, with its MigrationCost=.",
                        name_of(&input_names, (int) opinion->input),
                        opinion->value,
                        network->low[opinion->input],
                        network->high[opinion->input]);
        case FALLBACK_NOT_FINITE:
                return xstrdup("the model gave a score that is no finite number. Train another.");
        default:
                return xasprintf(
                        "the model's moves and waits on this host cost %s more than they saved. It gets "
                        "another try in %s.",
                        FORMAT_DURATION(usec_from_seconds(-account->balance_seconds)),
                        FORMAT_DURATION(usec_sub(account->barred_usec, agent->now_usec)));
        }
}

void counsel_explain(const Agent *agent, Decision *decision) {
        const Judgement *judgement = &agent->planner->judgement;
        const Opinion *opinion = &judgement->opinion;
        _cleanup_free_ char *detail = NULL;

        if (opinion->fallback != FALLBACK_NONE) {
                _cleanup_free_ char *reason = explain_fallback(agent, opinion);

                detail = xasprintf("The hand-made rule decides, since %s", reason);
        } else if (opinion->given)
                detail = xasprintf(
                        "The model %s: it scores emptying this host now at %+.2f, against 0 for waiting.",
                        judgement->by_model ? "decides"
                        : opinion->move     ? "would move"
                                            : "would wait",
                        opinion->score);

        decision->policy = judgement->by_model ? DECISION_POLICY_LEARNED : DECISION_POLICY_RULE;
        set_string(&decision->model_verdict,
                   opinion->given ? name_of(&verdict_names, opinion->move ? VERDICT_MOVE : VERDICT_WAIT)
                                  : NULL);
        set_string(&decision->model_detail, detail);
}

bool counsel_has_news(const Agent *agent, const Opinion *before) {
        const Opinion *opinion = &agent->planner->judgement.opinion;

        if (opinion->given)
                return before->fallback != FALLBACK_NONE ||
                       (!agent->planner->judgement.by_model &&
                        (!before->given || opinion->move != before->move));
        return opinion->fallback != FALLBACK_NONE && opinion->fallback != before->fallback;
}
