/* SPDX-License-Identifier: LGPL-2.1-or-later */
#include "sim/chronicle.h"

#include <math.h>

#include "base/alloc.h"

#define STRING_CHUNK_BYTES (16 * KIB)

static void blocker_free(void *pointer) {
        Blocker *blocker = pointer;

        free(blocker->vm_id);
        free(blocker->vm_name);
        free(blocker->reason);
        free(blocker);
}

static void host_log_free(void *pointer) {
        HostLog *host = pointer;

        free(host->name);
        list_clear(&host->lives);
        g_array_unref(host->closings);
        g_array_unref(host->naps);
        g_array_unref(host->promises);
        g_ptr_array_unref(host->blockers);
        g_clear_pointer(&host->tenancies, g_array_unref);
        free(host);
}

static void emptying_free(void *pointer) {
        Emptying *emptying = pointer;

        g_ptr_array_unref(emptying->moves);
        free(emptying);
}

Chronicle *chronicle_new(void) {
        Chronicle *chronicle = new0(Chronicle, 1);

        chronicle->hosts = g_ptr_array_new_with_free_func(host_log_free);
        chronicle->moves = g_array_new(false, false, sizeof(PastMove));
        chronicle->emptyings = g_ptr_array_new_with_free_func(emptying_free);
        chronicle->strings = g_string_chunk_new(STRING_CHUNK_BYTES);
        return chronicle;
}

void chronicle_free(Chronicle *chronicle) {
        g_ptr_array_unref(chronicle->hosts);
        g_array_unref(chronicle->moves);
        g_ptr_array_unref(chronicle->emptyings);
        g_string_chunk_free(chronicle->strings);
        free(chronicle);
}

HostLog *chronicle_add_host(Chronicle *chronicle, const char *name, Resources room) {
        HostLog *host = new0(HostLog, 1);

        *host = (HostLog){ .name = xstrdup(strempty(name)),
                           .index = chronicle->hosts->len,
                           .room = room,
                           .closings = g_array_new(false, false, sizeof(Span)),
                           .naps = g_array_new(false, false, sizeof(Span)),
                           .promises = g_array_new(false, false, sizeof(Promise)),
                           .blockers = g_ptr_array_new_with_free_func(blocker_free) };
        g_ptr_array_add(chronicle->hosts, host);
        return host;
}

void chronicle_add_move(Chronicle *chronicle, PastMove move) {
        const char **texts[] = { &move.target, &move.vm_id, &move.vm_name, &move.reason, &move.outcome };

        for (size_t i = 0; i < ELEMENTSOF(texts); i++)
                *texts[i] = g_string_chunk_insert_const(chronicle->strings, strempty(*texts[i]));
        g_array_append_val(chronicle->moves, move);
}

void host_log_add_life(HostLog *host, const Life *life) {
        Life *copy = record_new(&life_schema);

        *copy = *life;
        copy->vm_id = xstrdup(strempty(life->vm_id));
        copy->name = xstrdup(life->name);
        copy->group = xstrdup(life->group);
        list_append(&host->lives, copy);
}

void host_log_add_nap(HostLog *host, Span nap) {
        g_array_append_val(host->naps, nap);
}

void host_log_add_decision(HostLog *host, const Decision *decision) {
        GArray *closings = host->closings;
        Span *last = closings->len > 0 ? &g_array_index(closings, Span, closings->len - 1) : NULL;
        bool was_closed = last && last->until_usec == USEC_INFINITY;
        bool closed = !streq(decision->outcome, "stayed") && !streq(decision->outcome, "emptied");

        if (decision->reason != REASON_CONSOLIDATE)
                return;

        if (was_closed && !closed)
                last->until_usec = decision->time_usec;
        else if (closed && !was_closed)
                g_array_append_vals(closings, &(Span){ decision->time_usec, USEC_INFINITY }, 1);

        if (decision->verdict == VERDICT_MOVE) {
                Promise promise = { decision->id, decision->benefit_seconds, decision->cost_seconds };

                g_array_append_val(host->promises, promise);
        }
}

void host_log_set_blockers(HostLog *host, const Decision *decision) {
        LIST_FOREACH(const Choice, choice, decision ? decision->choices : NULL) {
                if (isempty(choice->blocker))
                        continue;

                /* Only a VM that could move has a cost. */
                Blocker *blocker = new0(Blocker, 1);
                *blocker = (Blocker){ xstrdup(choice->vm_id),
                                      xstrdup(choice->vm_name),
                                      xstrdup(choice->blocker),
                                      choice->cost_seconds == 0 };
                g_ptr_array_add(host->blockers, blocker);
        }
}

