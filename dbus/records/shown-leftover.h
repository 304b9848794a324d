/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

/* A leftover, as the bus shows it. docs/bus.md describes the fields. */

#include "base/record.h"
#include "base/units.h"

typedef struct ShownLeftover {
        char *path, *kind, *vm_id, *vm_name, *peer;
        usec_t left_usec;
        uint64_t bytes;
        char *state, *detail;
        bool pending;
} ShownLeftover;

extern const Schema shown_leftover_schema;
