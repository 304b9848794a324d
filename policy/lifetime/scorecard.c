/* SPDX-License-Identifier: LGPL-2.1-or-later */
#include "policy/lifetime/scorecard.h"

#include "base/alloc.h"
#include "policy/lifetime/lifetimes.h"

/* An hour at the default cost. */
#define AHEAD_COSTS 4

typedef struct Bet {
        double chance;
        usec_t ended_usec; /* 0 unless it has exited */
} Bet;

Scorecard *scorecard_new(void) {
        Scorecard *card = new0(Scorecard, 1);

        card->bets = g_hash_table_new_full(g_str_hash, g_str_equal, free, free);
        return card;
}

void scorecard_free(Scorecard *card) {
        g_hash_table_unref(card->bets);
        free(card);
}

void scorecard_exit(Agent *agent, const Life *life) {
        Bet *bet = g_hash_table_lookup(agent->scorecard->bets, strempty(life->vm_id));

        if (bet && bet->ended_usec == 0)
                bet->ended_usec = life->left_usec;
}

static int settle(void *vm_id, void *value, void *userdata) {
        const Agent *agent = userdata;
        Scorecard *card = agent->scorecard;
        const Bet *bet = value;
        bool ended = bet->ended_usec > 0 && bet->ended_usec <= card->deadline_usec;

        /* What became of a VM that has moved away isn't known here. */
        if (bet->ended_usec > 0 || agent_vm(agent, vm_id)) {
                card->predictions++;
                card->exits += ended;
                card->expected_exits += bet->chance;
                card->squared_error += pow(bet->chance - ended, 2);
        }
        return true;
}

void scorecard_run(Agent *agent) {
        Scorecard *card = agent->scorecard;

        if (agent->now_usec < card->next_usec || !agent->host_up ||
            (list_length(agent->vms) == 0 && g_hash_table_size(card->bets) == 0))
                return;

        usec_t ahead_usec =
                usec_from_seconds(AHEAD_COSTS * usec_to_seconds(agent->settings->migration_cost_usec));
        g_hash_table_foreach_remove(card->bets, settle, agent);
        LIST_FOREACH(const Vm, vm, agent->vms) {
                Bet *bet = new0(Bet, 1);

                bet->chance = 1 - lifetime_survival(agent, vm, agent->now_usec, ahead_usec);
                g_hash_table_insert(card->bets, xstrdup(vm->life.vm_id), bet);
        }
        /* A persistent VM's stop is known to be an exit only after its grace. */
        card->deadline_usec = usec_add(agent->now_usec, ahead_usec);
        card->next_usec = usec_add(card->deadline_usec, agent->settings->restart_grace_usec);
}
