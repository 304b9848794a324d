/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

/* What hosts say to each other about the needs of a VM that is yet to be created. A query is repeated until
 * it is answered, and goes only to a host whose summary has `checks_needs`. */

#include "policy/records/need.h"

/* What one query may hold. */
#define QUERIED_NEEDS_MAX 1024
#define QUERIED_NEEDS_BYTES_MAX (512 * KIB)

typedef struct NeedsQuery {
        uint64_t id;
        GPtrArray *needs; /* Need */
        bool fetch;       /* they are media to copy from the sender, with its findings as their values */
        char *vm_id;
        char *vm_name;
} NeedsQuery;

typedef struct NeedsAnswer {
        uint64_t id;
        bool pending;     /* the host is at work, and will answer again */
        char *error;      /* a sentence */
        GPtrArray *needs; /* the query's, in its order, with `found` filled in; none after a fetch */
} NeedsAnswer;

extern const Schema needs_query_schema, needs_answer_schema;
