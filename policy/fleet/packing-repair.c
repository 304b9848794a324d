/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* In each round this takes one item that is left out or badly placed, empties a few bins, and packs all
 * those items again. It keeps the result unless that is worse.
 *
 * While all items might fit, an item weighs more for each round that it is left out, so the awkward ones get
 * in, and those that are left out become ever easier to place. Where they can't all fit, only the cost
 * counts. */

#include "policy/fleet/packing-repair.h"

#include "base/random.h"

/* More bins make fewer rounds, and find no more plans. */
#define BINS_PER_ROUND 3
/* Of a bin that holds more, a random few are taken out. */
#define ITEMS_PER_BIN 6
#define ITEMS_PER_ROUND (1 + BINS_PER_ROUND * ITEMS_PER_BIN)
/* Taking an item out and putting it back takes about as long as this many steps. */
#define ITEM_STEPS 24
/* The share of the steps that may be spent on looking for room for all. */
#define ALL_ITEMS_SHARE 0.75
/* An item's weight grows by this share of its volume in each round that fails to place it. */
#define GROWTH 0.005

typedef struct Repair {
        Packing *packing;
        Random random;
        uint64_t steps;
        double scale[AMOUNT_COUNT]; /* what one unit of each amount adds to a volume */
        double *weights;            /* for each item; NULL while only the cost counts */
        uint8_t *least_costs;       /* for each item, of any pair */
        size_t *best_bins;
        uint64_t best_cost, cost;
} Repair;

typedef struct Taken {
        size_t item;
        size_t old_bin;
        double order; /* the highest is put back first */
} Taken;

typedef struct Round {
        size_t bins[BINS_PER_ROUND], n_bins;
        Taken taken[ITEMS_PER_ROUND];
        size_t n_taken;
} Round;

static double volume_of(const Repair *repair, const Amounts *amounts) {
        double volume = 0;

        for (size_t i = 0; i < AMOUNT_COUNT; i++)
                volume += repair->scale[i] * (double) amounts->of[i];
        return volume;
}

/* A resource counts for more the scarcer it is. Returns whether there is enough of each, in sum. */
static bool weigh_resources(Repair *repair) {
        const Packing *packing = repair->packing;
        bool enough = true;

        for (size_t amount = 0; amount < AMOUNT_COUNT; amount++) {
                double need = 0, supply = 0;

                for (size_t bin = 0; bin < packing->n_bins; bin++)
                        supply += (double) packing->bins[bin].free.of[amount];
                for (size_t i = 0; i < packing->n_items; i++) {
                        const PackingItem *item = &packing->items[i];

                        if (item->brief || repair->least_costs[i] == PAIR_FORBIDDEN)
                                continue;
                        need += (double) item->size.of[amount];
                        supply += item->bin == NO_BIN ? 0 : (double) item->size.of[amount];
                }
                repair->scale[amount] = supply > 0 ? pow(need / supply, 4) / supply : 0;
                enough &= need <= supply;
        }
        return enough;
}

/* --- Ruin --- */

/* Returns a random item that would be better off alone, or SIZE_MAX if there is none. */
static size_t pick_troubled(Repair *repair) {
        const Packing *packing = repair->packing;
        size_t picked = SIZE_MAX, count = 0;

        for (size_t i = 0; i < packing->n_items; i++)
                if (repair->least_costs[i] != PAIR_FORBIDDEN &&
                    packing_item_cost(&packing->items[i]) > repair->least_costs[i] &&
                    random_below(&repair->random, ++count) == 0)
                        picked = i;
        repair->steps += packing->n_items;
        return picked;
}

static void add_bin(Round *round, size_t bin) {
        for (size_t i = 0; i < round->n_bins; i++)
                if (round->bins[i] == bin)
                        return;
        round->bins[round->n_bins++] = bin;
}

/* The first is one that the item would rather be in. Of the others, those with free room are likelier. */
static void pick_bins(Repair *repair, const PackingItem *item, Round *round) {
        const Packing *packing = repair->packing;
        size_t wanted = 0, count = 0;

        for (size_t bin = 0; bin < packing->n_bins; bin++)
                if (item->pair_costs[bin] != PAIR_FORBIDDEN &&
                    item->pair_costs[bin] < packing_item_cost(item) &&
                    random_below(&repair->random, ++count) == 0)
                        wanted = bin;
        add_bin(round, wanted);
        repair->steps += packing->n_bins;

        for (size_t i = 1; i < BINS_PER_ROUND; i++) {
                size_t a = random_below(&repair->random, packing->n_bins),
                       b = random_below(&repair->random, packing->n_bins);

                add_bin(round,
                        volume_of(repair, &packing->bins[a].free) > volume_of(repair, &packing->bins[b].free)
                                ? a
                                : b);
        }
}

static void take(Repair *repair, Round *round, size_t item_index) {
        const PackingItem *item = &repair->packing->items[item_index];
        double volume = volume_of(repair, &item->size);
        double order = repair->weights ? repair->weights[item_index] : volume;
        size_t at = round->n_taken++;

        /* Roughly the heaviest first, but not the same order each time. */
        order *= 1 + random_unit(&repair->random);
        for (; at > 0 && round->taken[at - 1].order < order; at--)
                round->taken[at] = round->taken[at - 1];
        round->taken[at] = (Taken){ item_index, item->bin, order };
}

