/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* States the plan for many VMs as a bin-packing problem, has it solved, and checks the answer against the
 * rules themselves. So a rule that the problem doesn't know of can cost a plan, but is never broken. */

#include "policy/fleet/search.h"

#include <math.h>

#include "policy/fleet/packing-exact.h"
#include "policy/fleet/packing-repair.h"
#include "policy/host/backoff.h"
#include "policy/host/stand-in.h"
#include "policy/rules/huge-pages.h"

/* A step is one look at one item and one bin, and takes a few nanoseconds. */
#define EXACT_STEPS 3000000
#define REPAIR_STEPS 6000000
/* With more pairs than this, the exact search would spend its steps on a few packings. */
#define EXACT_PAIRS_MAX 512

/* What counts against a pair. */
#define OLDER_QEMU_COST 1
#define FEW_CPUS_COST 2

/* VMs that get one target or none. It is the item with the same index. */
typedef struct PlacementUnit {
        GPtrArray *vms;           /* Vm */
        const DormantVm *dormant; /* or NULL; then `vms` holds a stand-in */
        bool movable;             /* nothing keeps it from every target */
} PlacementUnit;

typedef struct Search {
        Plan *plan;
        TargetScorer scorer;
        const void *data;
        GArray *units;          /* PlacementUnit, in the order in which they choose */
        GHashTable *unit_of_vm; /* from a VM's id to its unit's index plus one */
        Packing *packing;       /* its bins are the plan's targets */
        size_t chooser;         /* the unit that is being scored */
} Search;

static PlacementUnit *unit_at(const Search *search, size_t index) {
        return &g_array_index(search->units, PlacementUnit, index);
}

static bool is_leaving(const Plan *plan, const Vm *vm) {
        return vm->move && vm->move != plan->ignored && !vm->move->incoming;
}

/* --- Units --- */

static void unit_clear(void *pointer) {
        PlacementUnit *unit = pointer;

        if (unit->dormant)
                stand_in_free(unit->vms->pdata[0]);
        g_ptr_array_unref(unit->vms);
}

static PlacementUnit unit_of(const Plan *plan, const SearchEntry *entry) {
        PlacementUnit unit = { g_ptr_array_new(), entry->dormant };

        if (entry->dormant) {
                g_ptr_array_add(unit.vms, stand_in_new(plan->agent, entry->dormant));
                return unit;
        }

        g_autoptr(GPtrArray) group =
                affinity_group_of(plan->agent, entry->vm, reason_info(plan->reason)->keeps_soft_rules);
        LIST_FOREACH(Vm, vm, group)
                if (!is_leaving(plan, vm))
                        g_ptr_array_add(unit.vms, vm);
        return unit;
}

static bool is_brief(const PlacementUnit *unit) {
        return unit->dormant && !unit->dormant->autostart;
}

/* Running VMs choose before dormant ones, and the largest first, while the gaps are large. */
static int compare_units(const void *left, const void *right) {
        const PlacementUnit *a = left, *b = right;
        int x = (a->dormant != NULL) + is_brief(a), y = (b->dormant != NULL) + is_brief(b);
        uint64_t a_bytes = vms_size(a->vms).memory_bytes, b_bytes = vms_size(b->vms).memory_bytes;

        return x != y ? x - y : (a_bytes < b_bytes) - (a_bytes > b_bytes);
}

static const char *entry_vm_id(const SearchEntry *entry) {
        return entry->dormant ? entry->dormant->vm_id : entry->vm->life.vm_id;
}

static void index_unit(Search *search, size_t index) {
        LIST_FOREACH(const Vm, vm, unit_at(search, index)->vms)
                g_hash_table_insert(search->unit_of_vm, vm->life.vm_id, GSIZE_TO_POINTER(index + 1));
}

static void make_units(Search *search, const SearchEntry *entries, size_t n_entries) {
        for (const SearchEntry *entry = entries; entry < entries + n_entries; entry++) {
                if ((!entry->dormant && is_leaving(search->plan, entry->vm)) ||
                    g_hash_table_contains(search->unit_of_vm, entry_vm_id(entry)))
                        continue;

                PlacementUnit unit = unit_of(search->plan, entry);
                unit.movable = plan_assess(search->plan, unit.vms, NULL, NULL) == REFUSAL_NONE;
                g_array_append_val(search->units, unit);
                index_unit(search, search->units->len - 1);
        }

        g_array_sort(search->units, compare_units);
        for (size_t i = 0; i < search->units->len; i++)
                index_unit(search, i);
}

/* --- The problem --- */

static Amounts amounts_of(const GPtrArray *vms) {
        Resources size = vms_size(vms);
        MemoryKinds memory = { 0 };

        LIST_FOREACH(const Vm, vm, vms)
                memory_kinds_add(&memory, vm->info->needs, vm->life.size);
        return (Amounts){ { size.vcpus, size.memory_bytes, memory.ordinary_bytes, memory.huge_bytes } };
}