Span chronicle_stay(const Chronicle *chronicle, const Life *life) {
        Span stay = { life->arrived_usec, life->ending == ENDING_NONE ? USEC_INFINITY : life->left_usec };

        return span_overlap(stay, chronicle_span(chronicle));
}

typedef struct Change {
        usec_t time_usec;
        Resources size;
        bool comes;
} Change;

static int compare_changes(const void *left, const void *right) {
        const Change *a = left, *b = right;

        return (a->time_usec > b->time_usec) - (a->time_usec < b->time_usec);
}

static void add_changes(GArray *changes, const Chronicle *chronicle, const HostLog *host) {
        LIST_FOREACH(const Life, life, host->lives) {
                Span stay = chronicle_stay(chronicle, life);
                Change both[] = { { stay.from_usec, life->size, true }, { stay.until_usec, life->size } };

                if (stay.from_usec < stay.until_usec)
                        g_array_append_vals(changes, both, ELEMENTSOF(both));
        }
}

static GArray *tenancies_of(const Chronicle *chronicle, GArray *changes) {
        GArray *tenancies = g_array_new(false, false, sizeof(Tenancy));
        Tenancy now = { chronicle_span(chronicle) };

        g_array_sort(changes, compare_changes);
        ARRAY_FOREACH(const Change, change, changes) {
                now.span.until_usec = change->time_usec;
                if (now.span.from_usec < now.span.until_usec)
                        g_array_append_val(tenancies, now);

                now.span = (Span){ change->time_usec, chronicle->end_usec };
                now.used = (change->comes ? resources_add : resources_sub)(now.used, change->size);
                now.n_vms = change->comes ? now.n_vms + 1 : now.n_vms - 1;
        }
        if (now.span.from_usec < now.span.until_usec)
                g_array_append_val(tenancies, now);
        return tenancies;
}

static int compare_moves(const void *left, const void *right) {
        const PastMove *a = left, *b = right;

        return (a->time_usec > b->time_usec) - (a->time_usec < b->time_usec);
}

static const Promise *promise_of(const PastMove *move) {
        ARRAY_FOREACH(const Promise, promise, move->source->promises)
                if (promise->decision_id == move->decision_id)
                        return promise;
        return NULL;
}

static void group_moves(Chronicle *chronicle) {
        _cleanup_free_ Emptying **latest = new0(Emptying *, chronicle->hosts->len + 1);

        g_array_sort(chronicle->moves, compare_moves);
        ARRAY_FOREACH(PastMove, move, chronicle->moves) {
                Emptying **own = &latest[move->source->index];
                const PastMove *first = *own ? (*own)->moves->pdata[0] : NULL;

                if (!first || move->decision_id == 0 || first->decision_id != move->decision_id) {
                        *own = new0(Emptying, 1);
                        **own = (Emptying){ g_ptr_array_new(), promise_of(move) };
                        g_ptr_array_add(chronicle->emptyings, *own);
                }
                g_ptr_array_add((*own)->moves, move);
        }
}

/* Every stay, by its VM's id. */
static GHashTable *index_stays(const Chronicle *chronicle) {
        GHashTable *stays =
                g_hash_table_new_full(g_str_hash, g_str_equal, NULL, (GDestroyNotify) g_ptr_array_unref);

        ARRAY_FOREACH(const PastMove, move, chronicle->moves)
                g_hash_table_insert(stays, (char *) move->vm_id, g_ptr_array_new());
        LIST_FOREACH(const HostLog, host, chronicle->hosts)
                LIST_FOREACH(Life, life, host->lives) {
                        GPtrArray *own = g_hash_table_lookup(stays, life->vm_id);

                        if (own)
                                g_ptr_array_add(own, life);
                }
        return stays;
}

/* When the VM first stopped after the move, wherever it was by then. */
static usec_t end_after(const Chronicle *chronicle, GHashTable *stays, const PastMove *move) {
        const GPtrArray *own = g_hash_table_lookup(stays, move->vm_id);
        usec_t end_usec = chronicle->end_usec;

        LIST_FOREACH(const Life, life, own)
                if (life->ending == ENDING_EXITED && life->left_usec >= move->time_usec)
                        end_usec = MIN(end_usec, life->left_usec);
        return end_usec;
}

/* Moves saved nothing unless the host went on to be empty before it got another VM. */
static Span next_empty_span(const HostLog *host, usec_t from_usec) {
        size_t n_vms = SIZE_MAX;

        ARRAY_FOREACH(const Tenancy, tenancy, host->tenancies) {
                if (tenancy->span.until_usec <= from_usec)
                        continue;
                if (tenancy->n_vms == 0)
                        return tenancy->span;
                if (tenancy->n_vms > n_vms)
                        break;
                n_vms = tenancy->n_vms;
        }
        return (Span){ 0 };
}

