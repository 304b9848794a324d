/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

/* A bin-packing problem, and a partial answer to it. An item is the VMs that move together, and a bin is a
 * host. fleet/search.c states a plan in these terms, since a search tries millions of pairs, and asking the
 * rules about one takes microseconds. packing-exact.h and packing-repair.h look for better answers. */

#include "policy/rules/rules.h"

enum {
        AMOUNT_VCPUS,
        AMOUNT_MEMORY,
        AMOUNT_ORDINARY_MEMORY, /* the part of the memory that is not in huge pages */
        AMOUNT_HUGE_PAGES,
        AMOUNT_COUNT,
};

typedef struct Amounts {
        uint64_t of[AMOUNT_COUNT];
} Amounts;

/* The cost of a pair that a rule forbids. Any other cost only counts against the pair. */
#define PAIR_FORBIDDEN UINT8_MAX

#define NO_BIN SIZE_MAX

typedef struct PackingItem {
        Amounts size;
        Demand demand;
        /* It takes its room only for a while, after the lasting items have come. Such items take turns. */
        bool brief;
        uint64_t omission_cost; /* of leaving it out; more than any pair's */
        uint8_t *pair_costs;    /* for each bin */

        /* By packing.c */
        size_t bin;
        GArray *rivals;     /* size_t: the items that may not share its bin; may be NULL */
        uint32_t *n_rivals; /* how many of them each bin holds */
} PackingItem;

typedef struct PackingBin {
        Amounts free; /* beside its lasting items */
        CpuLoad load; /* with them */

        /* By packing.c */
        Amounts brief; /* the most that any of its brief items takes */
} PackingBin;

typedef struct Packing {
        size_t n_items, n_bins;
        PackingItem *items;
        PackingBin *bins;
} Packing;

/* Returns a problem in which no item is in a bin, and all else is zero, for the caller to fill in. */
Packing *packing_new(size_t n_items, size_t n_bins);
void packing_free(Packing *packing);
DEFINE_CLEANUP(Packing *, packing_free)

/* Keeps two items, neither of which is in a bin yet, from sharing one. */
void packing_keep_apart(Packing *packing, size_t a, size_t b);

/* Returns whether the item may join those that are in the bin. */
static inline bool packing_fits(const Packing *packing, size_t item_index, size_t bin_index) {
        const PackingItem *item = &packing->items[item_index];
        const PackingBin *bin = &packing->bins[bin_index];

        for (size_t i = 0; i < AMOUNT_COUNT; i++)
                if (item->size.of[i] + (item->brief ? 0 : bin->brief.of[i]) > bin->free.of[i])
                        return false;
        return item->pair_costs[bin_index] != PAIR_FORBIDDEN && item->n_rivals[bin_index] == 0 &&
               cpu_load_is_bearable(cpu_load_plus(bin->load, item->size.of[AMOUNT_VCPUS], item->demand));
}

/* Takes the item out of its bin, if it is in one, and puts it into one that it fits, or into NO_BIN. */
void packing_put(Packing *packing, size_t item, size_t bin);

/* Takes room in the bin for a second copy of a lasting item that fits there. This can't be undone. */
void packing_put_copy(Packing *packing, size_t item, size_t bin);

/* Returns what the item costs where it is. */
static inline uint64_t packing_item_cost(const PackingItem *item) {
        return item->bin == NO_BIN ? item->omission_cost : item->pair_costs[item->bin];
}

/* Returns the sum of that over all items. */
uint64_t packing_cost(const Packing *packing);

/* Returns the cost of the item's cheapest pair, whatever else is in that bin; or PAIR_FORBIDDEN. */
uint8_t packing_least_pair_cost(const Packing *packing, size_t item);
