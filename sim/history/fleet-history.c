/* SPDX-License-Identifier: LGPL-2.1-or-later */

/* Collects a fleet's records, and works out its hosts' occupancy and what its moves saved. */

#include "sim/history/fleet-history.h"

#include <math.h>

#include "base/alloc.h"

#define STRING_CHUNK_BYTES (16 * KIB)

static void blocker_free(void *pointer) {
        BlockedVm *blocker = pointer;

        free(blocker->vm_id);
        free(blocker->vm_name);
        free(blocker->reason);
        free(blocker);
}

static void host_history_free(void *pointer) {
        HostHistory *host = pointer;

        free(host->name);
        list_clear(&host->lives);
        g_array_unref(host->closings);
        g_array_unref(host->sleeps);
        g_array_unref(host->shutdowns);
        g_array_unref(host->expected_savings);
        g_ptr_array_unref(host->blockers);
        g_clear_pointer(&host->occupancies, g_array_unref);
        free(host);
}

static void move_batch_free(void *pointer) {
        MoveBatch *batch = pointer;

        g_ptr_array_unref(batch->moves);
        free(batch);
}

FleetHistory *fleet_history_new(void) {
        FleetHistory *history = new0(FleetHistory, 1);

        history->hosts = g_ptr_array_new_with_free_func(host_history_free);
        history->moves = g_array_new(false, false, sizeof(PastMove));
        history->batches = g_ptr_array_new_with_free_func(move_batch_free);
        history->strings = g_string_chunk_new(STRING_CHUNK_BYTES);
        return history;
}

void fleet_history_free(FleetHistory *history) {
        g_ptr_array_unref(history->hosts);
        g_array_unref(history->moves);
        g_ptr_array_unref(history->batches);
        g_string_chunk_free(history->strings);
        free(history);
}

HostHistory *fleet_history_add_host(FleetHistory *history, const char *name, Resources room) {
        HostHistory *host = new0(HostHistory, 1);

        *host = (HostHistory){ .name = xstrdup(strempty(name)),
                               .index = history->hosts->len,
                               .room = room,
                               .closings = g_array_new(false, false, sizeof(TimeSpan)),
                               .sleeps = g_array_new(false, false, sizeof(TimeSpan)),
                               .shutdowns = g_array_new(false, false, sizeof(TimeSpan)),
                               .expected_savings = g_array_new(false, false, sizeof(ExpectedSaving)),
                               .blockers = g_ptr_array_new_with_free_func(blocker_free) };
        g_ptr_array_add(history->hosts, host);
        return host;
}

void fleet_history_add_move(FleetHistory *history, PastMove move) {
        const char **texts[] = { &move.target, &move.vm_id, &move.vm_name, &move.reason, &move.outcome };

        for (size_t i = 0; i < ELEMENTSOF(texts); i++)
                *texts[i] = g_string_chunk_insert_const(history->strings, strempty(*texts[i]));
        g_array_append_val(history->moves, move);
}

void host_history_set_energy(HostHistory *host, double idle_watts, const char *energy_price) {
        host->idle_watts = idle_watts > 0 && idle_watts <= WATTS_MAX ? idle_watts : 0;
        if (parse_energy_price(energy_price, &host->energy_price, NULL) < 0)
                host->energy_price = (EnergyPrice){ 0 };
}

void host_history_add_life(HostHistory *host, const Life *life) {
        Life *copy = record_new(&life_schema);

        *copy = *life;
        copy->vm_id = xstrdup(strempty(life->vm_id));
        copy->name = xstrdup(life->name);
        copy->group = xstrdup(life->group);
        list_append(&host->lives, copy);
}

void host_history_add_sleep(HostHistory *host, TimeSpan period) {
        g_array_append_val(host->sleeps, period);
}

void host_history_add_shutdown(HostHistory *host, TimeSpan period) {
        g_array_append_val(host->shutdowns, period);
}

