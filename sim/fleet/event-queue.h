/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

/* What is due in a simulated fleet, earliest first. Items of one instant come in the order in which they
 * were added, which makes a run repeatable. */

#include "base/record.h"
#include "base/units.h"

typedef struct SimHost SimHost;

typedef enum QueuedEventKind {
        QUEUED_WAKE,
        QUEUED_MESSAGE, /* `record`, from `host` to `receiver`, or to all its neighbours if that is NULL */
        QUEUED_STORED,  /* `token` */
        QUEUED_TASK,    /* `record` */
        QUEUED_CLOSE,   /* the scheduler stops holding `host` open */
        QUEUED_OFF,     /* its neighbours lose `host` */
        QUEUED_BOOTED,
} QueuedEventKind;

typedef struct QueuedEvent {
        usec_t time_usec;
        uint64_t serial;
        QueuedEventKind kind;
        SimHost *host;
        void *record; /* a reference, which passes to whoever takes the item */
        union {
                SimHost *receiver;
                uint64_t token;
        };
} QueuedEvent;

/* A zeroed EventQueue is empty. */
typedef struct EventQueue {
        QueuedEvent *heap;
        size_t count, capacity;
        uint64_t last_serial;
} EventQueue;

void event_queue_done(EventQueue *queue);
void event_queue_add(EventQueue *queue, QueuedEvent queued);
/* The agenda must not be empty. */
QueuedEvent event_queue_take(EventQueue *queue);

static inline usec_t event_queue_next_usec(const EventQueue *queue) {
        return queue->count > 0 ? queue->heap[0].time_usec : USEC_INFINITY;
}
