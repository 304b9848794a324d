/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* Writes the agent's records to the database on a thread of its own, a batch for each turn of the event
 * loop, and keeps those of a failed write. */

#include "agent/store/store.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/file.h>
#include <unistd.h>

#include "agent/loop/clock.h"
#include "agent/loop/workers.h"
#include "base/alloc.h"
#include "policy/formats.h"
#include "policy/move/message.h"

/* Of each kind of history. At some hundred bytes a row, the file stays under about 200 MiB. */
#define HISTORY_ROWS_MAX 100000
/* Held in memory while the disk is full. Beyond this, history is dropped and only the present is kept. */
#define BACKLOG_ROWS_MAX 10000
#define RETRY_USEC (2 * USEC_PER_SEC)

DEFINE_SCHEMA(spooled_file_schema, SpooledFile, STRING_FIELD("Name", SpooledFile, name));

DEFINE_SCHEMA(watch_record_schema,
              WatchRecord,
              TIME_FIELD("WatchedUSec", WatchRecord, watched_usec),
              U64_FIELD("HookCalledUSec", WatchRecord, hook_called_usec),
              LIST_FIELD("SpooledFiles", WatchRecord, spooled_files, spooled_file_schema));

DEFINE_SCHEMA(peer_name_schema, PeerName, STRING_FIELD("OwnName", PeerName, own_name));

typedef struct StoreWaiter {
        StoredHandler handler;
        void *userdata;
        uint64_t token;
} StoreWaiter;

typedef struct WriteBatch {
        Store *store;
        GPtrArray *rows;
        GArray *waiters;
        int64_t step_usec; /* by how much the date was set forward since the batch before */
        int result;
        Error error;
} WriteBatch;

typedef struct StoreQuery {
        Store *store;
        int (*run)(struct StoreQuery *query, Database *database);
        RowFilter filter;
        char *text; /* the prefix of the keys, or the owners that stay */
        RowsHandler handler;
        void *userdata;
        GPtrArray *rows;
        usec_t time_usec;
        int result;
        Error error;
} StoreQuery;

struct Store {
        DatabaseTable tables[STORE_TABLE_COUNT];
        int directory_fd;
        Workers *thread;
        sd_event_source *flush, *retry;
        WriteBatch *open;
        size_t n_batches; /* open, or with the thread */
        StoreChanged changed;
        void *userdata;
        char *failure;
        bool broken;
        int64_t wall_offset_usec; /* clock_wall_offset_usec(), as of the latest batch */

        /* The thread's own. */
        Database *database; /* NULL if it can't be used */
        Error open_error;
        GPtrArray *backlog; /* Rows whose write failed, the latest for each key */
};

static void note_result(Store *store, int result, const Error *error) {
        const char *failure = result < 0 ? error->message : NULL;

        if (store->broken || streq(store->failure, failure))
                return;
        set_string(&store->failure, failure);
        store->broken = result == -EBADMSG;
        store->changed(store->userdata);
}

/* Keeps the rows' order, and only the last write to each key. */
static GPtrArray *rows_merge(const GPtrArray *older, const GPtrArray *newer) {
        g_autoptr(GHashTable) last = g_hash_table_new_full(g_str_hash, g_str_equal, free, NULL);
        const GPtrArray *parts[] = { older, newer };
        GPtrArray *merged = rows_new();

        for (size_t i = 0; i < ELEMENTSOF(parts); i++)
                LIST_FOREACH(StoredRow, row, parts[i])
                        g_hash_table_insert(last, xasprintf("%s/%s", row->table->name, row->key), row);

        for (size_t i = 0; i < ELEMENTSOF(parts); i++)
                LIST_FOREACH(StoredRow, row, parts[i]) {
                        _cleanup_free_ char *name = xasprintf("%s/%s", row->table->name, row->key);
                        if (g_hash_table_lookup(last, name) == row)
                                rows_add(merged, row, row->key);
                }
        return merged;
}

