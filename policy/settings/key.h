/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

/* A configuration key, and the functions that work on any table of keys. There are three tables: the host's
 * in settings.c, a VM's in vm-settings.c, and the daemon's in agent/config/config.c.
 *
 * Each table is a macro that lists its rows. It is expanded twice: into an array of Keys, and into the
 * schema of the record that the keys fill in (base/record.h). So one row is all that a key needs. */

#include "base/error.h"
#include "base/record.h"

/* A parser's result for a value that it has taken, but that may not mean what was intended. `error` says
 * why. */
#define VALUE_WARNING 1

/* Parses `text` into the struct member at `value`. Returns 0, VALUE_WARNING, or -errno if the text is wrong.
 * A message starts with the text. values.h has the parsers that tables share. */
typedef int (*ValueParser)(const char *text, void *value, Error *error);

typedef struct Key {
        const char *section;
        const char *name;
        const char *default_value;
        ValueParser parse; /* NULL for an enum, which is read by the names of its values */
        Field field;       /* the member that it sets */
} Key;

typedef struct KeyTable {
        const Key *keys;
        size_t count;
} KeyTable;

#define KEY_FOREACH(key, table) \
        for (const Key *key = (table)->keys; (key) < (table)->keys + (table)->count; (key)++)

/* Returns the key, or NULL if the table has none. Letter case is ignored. */
const Key *key_find(const KeyTable *table, const char *section, const char *name);

/* Sets the key's member of `record` from `text`. Returns 0, VALUE_WARNING, or -EINVAL for a wrong value. A
 * message starts "Key=value". */
int key_assign(const Key *key, void *record, const char *text, Error *error);

/* Sets each member of `record` that the table has a key for to that key's default. */
void key_assign_defaults(const KeyTable *table, void *record);
