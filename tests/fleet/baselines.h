/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

/* Simpler ways to order a drain's moves and a target's queue, for comparison with larsd's own. A program
 * that includes baselines.c is linked with $(WRAP_BASELINES), which puts these in the place of the real
 * ones. */

#include <stdbool.h>

typedef enum SlotOrder {
        SLOT_ORDER_VIRTUAL_SIZE, /* larsd's own */
        SLOT_ORDER_FIRST_COME,
        SLOT_ORDER_EQUAL,    /* the source that holds the fewest slots goes first */
        SLOT_ORDER_SHORTEST, /* the drain with the least work left goes first */
} SlotOrder;

/* These hold for every agent in the process. */
extern SlotOrder baseline_slot_order;
extern bool baseline_drain_in_any_order; /* instead of the longest-lived VM first */
