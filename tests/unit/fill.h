/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

/* Fills a record of any schema with distinct values, for testing that none is lost on its way. */

#include "base/alloc.h"
#include "base/record.h"

/* Gives every field a value of its own, and every list so many items. */
static inline void fill(const Schema *schema, void *record, int n_items, unsigned *counter) {
        FIELD_FOREACH(field, schema) {
                void *value = field_address(field, record), *child;
                unsigned n = ++*counter;

                switch (field->type) {
                case FIELD_BOOL:
                        *(bool *) value = true;
                        break;
                case FIELD_U32:
                        *(uint32_t *) value = UINT32_MAX - n;
                        break;
                case FIELD_U64:
                        *(uint64_t *) value = UINT64_MAX - n;
                        break;
                case FIELD_DOUBLE:
                case FIELD_DOUBLES:
                        for (size_t i = 0; i < MAX(field->count, 1); i++)
                                ((double *) value)[i] = -0.1 * n + (double) i;
                        break;
                case FIELD_STRING:
                        *(char **) value = xasprintf("é \"%u\"\n", n);
                        break;
                case FIELD_ENUM:
                        *(unsigned *) value = field->names->count - 1;
                        break;
                case FIELD_STRUCT:
                        fill(field->schema, value, n_items, counter);
                        break;
                case FIELD_RECORD:
                        child = *(void **) value = record_new(field->schema);
                        fill(field->schema, child, n_items, counter);
                        break;
                case FIELD_LIST:
                        for (int i = 0; i < n_items; i++) {
                                child = record_new(field->schema);
                                fill(field->schema, child, n_items, counter);
                                list_append(value, child);
                        }
                }
        }
}
