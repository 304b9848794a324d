/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* A greedy search for the fewest moves among peers that make a gap for each VM that has none. */

#include "policy/reasons/consolidate/joining.h"

typedef struct JoiningSearch {
        Target *const *targets;
        size_t n_targets;
        Resources *free; /* of each target, after the moves and the VMs that have been placed so far */
        JoiningPlan plan;
} JoiningSearch;

static JoiningSearch search_copy(const JoiningSearch *search) {
        JoiningSearch copy = *search;

        copy.free = g_memdup2(search->free, search->n_targets * sizeof(Resources));
        return copy;
}

/* Returns the index of the target with the least room that holds `size`, or SIZE_MAX. */
static size_t tightest_gap(const JoiningSearch *search, Resources size, size_t except) {
        size_t best = SIZE_MAX;

        for (size_t i = 0; i < search->n_targets; i++)
                if (i != except && resources_fit(size, search->free[i]) &&
                    (best == SIZE_MAX || compare_sizes(search->free[i], search->free[best]) > 0))
                        best = i;
        return best;
}

static bool has_vm_left(const JoiningSearch *search, const Target *host, const VmSizeCount *lot) {
        uint32_t n_moved = 0;

        for (size_t i = 0; i < search->plan.count; i++)
                n_moved += search->plan.moves[i].from == host->peer &&
                           resources_equal(search->plan.moves[i].size, lot->size);
        return n_moved + lot->n_fixed < lot->count;
}

/* Moves the host's smallest VM that is enough to make a gap of `wanted`, or else its largest that can go. */
static bool move_one_aside(JoiningSearch *search, size_t from, Resources wanted) {
        const Target *host = search->targets[from];
        Resources size = { 0 };
        size_t to = SIZE_MAX;

        LIST_FOREACH(const VmSizeCount, lot, host->summary->vm_sizes) {
                bool enough = resources_fit(wanted, resources_add(search->free[from], lot->size));

                /* The last lot of a full list stands for VMs of several sizes. */
                if (lot_index + 1 == VM_SIZES_MAX || (to != SIZE_MAX && !enough) ||
                    resources_fit(wanted, lot->size) || !has_vm_left(search, host, lot))
                        continue;

                size_t gap = tightest_gap(search, lot->size, from);
                if (gap != SIZE_MAX) {
                        to = gap;
                        size = lot->size;
                }
        }
        if (to == SIZE_MAX)
                return false;

        search->free[from] = resources_add(search->free[from], size);
        search->free[to] = resources_sub(search->free[to], size);
        search->plan.moves[search->plan.count++] =
                (JoiningMove){ host->peer, search->targets[to]->peer, size };
        return true;
}

/* Makes a gap of `wanted` on the host where that takes the fewest moves. */
static bool make_gap(JoiningSearch *search, Resources wanted) {
        JoiningSearch best = { .plan.count = JOINING_MOVES_MAX + 1 };

        for (size_t i = 0; i < search->n_targets && best.plan.count > search->plan.count + 1; i++) {
                JoiningSearch attempt = search_copy(search);

                while (!resources_fit(wanted, attempt.free[i]) && attempt.plan.count + 1 < best.plan.count)
                        if (!move_one_aside(&attempt, i, wanted))
                                break;

                bool made = resources_fit(wanted, attempt.free[i]);
                g_free(made ? best.free : attempt.free);
                if (made)
                        best = attempt;
        }
        if (!best.free)
                return false;

        g_free(search->free);
        *search = best;
        return true;
}

static bool take_first_gap(JoiningSearch *search, Resources size) {
        for (size_t i = 0; i < search->n_targets; i++)
                if (resources_fit(size, search->free[i])) {
                        search->free[i] = resources_sub(search->free[i], size);
                        return true;
                }
        return false;
}

static bool place_all(JoiningSearch *search, const GPtrArray *vm_sizes) {
        LIST_FOREACH(const VmSizeCount, lot, vm_sizes)
                for (uint32_t i = 0; i < lot->count; i++)
                        if (!take_first_gap(search, lot->size) &&
                            !(make_gap(search, lot->size) && take_first_gap(search, lot->size)))
                                return false;
        return true;
}

/* Starts afresh from the room that the moves of the search's plan leave. */
static void apply_moves(JoiningSearch *search) {
        for (size_t i = 0; i < search->n_targets; i++) {
                search->free[i] = search->targets[i]->free;
                for (size_t j = 0; j < search->plan.count; j++) {
                        const JoiningMove *move = &search->plan.moves[j];

                        if (move->from == search->targets[i]->peer)
                                search->free[i] = resources_add(search->free[i], move->size);
                        if (move->to == search->targets[i]->peer)
                                search->free[i] = resources_sub(search->free[i], move->size);
                }
        }
}

JoiningPlan joining_find(Target *const *targets, size_t n_targets, const GPtrArray *vm_sizes) {
        JoiningSearch search = { targets, n_targets, g_new(Resources, n_targets) };
        size_t count;
        bool placed;

        /* First fit takes other gaps once the moves are made, so the plan stands only if a fresh pass adds
         * nothing to it. */
        do {
                count = search.plan.count;
                apply_moves(&search);
                placed = place_all(&search, vm_sizes);
        } while (placed && search.plan.count > count);

        g_free(search.free);
        return placed ? search.plan : (JoiningPlan){ 0 };
}
