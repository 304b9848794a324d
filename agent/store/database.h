/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

/* The SQLite file behind the store. Every call blocks, and only one thread may be in them at a time.
 *
 * A database that is damaged or from a newer release gives -EBADMSG, and is never written to. */

#include "base/record.h"
#include "base/units.h"

#define DATABASE_FILE "larsd.db"

/* A table, and the records that it holds. The name is the program's own, and goes into SQL as it is. */
typedef struct DatabaseTable {
        const char *name;
        const Schema *schema;
} DatabaseTable;

typedef struct StoredRow {
        const DatabaseTable *table;
        char *key;
        void *record; /* NULL in a write deletes the row */
        bool archived;
        usec_t time_usec;
        uint64_t number; /* when read: rises in the order in which the keys were first written */
} StoredRow;

/* Returns an empty list of StoredRows, which owns them. */
GPtrArray *rows_new(void);
/* Appends a copy of the row under a copy of the key, with a reference to the record. */
void rows_add(GPtrArray *rows, const StoredRow *row, const char *key);

typedef struct RowFilter {
        const DatabaseTable *table;
        const char *key_prefix; /* may be NULL */
        bool skip_archived;
        bool newest_first;
        uint64_t cursor;   /* only rows beyond the one of this number; 0 for all */
        uint32_t limit;    /* 0 for none */
        usec_t since_usec; /* only rows that were last written then or later */
} RowFilter;

typedef struct Database Database;

/* Opens the file in that directory, or leaves it to the first write to make one. The tables must outlive the
 * database. */
int database_open(
        const char *directory, const DatabaseTable *tables, size_t n_tables, Database **ret, Error *error);
void database_close(Database *database);
DEFINE_CLEANUP(Database *, database_close)

/* Writes all rows or none. They survive a crash of the process, and if `durable` one of the host. */
int database_write(Database *database, const GPtrArray *rows, bool durable, Error *error);
/* Appends the rows that pass the filter to `rows`. */
int database_read(Database *database, const RowFilter *filter, GPtrArray *rows, Error *error);
/* Deletes the archived rows that are older than that, or beyond the newest `max_rows` of their table. */
int database_prune(Database *database, usec_t before_usec, uint32_t max_rows, Error *error);
/* In a table whose keys are "OWNER/...", archives the rows of all but these owners, given as "a/b/c". */
int database_archive_others(
        Database *database, const DatabaseTable *table, const char *owners, usec_t now_usec, Error *error);
