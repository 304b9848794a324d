/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

/* What the agent remembers, written and read on a thread of its own so that a slow disk never holds up the
 * event loop. Callbacks come on the loop, and never from within a function of this header.
 *
 * The file holds times on the wall clock. Queries take and give those, and all other functions the agent's.
 */

#include <systemd/sd-event.h>

#include "agent/store/database.h"
#include "policy/core/action.h"

/* The store's tables: first policy's, as numbered by Table, and then these. */
enum {
        STORE_TABLE_PEER_VMS = TABLE_COUNT, /* peers' RosterEntry records, under "PEER/UUID" */
        STORE_TABLE_WATCH,                  /* WatchRecord */
        STORE_TABLE_PEER_NAMES,             /* PeerName, under the name in Hosts= */
        STORE_TABLE_COUNT,
};

/* Fills in the name and the schema of each table. */
void store_list_tables(DatabaseTable ret[static STORE_TABLE_COUNT]);

/* The stored form of agent/store/watch-progress.h. */
typedef struct WatchRecord {
        usec_t watched_usec;      /* when it last knew which VMs run */
        usec_t hook_called_usec;  /* on the wall clock */
        GPtrArray *spooled_files; /* SpooledFile: read, though perhaps not yet removed */
} WatchRecord;

typedef struct SpooledFile {
        char *name;
} SpooledFile;

/* What a peer calls itself, if it is listed by another name. */
typedef struct PeerName {
        char *own_name;
} PeerName;

extern const Schema watch_record_schema, spooled_file_schema, peer_name_schema;

typedef struct Store Store;

/* `failure` is NULL on success. */
typedef void (*StoredHandler)(void *userdata, uint64_t token, const char *failure);
typedef void (*RowsHandler)(void *userdata, const GPtrArray *rows, const char *failure);
/* Called when store_failure() or store_is_broken() changes. */
typedef void (*StoreChanged)(void *userdata);

/* Fails only if the directory can't be made or is another agent's. A database that can't be used gives a
 * broken store, which fails every write and query. */
int store_new(sd_event *loop,
              const char *directory,
              StoreChanged changed,
              void *userdata,
              Store **ret,
              Error *error);
/* Writes what is left, until that time. If it returns false the thread hangs, and the store can't be freed.
 */
bool store_stop(Store *store, usec_t deadline_usec);
void store_free(Store *store);

/* Returns a new list of policy's rows that aren't archived, in the order of their Tables, and then the
 * WatchRecord and the PeerNames. If any is unreadable there are none, and the store is broken. It blocks,
 * and is only for the start. */
GPtrArray *store_load(Store *store);
/* Returns the number of the table that a row came from. */
int store_table_of(const Store *store, const StoredRow *row);

/* Writes the record under that key, or deletes the row with NULL. An archived row is history: it can be
 * queried, and isn't loaded. Rows that are put before the loop's next turn are written together or not at
 * all. If the write fails they are tried again with the next, even if someone was told of the failure. So
 * the file always holds the state after some whole turn, and whoever gives up on a failure must store that
 * too. */
void store_put(Store *store, int table, const char *key, const void *record, bool archive);
/* Calls the handler once all that was put in this turn and before is durable, or has failed. */
void store_await(Store *store, StoredHandler handler, void *userdata, uint64_t token);
/* Whether some rows that were put have not been tried yet. */
bool store_is_writing(const Store *store);

/* Reads rows, and calls the handler with them later. It sees all that was put before. The filter's own table
 * is ignored. */
void store_query(Store *store, int table, const RowFilter *filter, RowsHandler handler, void *userdata);
/* Deletes the history from before that time. */
void store_prune(Store *store, usec_t before_usec);
/* Turns the stored rosters of all but these peers, given as "a/b/c", into history. */
void store_archive_peer_vms(Store *store, const char *peers);

/* Why the last write failed, or NULL. */
const char *store_failure(const Store *store);
/* Returns whether the database is damaged or from a newer release, and so is never written to. */
bool store_is_broken(const Store *store);
