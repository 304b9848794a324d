/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* Copies a host's rows aside and back. */

#include "tests/faults/backups.h"

#include "base/alloc.h"
#include "tests/fleet/links.h"
#include "tests/fleet/scheduler.h"
#include "tests/fleet/store.h"

#define BACKUPS_MAX 12

struct StoreBackups {
        TestHost *host;
        GHashTable *rows[BACKUPS_MAX][TABLE_COUNT];
        size_t count;
};

StoreBackups *backups_new(TestHost *host) {
        StoreBackups *backups = new0(StoreBackups, 1);

        backups->host = host;
        for (size_t slot = 0; slot < BACKUPS_MAX; slot++)
                for (Table table = 0; table < TABLE_COUNT; table++)
                        backups->rows[slot][table] =
                                g_hash_table_new_full(g_str_hash, g_str_equal, free, record_unref);
        return backups;
}

void backups_free(StoreBackups *backups) {
        for (size_t slot = 0; slot < BACKUPS_MAX; slot++)
                for (Table table = 0; table < TABLE_COUNT; table++)
                        g_hash_table_unref(backups->rows[slot][table]);
        free(backups);
}

static void copy_row(void *key, void *row, void *to) {
        g_hash_table_insert(to, xstrdup(key), record_ref(row));
}

static void replace_rows(GHashTable *to, GHashTable *from) {
        g_hash_table_remove_all(to);
        g_hash_table_foreach(from, copy_row, to);
}

static void take_backup(TestFleet *fleet, const TestEvent *event) {
        StoreBackups *backups = event->data;

        if (fleet->fault_rate == 0)
                return;

        size_t slot =
                backups->count < BACKUPS_MAX ? backups->count++ : random_below(&fleet->random, BACKUPS_MAX);
        for (Table table = 0; table < TABLE_COUNT; table++)
                replace_rows(backups->rows[slot][table], test_store_rows(backups->host, table));
        test_schedule(fleet, test_fleet_delay(fleet, 0, 10 * USEC_PER_SEC), *event);
}

void backups_start(StoreBackups *backups) {
        test_schedule(backups->host->fleet, 0, (TestEvent){ take_backup, .data = backups });
}

bool backups_exist(const StoreBackups *backups) {
        return backups->count > 0;
}

/* The restored host forgets the moves that it has open, and those that a peer still has open with it. */
static void exempt_open_moves(const TestHost *restored, VmExpectation *expectations) {
        LIST_FOREACH(const TestHost, host, restored->fleet->hosts) {
                GHashTableIter iterator;
                const Move *move;

                g_hash_table_iter_init(&iterator, test_store_rows(host, TABLE_MOVES));
                while (g_hash_table_iter_next(&iterator, NULL, (void **) &move))
                        if (move->state != MOVE_DONE &&
                            (host == restored || streq(move->peer, restored->name)))
                                expectations[test_fleet_find_vm(host->fleet, move->vm_id)->index].exempt =
                                        true;
        }
}

void backups_restore(const StoreBackups *backups, VmExpectation *expectations) {
        TestHost *host = backups->host;
        size_t slot = random_below(&host->fleet->random, backups->count);

        exempt_open_moves(host, expectations);
        for (Table table = 0; table < TABLE_COUNT; table++)
                replace_rows(test_store_rows(host, table), backups->rows[slot][table]);

        /* libvirt's logs may have been rotated since the backup was taken. */
        LIST_FOREACH(const TestVm, vm, host->fleet->vms)
                if (!expectations[vm->index].exempt && random_chance(&host->fleet->random, 0.5))
                        test_domain(host, vm)->log_rotated = test_domain(host, vm)->log->len;
        test_link_drop_messages(host);
}
