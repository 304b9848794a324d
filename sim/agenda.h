/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

/* What is due in a simulated fleet, earliest first. Items of one instant come in the order in which they
 * were added, which makes a run repeatable. */

#include "base/record.h"
#include "base/units.h"

typedef struct Host Host;

typedef enum ItemKind {
        ITEM_WAKE,
        ITEM_MESSAGE, /* `record`, from `host` to `receiver`, or to all its neighbours if that is NULL */
        ITEM_STORED,  /* `token` */
        ITEM_TASK,    /* `record` */
        ITEM_CLOSE,   /* the scheduler stops holding `host` open */
        ITEM_OFF,     /* its neighbours lose `host` */
        ITEM_BOOTED,
} ItemKind;

typedef struct Item {
        usec_t time_usec;
        uint64_t serial;
        ItemKind kind;
        Host *host;
        void *record; /* a reference, which passes to whoever takes the item */
        union {
                Host *receiver;
                uint64_t token;
        };
} Item;

/* A zeroed Agenda is empty. */
typedef struct Agenda {
        Item *heap;
        size_t count, capacity;
        uint64_t last_serial;
} Agenda;

void agenda_done(Agenda *agenda);
void agenda_add(Agenda *agenda, Item item);
/* The agenda must not be empty. */
Item agenda_take(Agenda *agenda);

static inline usec_t agenda_next_usec(const Agenda *agenda) {
        return agenda->count > 0 ? agenda->heap[0].time_usec : USEC_INFINITY;
}
