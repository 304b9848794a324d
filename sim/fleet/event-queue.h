/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

/* The future events of a simulated fleet, earliest first. Events of one instant come in the order in which
 * they were added, which makes a run repeatable. */

#include "base/record.h"
#include "base/units.h"

typedef struct SimHost SimHost;

typedef enum QueuedEventKind {
        QUEUED_WAKE,
        QUEUED_MESSAGE, /* `record`, from `host` to `receiver`, or to all its neighbours if that is NULL */
        QUEUED_STORED,  /* the write with that `token` is durable */
        QUEUED_TASK,    /* libvirt does the Task in `record` */
        QUEUED_CLOSE,   /* the scheduler stops holding `host` open */
        QUEUED_OFF,     /* its neighbours lose `host` */
        QUEUED_BOOTED,
} QueuedEventKind;

typedef struct QueuedEvent {
        usec_t time_usec;
        uint64_t serial;
        QueuedEventKind kind;
        SimHost *host;
        void *record; /* a reference, which passes to whoever takes the event */
        union {
                SimHost *receiver;
                uint64_t token;
        };
} QueuedEvent;

/* A zero-initialised EventQueue is empty. */
typedef struct EventQueue {
        QueuedEvent *heap;
        size_t count, capacity;
        uint64_t last_serial;
} EventQueue;

/* Releases the events' records, and leaves the queue empty. */
void event_queue_done(EventQueue *queue);
/* Adds the event, and takes over its reference to the record. */
void event_queue_add(EventQueue *queue, QueuedEvent queued);
/* Removes and returns the earliest event. The queue must not be empty. */
QueuedEvent event_queue_take(EventQueue *queue);

/* Returns the time of the earliest event, or USEC_INFINITY. */
static inline usec_t event_queue_next_usec(const EventQueue *queue) {
        return queue->count > 0 ? queue->heap[0].time_usec : USEC_INFINITY;
}