void host_history_add_decision(HostHistory *host, const Decision *decision) {
        GArray *closings = host->closings;
        TimeSpan *last = closings->len > 0 ? &g_array_index(closings, TimeSpan, closings->len - 1) : NULL;
        bool was_closed = last && last->until_usec == USEC_INFINITY;
        bool closed = !streq(decision->outcome, "stayed") && !streq(decision->outcome, "emptied");

        if (decision->reason != REASON_CONSOLIDATE)
                return;

        if (was_closed && !closed)
                last->until_usec = decision->time_usec;
        else if (closed && !was_closed)
                g_array_append_vals(closings, &(TimeSpan){ decision->time_usec, USEC_INFINITY }, 1);

        if (decision->verdict == VERDICT_MOVE) {
                ExpectedSaving expected = { decision->id,
                                            decision->benefit_seconds,
                                            /* The first release promised the benefit. */
                                            decision->promise_seconds ?: decision->benefit_seconds,
                                            decision->cost_seconds };

                g_array_append_val(host->expected_savings, expected);
        }
}

void host_history_set_blockers(HostHistory *host, const Decision *decision) {
        LIST_FOREACH(const Choice, choice, decision ? decision->choices : NULL) {
                if (isempty(choice->blocker))
                        continue;

                /* Only a VM that could move has a cost. */
                BlockedVm *blocker = new0(BlockedVm, 1);
                *blocker = (BlockedVm){ xstrdup(choice->vm_id),
                                        xstrdup(choice->vm_name),
                                        xstrdup(choice->blocker),
                                        choice->cost_seconds == 0 };
                g_ptr_array_add(host->blockers, blocker);
        }
}

TimeSpan fleet_history_stay(const FleetHistory *history, const Life *life) {
        TimeSpan stay = { life->arrived_usec,
                          life->ending == ENDING_NONE ? USEC_INFINITY : life->left_usec };

        return span_overlap(stay, fleet_history_span(history));
}

typedef struct OccupancyChange {
        usec_t time_usec;
        Resources size;
        bool comes;
} OccupancyChange;

static int compare_changes(const void *left, const void *right) {
        const OccupancyChange *a = left, *b = right;

        return (a->time_usec > b->time_usec) - (a->time_usec < b->time_usec);
}

static void add_changes(GArray *changes, const FleetHistory *history, const HostHistory *host) {
        LIST_FOREACH(const Life, life, host->lives) {
                TimeSpan stay = fleet_history_stay(history, life);
                OccupancyChange both[] = { { stay.from_usec, life->size, true },
                                           { stay.until_usec, life->size } };

                if (stay.from_usec < stay.until_usec)
                        g_array_append_vals(changes, both, ELEMENTSOF(both));
        }
}

static GArray *occupancies_of(const FleetHistory *history, GArray *changes) {
        GArray *occupancies = g_array_new(false, false, sizeof(Occupancy));
        Occupancy now = { fleet_history_span(history) };

        g_array_sort(changes, compare_changes);
        ARRAY_FOREACH(const OccupancyChange, change, changes) {
                now.span.until_usec = change->time_usec;
                if (now.span.from_usec < now.span.until_usec)
                        g_array_append_val(occupancies, now);

                now.span = (TimeSpan){ change->time_usec, history->end_usec };
                now.used = (change->comes ? resources_add : resources_sub)(now.used, change->size);
                now.n_vms = change->comes ? now.n_vms + 1 : now.n_vms - 1;
        }
        if (now.span.from_usec < now.span.until_usec)
                g_array_append_val(occupancies, now);
        return occupancies;
}

static int compare_moves(const void *left, const void *right) {
        const PastMove *a = left, *b = right;

        return (a->time_usec > b->time_usec) - (a->time_usec < b->time_usec);
}

static const ExpectedSaving *expected_saving_of(const PastMove *move) {
        ARRAY_FOREACH(const ExpectedSaving, expected, move->source->expected_savings)
                if (expected->decision_id == move->decision_id)
                        return expected;
        return NULL;
}

