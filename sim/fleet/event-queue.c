/* SPDX-License-Identifier: LGPL-2.1-or-later */

/* A binary heap of events, ordered by time. */

#include "sim/fleet/event-queue.h"

void event_queue_done(EventQueue *queue) {
        for (size_t i = 0; i < queue->count; i++)
                record_unref(queue->heap[i].record);
        g_free(queue->heap);
        *queue = (EventQueue){ 0 };
}

static bool is_before(const QueuedEvent *a, const QueuedEvent *b) {
        return a->time_usec != b->time_usec ? a->time_usec < b->time_usec : a->serial < b->serial;
}

void event_queue_add(EventQueue *queue, QueuedEvent queued) {
        if (queue->count == queue->capacity) {
                queue->capacity = 2 * queue->capacity + 1;
                queue->heap = g_renew(QueuedEvent, queue->heap, queue->capacity);
        }
        queued.serial = ++queue->last_serial;

        size_t hole = queue->count++;
        for (; hole > 0 && is_before(&queued, &queue->heap[(hole - 1) / 2]); hole = (hole - 1) / 2)
                queue->heap[hole] = queue->heap[(hole - 1) / 2];
        queue->heap[hole] = queued;
}

QueuedEvent event_queue_take(EventQueue *queue) {
        QueuedEvent *heap = queue->heap;
        QueuedEvent first = heap[0], last = heap[--queue->count];
        size_t hole = 0;

        for (size_t child = 1; child < queue->count; child = 2 * hole + 1) {
                if (child + 1 < queue->count && is_before(&heap[child + 1], &heap[child]))
                        child++;
                if (!is_before(&heap[child], &last))
                        break;
                heap[hole] = heap[child];
                hole = child;
        }
        heap[hole] = last;
        return first;
}
