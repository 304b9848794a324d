/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* Keeps a host's rows in hash tables, and its pending writes in a queue. */

#include "tests/fleet/store.h"

#include "base/alloc.h"
#include "tests/fleet/daemon.h"

struct TestStore {
        GHashTable *rows[TABLE_COUNT];
        GQueue batches;   /* Actions: the pending writes of each step, the oldest first */
        usec_t busy_usec; /* when the last of them will be finished */
};

static void batch_free(void *batch) {
        actions_done(batch);
        free(batch);
}

TestStore *test_store_new(void) {
        TestStore *store = new0(TestStore, 1);

        for (Table table = 0; table < TABLE_COUNT; table++)
                store->rows[table] = g_hash_table_new_full(g_str_hash, g_str_equal, free, record_unref);
        return store;
}

void test_store_free(TestStore *store) {
        for (Table table = 0; table < TABLE_COUNT; table++)
                g_hash_table_unref(store->rows[table]);
        g_queue_clear_full(&store->batches, batch_free);
        free(store);
}

GHashTable *test_store_rows(const TestHost *host, Table table) {
        return host->store->rows[table];
}

bool test_store_is_idle(const TestHost *host) {
        return host->store->busy_usec < host->fleet->now_usec;
}

void test_store_write(TestHost *host, const Actions *actions) {
        for (size_t i = 0; i < actions_count(actions); i++) {
                const Action *action = actions_get(actions, i);

                if (action->kind != ACTION_STORE)
                        continue;
                if (action->record && !action->archive)
                        g_hash_table_insert(host->store->rows[action->table],
                                            xstrdup(action->name),
                                            record_ref(action->record));
                else
                        g_hash_table_remove(host->store->rows[action->table], action->name);
        }
}

static void commit_batch(TestFleet *fleet, const TestEvent *event) {
        TestHost *host = event->host;

        /* A write that reports a failure may have been made all the same. */
        bool failed = host->disk_full || test_fleet_fails(fleet, 0.01);
        bool made = !failed || (!host->disk_full && random_chance(&fleet->random, 0.5));
        if (!test_daemon_awaits(event))
                return;

        Actions *batch = g_queue_pop_head(&host->store->batches);
        if (made)
                test_store_write(host, batch);
        for (size_t i = 0; test_daemon_awaits(event) && i < actions_count(batch); i++)
                if (actions_get(batch, i)->token != 0)
                        test_daemon_tell(host,
                                         (Event){ EVENT_STORED,
                                                  failed ? "No space left on device" : NULL,
                                                  .id = actions_get(batch, i)->token });
        batch_free(batch);
}

void test_store_submit(TestHost *host, const Actions *actions) {
        TestFleet *fleet = host->fleet;
        TestStore *store = host->store;
        Actions *batch = NULL;

        for (size_t i = 0; i < actions_count(actions); i++) {
                const Action *action = actions_get(actions, i);

                if (action->kind != ACTION_STORE)
                        continue;
                batch = batch ? batch : new0(Actions, 1);
                actions_store(
                        batch, action->table, action->name, action->record, action->archive, action->token);
        }
        if (!batch)
                return;

        usec_t done_usec = fleet->now_usec + test_fleet_latency(fleet);
        store->busy_usec = MAX(store->busy_usec, done_usec);
        g_queue_push_tail(&store->batches, batch);
        test_schedule(fleet,
                      store->busy_usec - fleet->now_usec,
                      (TestEvent){ commit_batch, host, .agent_run = host->agent_run });
}

void test_store_close(TestHost *host, bool flush) {
        for (const GList *batch = host->store->batches.head; flush && batch; batch = batch->next)
                test_store_write(host, batch->data);
        g_queue_clear_full(&host->store->batches, batch_free);
        host->store->busy_usec = 0;
}

static void restore_table(TestHost *host, Table table) {
        GHashTable *rows = host->store->rows[table];
        g_autoptr(GList) keys = g_list_sort(g_hash_table_get_keys(rows), (GCompareFunc) strcmp);
        _cleanup_(actions_done) Actions actions = { 0 };

        for (const GList *key = keys; key; key = key->next)
                (void) agent_step(host->agent,
                                  test_host_clock(host, host->fleet->now_usec),
                                  &(Event){ EVENT_RESTORE,
                                            key->data,
                                            .record = g_hash_table_lookup(rows, key->data),
                                            .table = table },
                                  &actions,
                                  NULL);
        test_store_submit(host, &actions);
}

void test_store_restore(TestHost *host) {
        for (Table table = 0; table < TABLE_COUNT; table++)
                restore_table(host, table);
}
