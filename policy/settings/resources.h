/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

/* vCPUs and memory: what a VM takes, and what a host has room for. */

#include "base/record.h"

typedef struct Resources {
        uint64_t vcpus;
        uint64_t memory_bytes;
} Resources;

extern const Schema resources_schema;

/* Peers supply some of these figures, so the sum saturates and the difference stops at zero. */
static inline Resources resources_add(Resources a, Resources b) {
        return (Resources){ a.vcpus + MIN(b.vcpus, UINT64_MAX - a.vcpus),
                            a.memory_bytes + MIN(b.memory_bytes, UINT64_MAX - a.memory_bytes) };
}

static inline Resources resources_sub(Resources a, Resources b) {
        return (Resources){ a.vcpus - MIN(a.vcpus, b.vcpus),
                            a.memory_bytes - MIN(a.memory_bytes, b.memory_bytes) };
}

static inline bool resources_equal(Resources a, Resources b) {
        return a.vcpus == b.vcpus && a.memory_bytes == b.memory_bytes;
}

static inline bool resources_fit(Resources wanted, Resources room) {
        return wanted.vcpus <= room.vcpus && wanted.memory_bytes <= room.memory_bytes;
}

/* Returns the share of `room` that `used` takes: of its vCPUs or of its memory, whichever is larger. */
static inline double resources_load(Resources used, Resources room) {
        double vcpus = (double) used.vcpus / (double) MAX(room.vcpus, 1);
        double memory = (double) used.memory_bytes / (double) MAX(room.memory_bytes, 1);

        return MAX(vcpus, memory);
}