/* Appends the rows that a start loads. */
static int read_current_rows(const Store *store, GPtrArray *rows, Error *error) {
        int r = 0;

        for (int table = 0; table < STORE_TABLE_COUNT && r >= 0; table++) {
                RowFilter filter = { .table = &store->tables[table], .skip_archived = true };

                if (table != STORE_TABLE_PEER_VMS)
                        r = database_read(store->database, &filter, rows, error);
        }
        return r;
}

static void keep_for_later(Store *store, GPtrArray *rows) {
        for (size_t i = rows->len; i > 0 && rows->len > BACKLOG_ROWS_MAX; i--)
                if (((const StoredRow *) rows->pdata[i - 1])->archived)
                        g_ptr_array_remove_index(rows, i - 1);
        list_clear(&store->backlog);
        store->backlog = g_ptr_array_ref(rows);
}

static void shift_row(StoredRow *row, int64_t shift_usec) {
        _cleanup_record_ void *original = row->record;

        row->record = record_shift_times(original, shift_usec);
        row->time_usec = usec_shift(row->time_usec, shift_usec);
}

/* The next start takes the stored times by the wall clock as it is now. So the rows that it will load are
 * put into the backlog, with their times moved as the date was. History keeps the times of its day. */
static void follow_date_change(Store *store, int64_t step_usec) {
        _cleanup_list_ GPtrArray *stored = rows_new();

        /* If the file can't be read, the write that follows reports it. */
        (void) read_current_rows(store, stored, NULL);

        _cleanup_list_ GPtrArray *rows = rows_merge(stored, store->backlog);
        LIST_FOREACH(StoredRow, row, rows)
                if (!row->archived)
                        shift_row(row, step_usec);
        keep_for_later(store, rows);
}

static void batch_write(void *data) {
        WriteBatch *batch = data;
        Store *store = batch->store;

        if (!store->database) {
                batch->result = error_set(&batch->error, -EBADMSG, "%s", store->open_error.message);
                return;
        }

        if (batch->step_usec != 0)
                follow_date_change(store, batch->step_usec);

        _cleanup_list_ GPtrArray *rows = rows_merge(store->backlog, batch->rows);

        batch->result = database_write(store->database, rows, batch->waiters->len > 0, &batch->error);
        if (batch->result >= 0 || batch->result == -EBADMSG)
                list_clear(&store->backlog);
        else
                keep_for_later(store, rows);
}

static void batch_written(void *data) {
        WriteBatch *batch = data;
        Store *store = batch->store;

        for (size_t i = 0; i < batch->waiters->len; i++) {
                const StoreWaiter *waiter = &g_array_index(batch->waiters, StoreWaiter, i);
                waiter->handler(
                        waiter->userdata, waiter->token, batch->result < 0 ? batch->error.message : NULL);
        }
        note_result(store, batch->result, &batch->error);
        if (batch->result < 0 && !store->broken)
                timer_start(store->retry, RETRY_USEC);
}

static void batch_free(void *data) {
        WriteBatch *batch = data;

        batch->store->n_batches--;
        g_ptr_array_unref(batch->rows);
        g_array_unref(batch->waiters);
        free(batch);
}

static WriteBatch *open_batch(Store *store) {
        if (!store->open) {
                store->n_batches++;
                store->open = new0(WriteBatch, 1);
                *store->open =
                        (WriteBatch){ store, rows_new(), g_array_new(false, false, sizeof(StoreWaiter)) };
                store->open->step_usec = clock_wall_offset_usec() - store->wall_offset_usec;
                store->wall_offset_usec += store->open->step_usec;
                (void) sd_event_source_set_enabled(store->flush, SD_EVENT_ONESHOT);
        }
        return store->open;
}

static void submit_batch(Store *store) {
        static const JobType type = { batch_write, batch_written, batch_free };

        if (store->open)
                workers_submit(store->thread, &type, TAKE_PTR(store->open));
}

