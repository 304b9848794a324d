/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* The model's account on this host, in host time. Its moves are charged their cost, and credited with the
 * time for which the host would have stayed busy, while the fleet does without it. Holding back moves that
 * the rule would make is charged too, once it has lasted longer than they would have cost. */

#include <math.h>

#include "policy/reasons/consolidate/state.h"

/* In multiples of MigrationCost=. Even a good model loses some bets, and a long run of gains mustn't hide
 * that it has gone bad. */
#define DEBT_MAX_COSTS 24
#define CREDIT_MAX_COSTS 96
#define BARRED_COSTS 672

DEFINE_SCHEMA(account_schema,
              Account,
              U64_FIELD("Model", Account, model),
              DOUBLE_FIELD("BalanceSeconds", Account, balance_seconds),
              U64_FIELD("BarredUSec", Account, barred_usec),
              BOOL_FIELD("NotFinite", Account, not_finite));

/* Any empty host is as good as this one, so a refill alone doesn't end the saving. */
static bool is_saving(const Planner *planner) {
        size_t n_busy = 1;

        MEMBER_FOREACH(member, planner)
        n_busy += summary_is_busy(member->summary);
        return planner->state == HOST_EMPTY || n_busy < planner->learned.stake.n_busy;
}

static double saved_seconds(const Agent *agent) {
        const Planner *planner = agent->planner;
        const Learned *learned = &planner->learned;
        double from = usec_to_seconds(usec_sub(learned->account_usec, learned->stake.time_usec));
        double until = usec_to_seconds(usec_sub(agent->now_usec, learned->stake.time_usec)), seconds = 0;

        if (learned->stake.time_usec == 0 || !is_saving(planner))
                return 0;
        for (size_t i = 1; i < GRID_POINTS; i++)
                seconds += fmax(fmin(until, planner->grid.at[i]) - fmax(from, planner->grid.at[i - 1]), 0) *
                           (learned->stake.busy[i - 1] + learned->stake.busy[i]) / 2;
        return seconds;
}

void account_update(Agent *agent) {
        Planner *planner = agent->planner;
        Learned *learned = &planner->learned;
        Account *account = &planner->memo.account;

        if (!agent->settings->network)
                return;

        uint64_t model = text_hash(strempty(agent->settings->network->checksum));
        if (account->model != model ||
            (account->barred_usec != 0 && agent->now_usec >= account->barred_usec)) {
                *account = (Account){ .model = model };
                learned->stake.time_usec = learned->grace_usec = 0;
        }

        if (account->barred_usec == 0) {
                account->balance_seconds += saved_seconds(agent);
                if (learned->grace_usec != 0)
                        account->balance_seconds -= usec_to_seconds(
                                usec_sub(agent->now_usec, MAX(learned->grace_usec, learned->account_usec)));
                account->balance_seconds =
                        fmin(account->balance_seconds, CREDIT_MAX_COSTS * planner->cost_seconds);
        }
        learned->account_usec = agent->now_usec;
}

void account_judge(Agent *agent) {
        Planner *planner = agent->planner;
        Account *account = &planner->memo.account;

        if (account->barred_usec == 0 && account->balance_seconds < -DEBT_MAX_COSTS * planner->cost_seconds)
                account->barred_usec =
                        agent->now_usec + usec_from_seconds(BARRED_COSTS * planner->cost_seconds);
}

void account_review(Agent *agent) {
        Planner *planner = agent->planner;
        Learned *learned = &planner->learned;
        const Judgement *judgement = &planner->judgement;
        bool acts = judgement->by_model && agent->settings->mode == MODE_ACT;

        if (!acts || judgement->rationale != RATIONALE_HELD_BACK)
                learned->grace_usec = 0;
        else if (learned->grace_usec == 0)
                learned->grace_usec = agent->now_usec + usec_from_seconds(judgement->worth.cost);

        if (acts && judgement->rationale == RATIONALE_PAYS) {
                learned->stake =
                        (Stake){ .time_usec = agent->now_usec,
                                 .cost_seconds = judgement->worth.cost / (double) list_length(agent->vms),
                                 .n_busy = judgement->rank.n_busy };
                memcpy(learned->stake.busy, planner->outlook.busy, sizeof(learned->stake.busy));
        }
}

void account_move_started(Agent *agent) {
        Planner *planner = agent->planner;

        if (planner->judgement.by_model)
                planner->memo.account.balance_seconds -= planner->learned.stake.cost_seconds;
}

Fallback account_fallback(const Agent *agent) {
        const Planner *planner = agent->planner;

        if (agent->settings->policy == DECISION_POLICY_RULE || planner->learned.training_hook.choose)
                return FALLBACK_NONE;
        if (!agent->settings->network)
                return FALLBACK_NO_MODEL;
        if (planner->memo.account.not_finite)
                return FALLBACK_NOT_FINITE;
        return planner->memo.account.barred_usec != 0 ? FALLBACK_LOSS : FALLBACK_NONE;
}
