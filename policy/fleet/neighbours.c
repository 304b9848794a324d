/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* Picks a host's neighbours from a ring on which the hosts lie in the order of their names' hashes: the
 * nearest on either side. Neighbours thus know mostly the same hosts, which lets them agree on which one
 * closes. */

#include "policy/fleet/neighbours.h"

#include "base/alloc.h"
#include "base/text.h"

typedef struct RingPosition {
        uint64_t distance; /* from `self`, one way round the ring */
        size_t index;
        const char *name;
} RingPosition;

static int compare_positions(const void *left, const void *right) {
        const RingPosition *a = left, *b = right;

        if (a->distance != b->distance)
                return a->distance < b->distance ? -1 : 1;
        return strcmp(a->name, b->name);
}

static int compare_indices(const void *left, const void *right) {
        size_t a = *(const size_t *) left, b = *(const size_t *) right;

        return (a > b) - (a < b);
}

size_t
neighbours_of(const char *const *fleet, size_t count, const char *self, size_t ret[static NEIGHBOURS_MAX]) {
        _cleanup_free_ RingPosition *ring = new0(RingPosition, count + 1);
        uint64_t origin = text_hash(self);
        size_t n_others = 0, n = 0;

        for (size_t i = 0; i < count; i++)
                if (!streq(fleet[i], self))
                        ring[n_others++] = (RingPosition){ text_hash(fleet[i]) - origin, i, fleet[i] };
        qsort(ring, n_others, sizeof(RingPosition), compare_positions);

        for (size_t i = 0; i < n_others; i++)
                if (i < NEIGHBOURS_MAX / 2 || n_others - i <= NEIGHBOURS_MAX / 2)
                        ret[n++] = ring[i].index;
        qsort(ret, n, sizeof(size_t), compare_indices);
        return n;
}
