/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* Tries every packing, except for those that can't beat the best so far, and those that only swap items or
 * bins that are alike. It decides first on the item that has the fewest bins left. */

#include "policy/fleet/packing-exact.h"

typedef struct Solver {
        Packing *packing;
        uint64_t steps_left;
        uint64_t cost_to_beat;
        size_t *best_bins;   /* for each item */
        bool *decided;       /* for each item */
        size_t *item_kinds;  /* for each item, the first that is interchangeable with it */
        size_t *bin_kinds;   /* for each bin, the first that every item values alike */
        size_t *tried_depth; /* for each kind of item and each bin: the depth that has ruled it out, or 0 */
        Amounts *wanted;     /* for each bin, the sum of the undecided items that fit it */
        size_t *candidates;  /* the undecided lasting items that fit some bin */
} Solver;

/* --- What is alike --- */

static bool have_the_same_rivals(const Packing *packing, size_t a, size_t b) {
        const GArray *of_a = packing->items[a].rivals, *of_b = packing->items[b].rivals;

        if (!of_a || !of_b || of_a->len != of_b->len)
                return !of_a && !of_b;

        ARRAY_FOREACH(const size_t, rival, of_a) {
                bool shared = *rival == b;

                ARRAY_FOREACH(const size_t, other, of_b)
                        shared |= *other == *rival;
                if (!shared)
                        return false;
        }
        return true;
}

static bool demands_equal(Demand a, Demand b) {
        return a.cpus == b.cpus && a.variance == b.variance;
}

static bool items_are_alike(const Packing *packing, size_t a, size_t b) {
        const PackingItem *x = &packing->items[a], *y = &packing->items[b];

        return memcmp(&x->size, &y->size, sizeof(Amounts)) == 0 && demands_equal(x->demand, y->demand) &&
               x->brief == y->brief && x->omission_cost == y->omission_cost &&
               memcmp(x->pair_costs, y->pair_costs, packing->n_bins) == 0 &&
               have_the_same_rivals(packing, a, b);
}

static bool bins_are_valued_alike(const Packing *packing, size_t a, size_t b) {
        for (size_t i = 0; i < packing->n_items; i++)
                if (packing->items[i].pair_costs[a] != packing->items[i].pair_costs[b])
                        return false;
        return true;
}

static size_t *
kinds_of(const Packing *packing, size_t count, bool (*alike)(const Packing *packing, size_t a, size_t b)) {
        size_t *kinds = g_new0(size_t, count);

        for (size_t i = 0; i < count; i++)
                while (kinds[i] < i && (kinds[kinds[i]] != kinds[i] || !alike(packing, kinds[i], i)))
                        kinds[i]++;
        return kinds;
}

/* Whether the undecided items could tell the two bins apart. */
static bool bins_differ(const Solver *solver, size_t a, size_t b) {
        const PackingBin *x = &solver->packing->bins[a], *y = &solver->packing->bins[b];

        if (solver->bin_kinds[a] != solver->bin_kinds[b] ||
            memcmp(&x->free, &y->free, sizeof(Amounts)) != 0 ||
            memcmp(&x->brief, &y->brief, sizeof(Amounts)) != 0 || x->load.cpus != y->load.cpus ||
            (x->load.cpus > 0 &&
             (x->load.vcpus != y->load.vcpus || !demands_equal(x->load.demand, y->load.demand))))
                return true;

        for (size_t i = 0; i < solver->packing->n_items; i++) {
                const uint32_t *n_rivals = solver->packing->items[i].n_rivals;

                if (!solver->decided[i] && (n_rivals[a] > 0) != (n_rivals[b] > 0))
                        return true;
        }
        return false;
}

/* --- What is left --- */

static size_t *tried_depths_of(const Solver *solver, size_t item) {
        return &solver->tried_depth[solver->item_kinds[item] * solver->packing->n_bins];
}

static bool is_open(const Solver *solver, size_t item, size_t bin) {
        return tried_depths_of(solver, item)[bin] == 0 && packing_fits(solver->packing, item, bin);
}

/* Returns how many bins are open to the item, and the least that it can cost. */
static size_t count_open_bins(Solver *solver, size_t item_index, uint64_t *ret_least_cost) {
        const PackingItem *item = &solver->packing->items[item_index];
        size_t count = 0;

        *ret_least_cost = item->omission_cost;
        for (size_t bin = 0; bin < solver->packing->n_bins; bin++) {
                if (!is_open(solver, item_index, bin))
                        continue;

                count++;
                *ret_least_cost = MIN(*ret_least_cost, item->pair_costs[bin]);
                for (size_t i = 0; i < AMOUNT_COUNT && !item->brief; i++)
                        solver->wanted[bin].of[i] += item->size.of[i];
        }
        return count;
}

/* Returns how many of the candidates must be left out for lack of this one resource, even if they could be
 * split between bins. Leaving the largest out helps most. It reorders the candidates. */
static size_t count_excess(Solver *solver, size_t n_candidates, size_t amount) {
        const PackingItem *items = solver->packing->items;
        size_t *candidates = solver->candidates, count = 0;
        uint64_t supply = 0, need = 0;

        for (size_t bin = 0; bin < solver->packing->n_bins; bin++)
                supply += MIN(solver->packing->bins[bin].free.of[amount], solver->wanted[bin].of[amount]);
        for (size_t i = 0; i < n_candidates; i++)
                need += items[candidates[i]].size.of[amount];

        for (; need > supply; count++) {
                for (size_t i = count + 1; i < n_candidates; i++)
                        if (items[candidates[i]].size.of[amount] >
                            items[candidates[count]].size.of[amount]) {
                                size_t larger = candidates[i];

                                candidates[i] = candidates[count];
                                candidates[count] = larger;
                        }
                need -= items[candidates[count]].size.of[amount];
        }
        return count;
}

