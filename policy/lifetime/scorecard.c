/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* Scores predictions against the exits that follow. */

#include "policy/lifetime/scorecard.h"

#include "base/alloc.h"
#include "policy/lifetime/lifetimes.h"

/* How far ahead it predicts, in times MigrationCost=: an hour by default. */
#define AHEAD_COSTS 4

typedef struct Prediction {
        double chance;
        usec_t ended_usec; /* 0 unless it has exited */
} Prediction;

Scorecard *scorecard_new(void) {
        Scorecard *card = new0(Scorecard, 1);

        card->pending = g_hash_table_new_full(g_str_hash, g_str_equal, free, free);
        return card;
}

void scorecard_free(Scorecard *card) {
        g_hash_table_unref(card->pending);
        free(card);
}

void scorecard_exit(Agent *agent, const Life *life) {
        Prediction *prediction = g_hash_table_lookup(agent->scorecard->pending, strempty(life->vm_id));

        if (prediction && prediction->ended_usec == 0)
                prediction->ended_usec = life->left_usec;
}

static int settle(void *vm_id, void *value, void *userdata) {
        const Agent *agent = userdata;
        Scorecard *card = agent->scorecard;
        const Prediction *prediction = value;
        bool ended = prediction->ended_usec > 0 && prediction->ended_usec <= card->deadline_usec;

        /* What became of a VM that has moved away isn't known here. */
        if (prediction->ended_usec > 0 || agent_vm(agent, vm_id)) {
                card->predictions++;
                card->exits += ended;
                card->expected_exits += prediction->chance;
                card->squared_error += pow(prediction->chance - ended, 2);
        }
        return true;
}

void scorecard_run(Agent *agent) {
        Scorecard *card = agent->scorecard;

        if (agent->now_usec < card->next_usec || !agent->host_up ||
            (list_length(agent->vms) == 0 && g_hash_table_size(card->pending) == 0))
                return;

        usec_t ahead_usec =
                usec_from_seconds(AHEAD_COSTS * usec_to_seconds(agent->settings->migration_cost_usec));
        g_hash_table_foreach_remove(card->pending, settle, agent);
        LIST_FOREACH(const Vm, vm, agent->vms) {
                Prediction *prediction = new0(Prediction, 1);

                prediction->chance = 1 - lifetime_survival(agent, vm, agent->now_usec, ahead_usec);
                g_hash_table_insert(card->pending, xstrdup(vm->life.vm_id), prediction);
        }
        /* A persistent VM's stop is known to be an exit only after its grace. */
        card->deadline_usec = usec_add(agent->now_usec, ahead_usec);
        card->next_usec = usec_add(card->deadline_usec, agent->settings->restart_grace_usec);
}
