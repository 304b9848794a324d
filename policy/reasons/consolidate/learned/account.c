/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* Counts the host time that the learned model has saved and cost here, and sets the model aside if it
 * loses. */

#include "policy/reasons/consolidate/learned/account.h"

#include <math.h>

#include "policy/fleet/forecast.h"
#include "policy/neural/network.h"

/* In multiples of MigrationCost=. Even a good model loses some bets, and a long run of gains mustn't hide
 * that it has gone bad. */
#define DEBT_MAX_COSTS 24
#define CREDIT_MAX_COSTS 96
#define BARRED_COSTS 672

DEFINE_SCHEMA(model_balance_schema,
              ModelBalance,
              U64_FIELD("Model", ModelBalance, model),
              DOUBLE_FIELD("BalanceSeconds", ModelBalance, balance_seconds),
              TIME_FIELD("BarredUSec", ModelBalance, barred_usec),
              BOOL_FIELD("NotFinite", ModelBalance, not_finite));

/* Any empty host is as good as this one, so a refill alone doesn't end the saving. */
static bool is_saving(const Agent *agent, const PastEmptying *emptying) {
        size_t n_busy = 1;

        ARRAY_FOREACH(const PeerSummary, known, agent->summaries)
                n_busy += summary_is_busy(known->summary);
        return agent->status.state == HOST_EMPTY || n_busy < emptying->n_busy;
}

static double saved_seconds(const Agent *agent, const ModelAccount *account) {
        const PastEmptying *emptying = &account->emptying;

        if (emptying->time_usec == 0 || !is_saving(agent, emptying))
                return 0;
        return curve_integral(emptying->busy,
                              forecast_grid(agent),
                              usec_to_seconds(usec_sub(account->counted_usec, emptying->time_usec)),
                              usec_to_seconds(usec_sub(agent->now_usec, emptying->time_usec)));
}

void account_update(const Agent *agent, ModelAccount *account) {
        ModelBalance *balance = &account->balance;

        if (!agent->settings->network)
                return;

        uint64_t model = text_hash(strempty(agent->settings->network->checksum));
        if (balance->model != model ||
            (balance->barred_usec != 0 && agent->now_usec >= balance->barred_usec)) {
                *balance = (ModelBalance){ .model = model };
                account->emptying.time_usec = account->grace_usec = 0;
        }

        if (balance->barred_usec == 0) {
                balance->balance_seconds += saved_seconds(agent, account);
                if (account->grace_usec != 0)
                        balance->balance_seconds -= usec_to_seconds(
                                usec_sub(agent->now_usec, MAX(account->grace_usec, account->counted_usec)));
                balance->balance_seconds = fmin(balance->balance_seconds,
                                                CREDIT_MAX_COSTS * agent_migration_cost_seconds(agent));
        }
        account->counted_usec = agent->now_usec;
}

void account_bar_if_in_debt(const Agent *agent, ModelAccount *account) {
        ModelBalance *balance = &account->balance;
        double cost_seconds = agent_migration_cost_seconds(agent);

        if (balance->barred_usec == 0 && balance->balance_seconds < -DEBT_MAX_COSTS * cost_seconds)
                balance->barred_usec = agent->now_usec + usec_from_seconds(BARRED_COSTS * cost_seconds);
}

void account_note_verdict(const Agent *agent, ModelAccount *account, const ModelVerdict *verdict) {
        bool acts = agent->settings->mode == MODE_ACT;

        if (!acts || !verdict->held_back)
                account->grace_usec = 0;
        else if (account->grace_usec == 0)
                account->grace_usec = agent->now_usec + usec_from_seconds(verdict->cost_seconds);

        if (acts && verdict->empties) {
                account->emptying = (PastEmptying){ .time_usec = agent->now_usec,
                                                    .cost_seconds = verdict->cost_seconds / agent->vms->len,
                                                    .n_busy = verdict->n_busy };
                memcpy(account->emptying.busy,
                       forecast_host_survival(agent)->busy,
                       sizeof(account->emptying.busy));
        }
}

void account_charge_move(ModelAccount *account) {
        account->balance.balance_seconds -= account->emptying.cost_seconds;
}