static int on_flush(_unused_ sd_event_source *source, void *userdata) {
        submit_batch(userdata);
        return 0;
}

static int on_retry(_unused_ sd_event_source *source, _unused_ uint64_t usec, void *userdata) {
        /* The backlog may be empty, and only a real write shows that the disk has room again. */
        _cleanup_record_ WatchRecord *probe = record_new(&watch_record_schema);

        probe->watched_usec = clock_now();
        store_put(userdata, STORE_TABLE_WATCH, "probe", probe, true);
        return 0;
}

void store_put(Store *store, int table, const char *key, const void *record, bool archive) {
        StoredRow row = { &store->tables[table], NULL, (void *) record, archive, clock_now() };
        GPtrArray *rows = open_batch(store)->rows;

        rows_add(rows, &row, key);
        shift_row(rows->pdata[rows->len - 1], store->wall_offset_usec);
}

void store_await(Store *store, StoredHandler handler, void *userdata, uint64_t token) {
        StoreWaiter waiter = { handler, userdata, token };

        g_array_append_val(open_batch(store)->waiters, waiter);
}

static void query_run(void *data) {
        StoreQuery *query = data;

        if (query->store->database)
                query->result = query->run(query, query->store->database);
        else
                query->result = error_set(&query->error, -EBADMSG, "%s", query->store->open_error.message);
}

static void query_answer(StoreQuery *query, const char *failure) {
        RowsHandler handler = TAKE_PTR(query->handler);

        if (handler)
                handler(query->userdata, failure ? NULL : query->rows, failure);
}

static void query_done(void *data) {
        StoreQuery *query = data;

        query_answer(query, query->result < 0 ? query->error.message : NULL);
        if (query->result == -EBADMSG)
                note_result(query->store, query->result, &query->error);
}

static void query_free(void *data) {
        StoreQuery *query = data;

        query_answer(query, "The agent is stopping.");
        list_clear(&query->rows);
        free(query->text);
        free(query);
}

static void submit_query(const StoreQuery *query) {
        static const JobType type = { query_run, query_done, query_free };
        StoreQuery *copy = new0(StoreQuery, 1);

        *copy = *query;
        if (query->store->wall_offset_usec != clock_wall_offset_usec())
                (void) open_batch(query->store); /* which follows the date */
        submit_batch(query->store);
        workers_submit(query->store->thread, &type, copy);
}

static int run_read(StoreQuery *query, Database *database) {
        query->filter.key_prefix = query->text;
        return database_read(database, &query->filter, query->rows, &query->error);
}

void store_query(Store *store, int table, const RowFilter *filter, RowsHandler handler, void *userdata) {
        StoreQuery query = { store,   run_read, *filter,   xstrdup(filter->key_prefix),
                             handler, userdata, rows_new() };

        query.filter.table = &store->tables[table];
        submit_query(&query);
}

static int run_prune(StoreQuery *query, Database *database) {
        return database_prune(database, query->time_usec, HISTORY_ROWS_MAX, &query->error);
}

void store_prune(Store *store, usec_t before_usec) {
        submit_query(&(StoreQuery){
                store, run_prune, .time_usec = usec_shift(before_usec, clock_wall_offset_usec()) });
}

static int run_archive(StoreQuery *query, Database *database) {
        return database_archive_others(database,
                                       &query->store->tables[STORE_TABLE_PEER_VMS],
                                       query->text,
                                       query->time_usec,
                                       &query->error);
}

void store_archive_peer_vms(Store *store, const char *peers) {
        submit_query(&(StoreQuery){ store,
                                    run_archive,
                                    .text = xstrdup(peers),
                                    .time_usec = usec_shift(clock_now(), clock_wall_offset_usec()) });
}

static void give_up(Store *store) {
        database_close(TAKE_PTR(store->database));
        set_string(&store->failure, store->open_error.message);
        store->broken = true;
}

