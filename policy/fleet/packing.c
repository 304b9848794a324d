/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* Keeps the books of a bin-packing problem while items come and go. */

#include "policy/fleet/packing.h"

#include "base/alloc.h"

Packing *packing_new(size_t n_items, size_t n_bins) {
        Packing *packing = new0(Packing, 1);

        *packing = (Packing){ n_items, n_bins, g_new0(PackingItem, n_items), g_new0(PackingBin, n_bins) };
        for (size_t i = 0; i < n_items; i++)
                packing->items[i] = (PackingItem){ .pair_costs = g_new0(uint8_t, n_bins),
                                                   .bin = NO_BIN,
                                                   .n_rivals = g_new0(uint32_t, n_bins) };
        return packing;
}

void packing_free(Packing *packing) {
        for (size_t i = 0; i < packing->n_items; i++) {
                g_free(packing->items[i].pair_costs);
                g_free(packing->items[i].n_rivals);
                g_clear_pointer(&packing->items[i].rivals, g_array_unref);
        }
        g_free(packing->items);
        g_free(packing->bins);
        free(packing);
}

static void add_rival(PackingItem *item, size_t rival) {
        if (!item->rivals)
                item->rivals = g_array_new(false, false, sizeof(size_t));
        g_array_append_val(item->rivals, rival);
}

void packing_keep_apart(Packing *packing, size_t a, size_t b) {
        add_rival(&packing->items[a], b);
        add_rival(&packing->items[b], a);
}

static void count_brief(PackingBin *bin, const PackingItem *item) {
        for (size_t i = 0; i < AMOUNT_COUNT; i++)
                bin->brief.of[i] = MAX(bin->brief.of[i], item->size.of[i]);
}

static void take_room(Packing *packing, const PackingItem *item, size_t bin_index) {
        PackingBin *bin = &packing->bins[bin_index];

        if (item->rivals)
                ARRAY_FOREACH(const size_t, rival, item->rivals)
                        packing->items[*rival].n_rivals[bin_index]++;
        if (item->brief) {
                count_brief(bin, item);
                return;
        }

        for (size_t i = 0; i < AMOUNT_COUNT; i++)
                bin->free.of[i] -= item->size.of[i];
        bin->load = cpu_load_plus(bin->load, item->size.of[AMOUNT_VCPUS], item->demand);
}

static void take_out(Packing *packing, PackingItem *item) {
        size_t bin_index = item->bin;
        PackingBin *bin = &packing->bins[bin_index];

        item->bin = NO_BIN;
        if (item->rivals)
                ARRAY_FOREACH(const size_t, rival, item->rivals)
                        packing->items[*rival].n_rivals[bin_index]--;
        if (item->brief) {
                bin->brief = (Amounts){ 0 };
                for (size_t i = 0; i < packing->n_items; i++)
                        if (packing->items[i].brief && packing->items[i].bin == bin_index)
                                count_brief(bin, &packing->items[i]);
                return;
        }

        for (size_t i = 0; i < AMOUNT_COUNT; i++)
                bin->free.of[i] += item->size.of[i];
        bin->load.vcpus -= item->size.of[AMOUNT_VCPUS];
        /* Rounding must not make a variance negative. */
        bin->load.demand = (Demand){ bin->load.demand.cpus - item->demand.cpus,
                                     fmax(bin->load.demand.variance - item->demand.variance, 0) };
}

void packing_put(Packing *packing, size_t item_index, size_t bin) {
        PackingItem *item = &packing->items[item_index];

        if (item->bin != NO_BIN)
                take_out(packing, item);
        if (bin != NO_BIN)
                take_room(packing, item, bin);
        item->bin = bin;
}

void packing_put_copy(Packing *packing, size_t item, size_t bin) {
        take_room(packing, &packing->items[item], bin);
}

uint64_t packing_cost(const Packing *packing) {
        uint64_t cost = 0;

        for (size_t i = 0; i < packing->n_items; i++)
                cost += packing_item_cost(&packing->items[i]);
        return cost;
}

uint8_t packing_least_pair_cost(const Packing *packing, size_t item) {
        uint8_t cost = PAIR_FORBIDDEN;

        for (size_t bin = 0; bin < packing->n_bins; bin++)
                cost = MIN(cost, packing->items[item].pair_costs[bin]);
        return cost;
}
