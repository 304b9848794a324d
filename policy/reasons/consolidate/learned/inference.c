/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* Runs the network, and falls back on the rule where it can't be trusted. */

#include "policy/reasons/consolidate/learned/inference.h"

#include <math.h>

#include "base/alloc.h"

/* Inputs lie between -1 and 1. One may leave the range of the training by this much. */
#define RANGE_MARGIN 0.1

typedef struct RangeCheck {
        const Network *network;
        Opinion *opinion;
} RangeCheck;

static void check_range(void *userdata, NetworkInput input, double value) {
        const RangeCheck *check = userdata;

        if (!(value >= check->network->low[input] - RANGE_MARGIN &&
              value <= check->network->high[input] + RANGE_MARGIN))
                *check->opinion = (Opinion){ .fallback = FALLBACK_RANGE, .input = input, .value = value };
}

/* Gives the chosen candidate, or NULL with the fallback in `opinion`. */
static const ScoredAction *choose(const Agent *agent, LearnedPolicy *learned, Opinion *opinion) {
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
                        learned->account.balance.not_finite = true;
                        *opinion = (Opinion){ .fallback = FALLBACK_NOT_FINITE };
                }
        if (opinion->fallback == FALLBACK_NONE)
                features_visit(features, check_range, &(RangeCheck){ network, opinion });
        return opinion->fallback == FALLBACK_NONE ? &g_array_index(features->candidates, ScoredAction, index)
                                                  : NULL;
}

void learned_done(LearnedPolicy *learned) {
        features_freep(&learned->features);
}

Fallback learned_fallback(const Agent *agent, const LearnedPolicy *learned) {
        if (agent->settings->policy == DECISION_POLICY_RULE || learned->training_hook.choose)
                return FALLBACK_NONE;
        if (!agent->settings->network)
                return FALLBACK_NO_MODEL;
        if (learned->account.balance.not_finite)
                return FALLBACK_NOT_FINITE;
        return learned->account.balance.barred_usec != 0 ? FALLBACK_LOSS : FALLBACK_NONE;
}

Opinion learned_ask_about_emptying(const Agent *agent, LearnedPolicy *learned, const SurplusHost *host) {
        account_bar_if_in_debt(agent, &learned->account);

        Opinion opinion = { .fallback = learned_fallback(agent, learned) };
        if (agent->settings->policy == DECISION_POLICY_RULE || opinion.fallback != FALLBACK_NONE)
                return opinion;

        if (!learned->features)
                learned->features = features_new();
        trends_update(agent, &learned->trends);
        features_for_emptying(agent, host, &learned->trends, learned->features);
        features_embed(learned->features, agent->settings->network);

        const ScoredAction *chosen = choose(agent, learned, &opinion);
        if (chosen)
                opinion = (Opinion){ true,
                                     !chosen->waits,
                                     g_array_index(learned->features->candidates, ScoredAction, 1).score };
        return opinion;
}

Peer *learned_choose_target(const Agent *agent,
                            LearnedPolicy *learned,
                            const GPtrArray *hosts,
                            const Vm *vm,
                            const double *scores) {
        features_for_targets(agent, hosts, vm, scores, learned->features);
        if (learned->features->candidates->len == 0)
                return NULL;

        const ScoredAction *chosen = choose(agent, learned, &(Opinion){ 0 });
        return chosen ? ((const Target *) hosts->pdata[chosen->host])->peer : NULL;
}

static char *explain_fallback(const Agent *agent, const ModelBalance *account, const Opinion *opinion) {
        const Network *network = agent->settings->network;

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

void learned_explain(const Agent *agent,
                     const LearnedPolicy *learned,
                     const Opinion *opinion,
                     bool followed,
                     Decision *decision) {
        _cleanup_free_ char *detail = NULL;

        if (opinion->fallback != FALLBACK_NONE) {
                _cleanup_free_ char *reason = explain_fallback(agent, &learned->account.balance, opinion);

                detail = xasprintf("The hand-made rule decides, since %s", reason);
        } else if (opinion->given)
                detail = xasprintf(
                        "The model %s: it scores emptying this host now at %+.2f, against 0 for waiting.",
                        followed        ? "decides"
                        : opinion->move ? "would move"
                                        : "would wait",
                        opinion->score);

        decision->policy = followed ? DECISION_POLICY_LEARNED : DECISION_POLICY_RULE;
        set_string(&decision->model_verdict,
                   opinion->given ? name_of(&verdict_names, opinion->move ? VERDICT_MOVE : VERDICT_WAIT)
                                  : NULL);
        set_string(&decision->model_detail, detail);
}

bool opinion_is_news(const Opinion *opinion, bool followed, const Opinion *before) {
        if (opinion->given)
                return before->fallback != FALLBACK_NONE ||
                       (!followed && (!before->given || opinion->move != before->move));
        return opinion->fallback != FALLBACK_NONE && opinion->fallback != before->fallback;
}