static PackingBin bin_of(const Plan *plan, const Target *target) {
        if (target->eligibility != ELIGIBLE || !target->peer)
                return (PackingBin){ 0 };

        uint64_t bytes = target->free.memory_bytes;
        MemoryKinds free = huge_pages_free_on(target->peer);
        return (PackingBin){ { { target->free.vcpus,
                                 bytes,
                                 MIN(free.ordinary_bytes, bytes),
                                 MIN(free.huge_bytes, bytes) } },
                             rules_cpu_load(plan->agent, target->peer, target->taken.vcpus) };
}

static uint8_t pair_cost(const Target *target, const GPtrArray *vms) {
        bool older = false;

        if (target->eligibility != ELIGIBLE || !target_fits(target, vms_size(vms)))
                return PAIR_FORBIDDEN;

        LIST_FOREACH(const Vm, vm, vms)
                older |= backoff_has_older_qemu(vm, target->name);
        return (older ? OLDER_QEMU_COST : 0) +
               (target_lacks_cpus(target, vms_most_vcpus(vms)) ? FEW_CPUS_COST : 0);
}

static bool are_rivals(const Search *search, const PlacementUnit *a, const PlacementUnit *b) {
        bool soft_too = reason_info(search->plan->reason)->keeps_soft_rules;

        if (is_brief(a) && is_brief(b))
                return false;
        LIST_FOREACH(const Vm, x, a->vms)
                LIST_FOREACH(const Vm, y, b->vms)
                        if (affinity_keeps_apart(x, y, soft_too))
                                return true;
        return false;
}

/* The costs rank the aims: one running VM outweighs all dormant ones, and one of those all last resorts. */
static void state_problem(Search *search) {
        size_t n_units = search->units->len;
        Packing *packing = search->packing = packing_new(n_units, search->plan->n_targets);
        uint64_t dormant_cost = n_units * (OLDER_QEMU_COST + FEW_CPUS_COST) + 1,
                 running_cost = (n_units + 1) * dormant_cost;

        for (size_t bin = 0; bin < packing->n_bins; bin++)
                packing->bins[bin] = bin_of(search->plan, &search->plan->targets[bin]);

        for (size_t i = 0; i < n_units; i++) {
                const PlacementUnit *unit = unit_at(search, i);
                PackingItem *item = &packing->items[i];

                item->size = amounts_of(unit->vms);
                item->demand = vms_demand(unit->vms);
                item->brief = is_brief(unit);
                item->omission_cost = unit->dormant ? dormant_cost : running_cost * unit->vms->len;
                for (size_t bin = 0; bin < packing->n_bins; bin++)
                        item->pair_costs[bin] = unit->movable
                                                        ? pair_cost(&search->plan->targets[bin], unit->vms)
                                                        : PAIR_FORBIDDEN;
                for (size_t other = 0; other < i; other++)
                        if (are_rivals(search, unit, unit_at(search, other)))
                                packing_keep_apart(packing, i, other);
        }
}

/* Asks the rules about every pair by itself, which is the dearest part of a search. */
static void forbid_refused_pairs(Search *search) {
        Plan *plan = search->plan;

        plan_reset(plan);
        for (size_t i = 0; i < search->units->len; i++) {
                uint8_t *costs = search->packing->items[i].pair_costs;

                for (size_t bin = 0; bin < plan->n_targets; bin++)
                        if (costs[bin] != PAIR_FORBIDDEN &&
                            plan_assess(plan, unit_at(search, i)->vms, plan->targets[bin].peer, NULL) !=
                                    REFUSAL_NONE)
                                costs[bin] = PAIR_FORBIDDEN;
        }
}

/* --- Keeping the plan and the packing in step --- */

static Peer *peer_of(const Search *search, size_t unit) {
        size_t bin = search->packing->items[unit].bin;

        return bin == NO_BIN ? NULL : search->plan->targets[bin].peer;
}

static size_t bin_of_peer(const Search *search, const Peer *peer) {
        return peer ? (size_t) (plan_target(search->plan, peer) - search->plan->targets) : NO_BIN;
}

/* Only the packing counts the room of dormant VMs. */
static void assign(Search *search, size_t unit, Peer *peer) {
        packing_put(search->packing, unit, bin_of_peer(search, peer));
        if (!unit_at(search, unit)->dormant)
                plan_assign_all(search->plan, unit_at(search, unit)->vms, peer);
}

static TargetScore
score_if_it_fits(Plan *plan, const Target *target, const GPtrArray *vms, const void *data) {
        const Search *search = data;

        if (!packing_fits(search->packing, search->chooser, (size_t) (target - plan->targets)))
                return (TargetScore){ { INFINITY } };
        return search->scorer(plan, target, vms, search->data);
}

/* Chooses the best target for a unit that has none, beside all the others. */
static Refusal choose(Search *search, size_t unit, TargetChoice *ret, Error *why) {
        search->chooser = unit;
        return plan_choose(search->plan, unit_at(search, unit)->vms, score_if_it_fits, search, ret, why);
}

