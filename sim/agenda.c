/* SPDX-License-Identifier: LGPL-2.1-or-later */
#include "sim/agenda.h"

void agenda_done(Agenda *agenda) {
        for (size_t i = 0; i < agenda->count; i++)
                record_unref(agenda->heap[i].record);
        g_free(agenda->heap);
        *agenda = (Agenda){ 0 };
}

static bool is_before(const Item *a, const Item *b) {
        return a->time_usec != b->time_usec ? a->time_usec < b->time_usec : a->serial < b->serial;
}

void agenda_add(Agenda *agenda, Item item) {
        if (agenda->count == agenda->capacity) {
                agenda->capacity = 2 * agenda->capacity + 1;
                agenda->heap = g_renew(Item, agenda->heap, agenda->capacity);
        }
        item.serial = ++agenda->last_serial;

        size_t hole = agenda->count++;
        for (; hole > 0 && is_before(&item, &agenda->heap[(hole - 1) / 2]); hole = (hole - 1) / 2)
                agenda->heap[hole] = agenda->heap[(hole - 1) / 2];
        agenda->heap[hole] = item;
}

Item agenda_take(Agenda *agenda) {
        Item *heap = agenda->heap;
        Item first = heap[0], last = heap[--agenda->count];
        size_t hole = 0;

        for (size_t child = 1; child < agenda->count; child = 2 * hole + 1) {
                if (child + 1 < agenda->count && is_before(&heap[child + 1], &heap[child]))
                        child++;
                if (!is_before(&heap[child], &last))
                        break;
                heap[hole] = heap[child];
                hole = child;
        }
        heap[hole] = last;
        return first;
}
