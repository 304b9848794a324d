/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

/* Every kind of record that an agent stores or sends to a peer. The names and the records' fields are
 * released formats: add to them, and never rename one. */

#include "policy/core/action.h"

/* By Table: its name in the store, and the schema of its rows. */
extern const Names table_names;
extern const Schema *const table_schemas[TABLE_COUNT];

typedef struct MessageKind {
        const char *name; /* its member on the peer interface */
        const Schema *schema;
} MessageKind;

/* Ends with a row of zeroes. */
extern const MessageKind message_kinds[];