GPtrArray *store_load(Store *store) {
        GPtrArray *rows = rows_new();

        if (store->database && read_current_rows(store, rows, &store->open_error) < 0) {
                g_ptr_array_set_size(rows, 0);
                give_up(store);
        }
        LIST_FOREACH(StoredRow, row, rows)
                shift_row(row, -store->wall_offset_usec);
        return rows;
}

int store_table_of(const Store *store, const StoredRow *row) {
        return (int) (row->table - store->tables);
}

static int claim_directory(Store *store, const char *directory, Error *error) {
        if (g_mkdir_with_parents(directory, 0700) == 0)
                store->directory_fd = open(directory, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
        if (store->directory_fd < 0) {
                int r = -errno;
                return error_set(error,
                                 r,
                                 "Cannot open the state directory %s: %s. Give it to larsd's user, or set "
                                 "StateDirectory= in [Agent].",
                                 directory,
                                 g_strerror(-r));
        }
        if (flock(store->directory_fd, LOCK_EX | LOCK_NB) < 0 && errno == EWOULDBLOCK)
                return error_set(error,
                                 -EBUSY,
                                 "Another larsd is using the state directory %s. Stop it first.",
                                 directory);
        return 0;
}

static void attach(Store *store, sd_event *loop) {
        store->thread = workers_new(loop, 1);
        store->retry = timer_new(loop, on_retry, store);
        must_succeed(sd_event_add_defer(loop, &store->flush, on_flush, store), "make an event source");
        /* Ahead of other sources, so that one turn's rows don't share the fate of the next turn's. */
        (void) sd_event_source_set_priority(store->flush, SD_EVENT_PRIORITY_IMPORTANT);
}

void store_list_tables(DatabaseTable ret[static STORE_TABLE_COUNT]) {
        for (int table = 0; table < TABLE_COUNT; table++)
                ret[table] = (DatabaseTable){ name_of(&table_names, table), table_schemas[table] };
        ret[STORE_TABLE_PEER_VMS] = (DatabaseTable){ "holdings", &roster_entry_schema };
        ret[STORE_TABLE_WATCH] = (DatabaseTable){ "watch", &watch_record_schema };
        ret[STORE_TABLE_PEER_NAMES] = (DatabaseTable){ "peer_names", &peer_name_schema };
}

DEFINE_CLEANUP(Store *, store_free)

int store_new(sd_event *loop,
              const char *directory,
              StoreChanged changed,
              void *userdata,
              Store **ret,
              Error *error) {
        _cleanup_(store_freep) Store *store = new0(Store, 1);

        *store = (Store){ .directory_fd = -1,
                          .wall_offset_usec = clock_wall_offset_usec(),
                          .changed = changed,
                          .userdata = userdata };
        store_list_tables(store->tables);

        int r = claim_directory(store, directory, error);
        if (r < 0)
                return r;

        attach(store, loop);
        if (database_open(
                    directory, store->tables, STORE_TABLE_COUNT, &store->database, &store->open_error) < 0)
                give_up(store);
        *ret = TAKE_PTR(store);
        return 0;
}

bool store_stop(Store *store, usec_t deadline_usec) {
        if (!store)
                return true;

        (void) open_batch(store); /* a last try for the backlog */
        submit_batch(store);
        return workers_stop(store->thread, deadline_usec);
}

void store_free(Store *store) {
        if (!store)
                return;

        workers_free(store->thread);
        g_clear_pointer(&store->open, batch_free);
        list_clear(&store->backlog);
        database_close(store->database);
        sd_event_source_disable_unref(store->flush);
        sd_event_source_disable_unref(store->retry);
        if (store->directory_fd >= 0)
                (void) close(store->directory_fd);
        free(store->failure);
        free(store);
}

const char *store_failure(const Store *store) {
        return store->failure;
}

bool store_is_writing(const Store *store) {
        return store->n_batches > 0;
}

bool store_is_broken(const Store *store) {
        return store->broken;
}