static void count_saving(const Chronicle *chronicle, GHashTable *stays, Emptying *emptying) {
        const PastMove *last = emptying->moves->pdata[emptying->moves->len - 1];
        Span outlived = { last->time_usec, last->time_usec };

        LIST_FOREACH(const PastMove, move, emptying->moves)
                if (past_move_arrived(move))
                        outlived.until_usec = MAX(outlived.until_usec, end_after(chronicle, stays, move));

        Span saved = span_overlap(outlived, next_empty_span(last->source, last->time_usec));
        emptying->saved_seconds = span_seconds(saved);
        emptying->saving = emptying->saved_seconds > 0 && saved.until_usec == chronicle->end_usec;
}

/* Of several rounds of moves that lead to one empty spell, the last gets the credit. */
static void count_savings(Chronicle *chronicle) {
        g_autoptr(GHashTable) stays = index_stays(chronicle);
        _cleanup_free_ Emptying **latest = new0(Emptying *, chronicle->hosts->len + 1);

        LIST_FOREACH(Emptying, emptying, chronicle->emptyings) {
                const PastMove *first = emptying->moves->pdata[0];
                Emptying *before = latest[first->source->index];

                count_saving(chronicle, stays, emptying);
                latest[first->source->index] = emptying;
                if (!before)
                        continue;

                const PastMove *earlier = before->moves->pdata[before->moves->len - 1];
                if (next_empty_span(first->source, earlier->time_usec).from_usec >= first->time_usec)
                        *before = (Emptying){ before->moves, before->promise };
        }
}

void chronicle_finish(Chronicle *chronicle, usec_t begin_usec, usec_t end_usec) {
        chronicle->begin_usec = begin_usec;
        chronicle->end_usec = end_usec;

        LIST_FOREACH(HostLog, host, chronicle->hosts) {
                g_autoptr(GArray) changes = g_array_new(false, false, sizeof(Change));

                add_changes(changes, chronicle, host);
                host->tenancies = tenancies_of(chronicle, changes);
        }
        for (unsigned i = chronicle->moves->len; i-- > 0;) {
                usec_t time_usec = g_array_index(chronicle->moves, PastMove, i).time_usec;

                if (time_usec < begin_usec || time_usec > end_usec)
                        g_array_remove_index_fast(chronicle->moves, i);
        }
        group_moves(chronicle);
        count_savings(chronicle);
}

void chronicle_spread(const Chronicle *chronicle, Span span, double value, double *means, size_t count) {
        span = span_overlap(span, chronicle_span(chronicle));
        if (span.from_usec >= span.until_usec)
                return;

        double scale = (double) count / (double) (chronicle->end_usec - chronicle->begin_usec);
        double from = (double) (span.from_usec - chronicle->begin_usec) * scale;
        double until = (double) (span.until_usec - chronicle->begin_usec) * scale;

        for (size_t i = (size_t) from; i < count && (double) i < until; i++)
                means[i] += value * (fmin(until, (double) i + 1) - fmax(from, (double) i));
}

double chronicle_busy_seconds(const Chronicle *chronicle) {
        double seconds = 0;

        LIST_FOREACH(const HostLog, host, chronicle->hosts)
                ARRAY_FOREACH(const Tenancy, tenancy, host->tenancies)
                        if (tenancy->n_vms > 0)
                                seconds += span_seconds(tenancy->span);
        return seconds;
}

Resources chronicle_largest_room(const Chronicle *chronicle) {
        Resources room = { 0 };

        LIST_FOREACH(const HostLog, host, chronicle->hosts)
                room = resources_max(room, host_log_proven_room(host));
        return room;
}

Resources host_log_proven_room(const HostLog *host) {
        Resources room = host->room;

        ARRAY_FOREACH(const Tenancy, tenancy, host->tenancies)
                room = resources_max(room, tenancy->used);
        return room;
}

void chronicle_lower_bound(const Chronicle *chronicle, double *ret, size_t count) {
        g_autoptr(GArray) changes = g_array_new(false, false, sizeof(Change));
        Resources room = chronicle_largest_room(chronicle);

        LIST_FOREACH(const HostLog, host, chronicle->hosts)
                add_changes(changes, chronicle, host);

        g_autoptr(GArray) tenancies = tenancies_of(chronicle, changes);
        memset(ret, 0, count * sizeof(*ret));
        ARRAY_FOREACH(const Tenancy, tenancy, tenancies)
                chronicle_spread(
                        chronicle, tenancy->span, ceil(resources_load(tenancy->used, room)), ret, count);
}