static void pick_items(Repair *repair, Round *round) {
        const Packing *packing = repair->packing;
        size_t picked[BINS_PER_ROUND][ITEMS_PER_BIN], counts[BINS_PER_ROUND] = { 0 };
        size_t troubled = round->taken[0].item;

        for (size_t i = 0; i < packing->n_items; i++)
                for (size_t j = 0; j < round->n_bins; j++) {
                        if (packing->items[i].bin != round->bins[j] || i == troubled)
                                continue;

                        size_t seen = counts[j]++,
                               slot = seen < ITEMS_PER_BIN ? seen : random_below(&repair->random, seen + 1);
                        if (slot < ITEMS_PER_BIN)
                                picked[j][slot] = i;
                }
        repair->steps += packing->n_items;

        for (size_t j = 0; j < round->n_bins; j++)
                for (size_t slot = 0; slot < MIN(counts[j], ITEMS_PER_BIN); slot++)
                        take(repair, round, picked[j][slot]);
}

/* --- Recreate --- */

/* The cheapest bin that the item fits, and of those the fullest; or NO_BIN. */
static size_t best_bin(Repair *repair, size_t item) {
        const Packing *packing = repair->packing;
        const uint8_t *costs = packing->items[item].pair_costs;
        size_t best = NO_BIN;
        double best_volume = 0;

        for (size_t bin = 0; bin < packing->n_bins; bin++) {
                if (!packing_fits(packing, item, bin))
                        continue;

                double volume = volume_of(repair, &packing->bins[bin].free);
                if (best == NO_BIN || costs[bin] < costs[best] ||
                    (costs[bin] == costs[best] && volume < best_volume)) {
                        best = bin;
                        best_volume = volume;
                }
        }
        repair->steps += packing->n_bins + ITEM_STEPS;
        return best;
}

/* What the round's items add to the packing's cost, and to the weight of those that are left out. */
typedef struct Tally {
        uint64_t cost;
        double weight;
} Tally;

static Tally tally(const Repair *repair, const Round *round) {
        Tally sum = { 0 };

        for (size_t i = 0; i < round->n_taken; i++) {
                size_t index = round->taken[i].item;
                const PackingItem *item = &repair->packing->items[index];

                sum.cost += packing_item_cost(item);
                if (item->bin == NO_BIN && repair->weights)
                        sum.weight += repair->weights[index];
        }
        return sum;
}

static void take_all_out(Repair *repair, const Round *round) {
        for (size_t i = 0; i < round->n_taken; i++)
                packing_put(repair->packing, round->taken[i].item, NO_BIN);
}

static void keep_if_best(Repair *repair) {
        if (repair->cost >= repair->best_cost)
                return;

        repair->best_cost = repair->cost;
        for (size_t i = 0; i < repair->packing->n_items; i++)
                repair->best_bins[i] = repair->packing->items[i].bin;
}

static void play_round(Repair *repair, size_t troubled) {
        Packing *packing = repair->packing;
        Round round = { 0 };

        pick_bins(repair, &packing->items[troubled], &round);
        take(repair, &round, troubled);
        pick_items(repair, &round);

        Tally before = tally(repair, &round);
        take_all_out(repair, &round);
        for (size_t i = 0; i < round.n_taken; i++)
                packing_put(packing, round.taken[i].item, best_bin(repair, round.taken[i].item));

        Tally after = tally(repair, &round);
        if (after.weight != before.weight ? after.weight < before.weight : after.cost <= before.cost) {
                repair->cost = repair->cost - before.cost + after.cost;
                keep_if_best(repair);
        } else {
                take_all_out(repair, &round);
                for (size_t i = 0; i < round.n_taken; i++)
                        packing_put(packing, round.taken[i].item, round.taken[i].old_bin);
        }

        if (repair->weights && packing->items[troubled].bin == NO_BIN)
                repair->weights[troubled] += GROWTH * volume_of(repair, &packing->items[troubled].size);
}

/* Plays until that many steps have been taken in all, and then goes back to the best packing. */
static void play(Repair *repair, uint64_t steps) {
        Packing *packing = repair->packing;

        for (size_t item; repair->steps < steps && (item = pick_troubled(repair)) != SIZE_MAX;)
                play_round(repair, item);

        for (size_t i = 0; i < packing->n_items; i++)
                packing_put(packing, i, NO_BIN);
        for (size_t i = 0; i < packing->n_items; i++)
                packing_put(packing, i, repair->best_bins[i]);
        repair->cost = repair->best_cost;
}

void packing_repair(Packing *packing, uint64_t max_steps) {
        g_autofree double *weights = g_new(double, packing->n_items);
        g_autofree uint8_t *least_costs = g_new(uint8_t, packing->n_items);
        g_autofree size_t *best_bins = g_new(size_t, packing->n_items);
        Repair repair = { packing,
                          .least_costs = least_costs,
                          .best_bins = best_bins,
                          .best_cost = UINT64_MAX,
                          .cost = packing_cost(packing) };

        keep_if_best(&repair);
        for (size_t i = 0; i < packing->n_items; i++)
                least_costs[i] = packing_least_pair_cost(packing, i);

        if (weigh_resources(&repair)) {
                for (size_t i = 0; i < packing->n_items; i++)
                        weights[i] = volume_of(&repair, &packing->items[i].size);
                repair.weights = weights;
                play(&repair, (uint64_t) (ALL_ITEMS_SHARE * (double) max_steps));
                repair.weights = NULL;
        }
        play(&repair, max_steps);
}