/* Returns the least that the undecided items can cost. `*ret_next` is the one to decide on next, or SIZE_MAX
 * if none fits any bin. Among items with equally few bins the first is taken, which is the largest. */
static uint64_t look_ahead(Solver *solver, size_t *ret_next) {
        const Packing *packing = solver->packing;
        uint64_t cost = 0, cheapest_omission = UINT64_MAX;
        size_t fewest_bins = SIZE_MAX, n_candidates = 0, excess = 0;

        *ret_next = SIZE_MAX;
        memset(solver->wanted, 0, packing->n_bins * sizeof(Amounts));
        for (size_t i = 0; i < packing->n_items; i++) {
                if (solver->decided[i])
                        continue;

                uint64_t least_cost;
                size_t n_bins = count_open_bins(solver, i, &least_cost);
                solver->steps_left -= MIN(solver->steps_left, packing->n_bins + AMOUNT_COUNT);
                cost += least_cost;
                if (n_bins > 0 && n_bins < fewest_bins) {
                        fewest_bins = n_bins;
                        *ret_next = i;
                }
                if (n_bins > 0 && !packing->items[i].brief) {
                        solver->candidates[n_candidates++] = i;
                        cheapest_omission =
                                MIN(cheapest_omission, packing->items[i].omission_cost - least_cost);
                }
        }

        for (size_t amount = 0; amount < AMOUNT_COUNT; amount++) {
                size_t count = count_excess(solver, n_candidates, amount);

                excess = MAX(excess, count);
        }
        return cost + excess * cheapest_omission;
}

/* --- Branching --- */

/* The cheapest open bin, and of those the fullest; or NO_BIN. */
static size_t next_bin(const Solver *solver, size_t item) {
        const uint8_t *costs = solver->packing->items[item].pair_costs;
        const PackingBin *bins = solver->packing->bins;
        size_t best = NO_BIN;

        for (size_t bin = 0; bin < solver->packing->n_bins; bin++)
                if (is_open(solver, item, bin) &&
                    (best == NO_BIN || costs[bin] < costs[best] ||
                     (costs[bin] == costs[best] &&
                      bins[bin].free.of[AMOUNT_MEMORY] < bins[best].free.of[AMOUNT_MEMORY])))
                        best = bin;
        return best;
}

/* `cost` is that of the decided items. The depth is at most their number plus one. */
static void descend(Solver *solver, size_t depth, uint64_t cost) { /* NOLINT(misc-no-recursion) */
        Packing *packing = solver->packing;
        size_t item;

        if (solver->steps_left == 0)
                return;

        uint64_t least_cost = cost + look_ahead(solver, &item);
        if (least_cost >= solver->cost_to_beat)
                return;
        if (item == SIZE_MAX) {
                solver->cost_to_beat = least_cost;
                for (size_t i = 0; i < packing->n_items; i++)
                        solver->best_bins[i] = packing->items[i].bin;
                return;
        }

        size_t *tried_depths = tried_depths_of(solver, item);
        solver->decided[item] = true;
        while (least_cost < solver->cost_to_beat && solver->steps_left > 0) {
                size_t bin = next_bin(solver, item);

                packing_put(packing, item, bin);
                descend(solver, depth + 1, cost + packing_item_cost(&packing->items[item]));
                packing_put(packing, item, NO_BIN);
                if (bin == NO_BIN)
                        break;

                /* That covered every packing with an item of this kind in this bin, or in one like it. */
                solver->decided[item] = false;
                for (size_t other = 0; other < packing->n_bins; other++)
                        if (tried_depths[other] == 0 && !bins_differ(solver, bin, other))
                                tried_depths[other] = depth;
                solver->decided[item] = true;
        }

        solver->decided[item] = false;
        for (size_t bin = 0; bin < packing->n_bins; bin++)
                if (tried_depths[bin] == depth)
                        tried_depths[bin] = 0;
}

bool packing_solve_exactly(Packing *packing, uint64_t max_steps) {
        size_t n_items = packing->n_items, n_bins = packing->n_bins;
        g_autofree size_t *best_bins = g_new(size_t, n_items), *candidates = g_new(size_t, n_items),
                          *item_kinds = kinds_of(packing, n_items, items_are_alike),
                          *bin_kinds = kinds_of(packing, n_bins, bins_are_valued_alike),
                          *tried_depth = g_new0(size_t, n_items * n_bins);
        g_autofree bool *decided = g_new0(bool, n_items);
        g_autofree Amounts *wanted = g_new(Amounts, n_bins + 1);
        Solver solver = { packing,    max_steps, packing_cost(packing), best_bins, decided,
                          item_kinds, bin_kinds, tried_depth,           wanted,    candidates };

        for (size_t i = 0; i < n_items; i++) {
                best_bins[i] = packing->items[i].bin;
                packing_put(packing, i, NO_BIN);
        }
        descend(&solver, 1, 0);
        for (size_t i = 0; i < n_items; i++)
                packing_put(packing, i, best_bins[i]);
        return solver.steps_left > 0;
}