static void group_moves(FleetHistory *history) {
        _cleanup_free_ MoveBatch **latest = new0(MoveBatch *, history->hosts->len + 1);

        g_array_sort(history->moves, compare_moves);
        ARRAY_FOREACH(PastMove, move, history->moves) {
                MoveBatch **own = &latest[move->source->index];
                const PastMove *first = *own ? (*own)->moves->pdata[0] : NULL;

                if (!first || move->decision_id == 0 || first->decision_id != move->decision_id) {
                        *own = new0(MoveBatch, 1);
                        **own = (MoveBatch){ g_ptr_array_new(), expected_saving_of(move) };
                        g_ptr_array_add(history->batches, *own);
                }
                g_ptr_array_add((*own)->moves, move);
        }
}

/* Returns the stays of each VM that moved, by its id. */
static GHashTable *index_stays(const FleetHistory *history) {
        GHashTable *stays =
                g_hash_table_new_full(g_str_hash, g_str_equal, NULL, (GDestroyNotify) g_ptr_array_unref);

        ARRAY_FOREACH(const PastMove, move, history->moves)
                g_hash_table_insert(stays, (char *) move->vm_id, g_ptr_array_new());
        LIST_FOREACH(const HostHistory, host, history->hosts)
                LIST_FOREACH(Life, life, host->lives) {
                        GPtrArray *own = g_hash_table_lookup(stays, life->vm_id);

                        if (own)
                                g_ptr_array_add(own, life);
                }
        return stays;
}

/* When the VM first stopped after the move, wherever it was by then. */
static usec_t end_after(const FleetHistory *history, GHashTable *stays, const PastMove *move) {
        const GPtrArray *own = g_hash_table_lookup(stays, move->vm_id);
        usec_t end_usec = history->end_usec;

        LIST_FOREACH(const Life, life, own)
                if (life->ending == ENDING_EXITED && life->left_usec >= move->time_usec)
                        end_usec = MIN(end_usec, life->left_usec);
        return end_usec;
}

/* Moves saved nothing unless the host went on to be empty before it got another VM. */
static TimeSpan next_empty_span(const HostHistory *host, usec_t from_usec) {
        size_t n_vms = SIZE_MAX;

        ARRAY_FOREACH(const Occupancy, occupancy, host->occupancies) {
                if (occupancy->span.until_usec <= from_usec)
                        continue;
                if (occupancy->n_vms == 0)
                        return occupancy->span;
                if (occupancy->n_vms > n_vms)
                        break;
                n_vms = occupancy->n_vms;
        }
        return (TimeSpan){ 0 };
}

static void count_saving(const FleetHistory *history, GHashTable *stays, MoveBatch *batch) {
        const PastMove *last = batch->moves->pdata[batch->moves->len - 1];
        TimeSpan outlived = { last->time_usec, last->time_usec };

        LIST_FOREACH(const PastMove, move, batch->moves)
                if (past_move_arrived(move))
                        outlived.until_usec = MAX(outlived.until_usec, end_after(history, stays, move));

        TimeSpan saved = span_overlap(outlived, next_empty_span(last->source, last->time_usec));
        batch->saved_seconds = span_seconds(saved);
        batch->saving = batch->saved_seconds > 0 && saved.until_usec == history->end_usec;
}

/* If several batches lead to one period of being empty, the last gets the credit. */
static void count_savings(FleetHistory *history) {
        g_autoptr(GHashTable) stays = index_stays(history);
        _cleanup_free_ MoveBatch **latest = new0(MoveBatch *, history->hosts->len + 1);

        LIST_FOREACH(MoveBatch, batch, history->batches) {
                const PastMove *first = batch->moves->pdata[0];
                MoveBatch *before = latest[first->source->index];

                count_saving(history, stays, batch);
                latest[first->source->index] = batch;
                if (!before)
                        continue;

                const PastMove *earlier = before->moves->pdata[before->moves->len - 1];
                if (next_empty_span(first->source, earlier->time_usec).from_usec >= first->time_usec)
                        *before = (MoveBatch){ before->moves, before->expected };
        }
}