/* Gives each unit in turn the best target that the others leave it. */
static void choose_in_turn(Search *search) {
        for (size_t i = 0; i < search->units->len; i++) {
                TargetChoice choice;

                if (!unit_at(search, i)->movable)
                        continue;

                assign(search, i, NULL);
                (void) choose(search, i, &choice, NULL);
                assign(search, i, choice.peer);
        }
}

/* Whether each unit is as well off as it would be alone. */
static bool is_perfect(const Packing *packing) {
        for (size_t i = 0; i < packing->n_items; i++) {
                uint8_t least_cost = packing_least_pair_cost(packing, i);

                if (least_cost != PAIR_FORBIDDEN && least_cost < packing_item_cost(&packing->items[i]))
                        return false;
        }
        return true;
}

static void solve(Packing *packing) {
        if (is_perfect(packing) || (packing->n_items * packing->n_bins <= EXACT_PAIRS_MAX &&
                                    packing_solve_exactly(packing, EXACT_STEPS)))
                return;
        packing_repair(packing, REPAIR_STEPS);
}

static void improve(Search *search) {
        forbid_refused_pairs(search);
        solve(search->packing);

        for (size_t i = 0; i < search->units->len; i++)
                assign(search, i, peer_of(search, i));
        /* The solver knows no scores. This also has the rules confirm each target. */
        choose_in_turn(search);
}

/* --- The answer --- */

/* The entry's own VM is checked first, so that the refusal speaks of it, and names any other. */
static void explain(Search *search, size_t unit, SearchEntry *entry) {
        GPtrArray *vms = unit_at(search, unit)->vms;
        TargetChoice choice;

        if (!entry->dormant && g_ptr_array_remove(vms, (void *) entry->vm))
                g_ptr_array_insert(vms, 0, (void *) entry->vm);
        entry->refusal = choose(search, unit, &choice, &entry->why);
        entry->choice.peer = choice.peer;
        assign(search, unit, choice.peer);
}

/* Holds room on the next best targets too, so that it doesn't matter which of them wins. */
static bool add_alternates(Search *search, size_t unit, TargetChoice *choice) {
        const PlacementUnit *its = unit_at(search, unit);
        TargetChoice best;
        size_t count = 0;

        if (its->dormant || its->vms->len > 1)
                return false;

        assign(search, unit, NULL);
        (void) choose(search, unit, &best, NULL);
        assign(search, unit, choice->peer);

        const uint8_t *costs = search->packing->items[unit].pair_costs;
        for (size_t i = 0; i <= ALTERNATES_MAX && count < ALTERNATES_MAX; i++) {
                Peer *peer = i == 0 ? best.peer : best.alternates[i - 1];

                if (!peer || peer == choice->peer ||
                    costs[bin_of_peer(search, peer)] > costs[bin_of_peer(search, choice->peer)])
                        continue;
                choice->alternates[count++] = peer;
                packing_put_copy(search->packing, unit, bin_of_peer(search, peer));
        }
        return true;
}

/* Returns SIZE_MAX for a VM that is moving out. */
static size_t unit_of_entry(const Search *search, const SearchEntry *entry) {
        return GPOINTER_TO_SIZE(g_hash_table_lookup(search->unit_of_vm, entry_vm_id(entry))) - 1;
}

size_t plan_search(Plan *plan,
                   SearchEntry *entries,
                   size_t n_entries,
                   TargetScorer scorer,
                   const void *data,
                   size_t n_with_alternates) {
        g_autoptr(GArray) units = g_array_new(false, false, sizeof(PlacementUnit));
        g_autoptr(GHashTable) unit_of_vm = g_hash_table_new(g_str_hash, g_str_equal);
        Search search = { plan, scorer, data, units, unit_of_vm };
        size_t n_left = 0;

        g_array_set_clear_func(units, unit_clear);
        make_units(&search, entries, n_entries);
        state_problem(&search);
        choose_in_turn(&search);
        if (!is_perfect(search.packing))
                improve(&search);

        for (SearchEntry *entry = entries; entry < entries + n_entries; entry++) {
                size_t unit = unit_of_entry(&search, entry);

                entry->choice =
                        (TargetChoice){ unit == SIZE_MAX ? agent_peer(plan->agent, entry->vm->move->peer)
                                                         : peer_of(&search, unit) };
                entry->refusal = REFUSAL_NONE;
                if (unit != SIZE_MAX && !entry->choice.peer)
                        explain(&search, unit, entry);
                if (entry->refusal == REFUSAL_NONE)
                        entry->why.message[0] = '\0';
                n_left += entry->refusal != REFUSAL_NONE;
        }

        for (SearchEntry *entry = entries; entry < entries + n_entries && n_with_alternates > 0; entry++) {
                size_t unit = unit_of_entry(&search, entry);

                if (unit != SIZE_MAX && entry->choice.peer)
                        n_with_alternates -= add_alternates(&search, unit, &entry->choice);
        }

        packing_free(search.packing);
        return n_left;
}