void fleet_history_finish(FleetHistory *history, usec_t begin_usec, usec_t end_usec) {
        history->begin_usec = begin_usec;
        history->end_usec = end_usec;

        LIST_FOREACH(HostHistory, host, history->hosts) {
                g_autoptr(GArray) changes = g_array_new(false, false, sizeof(OccupancyChange));

                add_changes(changes, history, host);
                host->occupancies = occupancies_of(history, changes);
        }
        for (unsigned i = history->moves->len; i-- > 0;) {
                usec_t time_usec = g_array_index(history->moves, PastMove, i).time_usec;

                if (time_usec < begin_usec || time_usec > end_usec)
                        g_array_remove_index_fast(history->moves, i);
        }
        group_moves(history);
        count_savings(history);
}

void fleet_history_spread(
        const FleetHistory *history, TimeSpan span, double value, double *means, size_t count) {
        span = span_overlap(span, fleet_history_span(history));
        if (span.from_usec >= span.until_usec)
                return;

        double scale = (double) count / (double) (history->end_usec - history->begin_usec);
        double from = (double) (span.from_usec - history->begin_usec) * scale;
        double until = (double) (span.until_usec - history->begin_usec) * scale;

        for (size_t i = (size_t) from; i < count && (double) i < until; i++)
                means[i] += value * (fmin(until, (double) i + 1) - fmax(from, (double) i));
}

void host_history_parts(const FleetHistory *history, const HostHistory *host, HostPart *ret, size_t count) {
        _cleanup_free_ double *known = new0(double, count), *busy = new0(double, count),
                              *closed = new0(double, count), *off = new0(double, count),
                              *load = new0(double, count);

        fleet_history_spread(history, fleet_history_watched(history, host), 1, known, count);
        ARRAY_FOREACH(const TimeSpan, period, host->shutdowns)
                fleet_history_spread(history, *period, -1, known, count);
        ARRAY_FOREACH(const Occupancy, occupancy, host->occupancies)
                if (occupancy->n_vms > 0) {
                        fleet_history_spread(history, occupancy->span, 1, busy, count);
                        fleet_history_spread(history,
                                             occupancy->span,
                                             resources_load(occupancy->used, host->room),
                                             load,
                                             count);
                }
        ARRAY_FOREACH(const TimeSpan, closing, host->closings)
                fleet_history_spread(history, *closing, 1, closed, count);
        ARRAY_FOREACH(const TimeSpan, period, host->sleeps)
                fleet_history_spread(history, *period, 1, off, count);

        for (size_t i = 0; i < count; i++)
                ret[i] = (HostPart){
                        known[i], busy[i], closed[i], off[i], busy[i] > 0 ? fmin(load[i] / busy[i], 1) : 0
                };
}

Resources fleet_history_largest_room(const FleetHistory *history) {
        Resources room = { 0 };

        LIST_FOREACH(const HostHistory, host, history->hosts)
                room = resources_max(room, host_history_proven_room(host));
        return room;
}

SavingTotals fleet_history_savings(const FleetHistory *history) {
        SavingTotals totals = { 0 };

        LIST_FOREACH(const MoveBatch, batch, history->batches)
                if (batch->expected) {
                        totals.cost_seconds += batch->expected->cost_seconds;
                        totals.benefit_seconds += batch->expected->benefit_seconds;
                        totals.promised_seconds += batch->expected->promise_seconds;
                        totals.saved_seconds += batch->saved_seconds;
                }
        return totals;
}

Resources host_history_proven_room(const HostHistory *host) {
        Resources room = host->room;

        ARRAY_FOREACH(const Occupancy, occupancy, host->occupancies)
                room = resources_max(room, occupancy->used);
        return room;
}

void fleet_history_lower_bound(const FleetHistory *history, double *ret, size_t count) {
        g_autoptr(GArray) changes = g_array_new(false, false, sizeof(OccupancyChange));
        Resources room = fleet_history_largest_room(history);

        LIST_FOREACH(const HostHistory, host, history->hosts)
                add_changes(changes, history, host);

        g_autoptr(GArray) occupancies = occupancies_of(history, changes);
        memset(ret, 0, count * sizeof(*ret));
        ARRAY_FOREACH(const Occupancy, occupancy, occupancies)
                fleet_history_spread(
                        history, occupancy->span, ceil(resources_load(occupancy->used, room)), ret, count);
}
