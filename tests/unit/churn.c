/* SPDX-License-Identifier: LGPL-2.1-or-later */

/* Runs a small fleet through ever new VMs, and measures its heap and its database. */

#include "tests/unit/churn.h"

#include <inttypes.h>
#include <math.h>
#include <sqlite3.h>

#include "agent/loop/clock.h"
#include "agent/store/store.h"
#include "sim/fleet/scheduler.h"
#include "tests/unit/loop.h"
#include "tests/unit/usage.h"

#define HOSTS 4
/* Each slot holds one VM after another, with a gap between them. */
#define SLOTS 32
#define GAP_USEC USEC_PER_HOUR
#define MEDIAN_LIFE_SECONDS 3600.0
#define VCPUS 4
/* So many that a size is long forgotten when it comes again. */
#define SIZES 10000
#define VMS_PER_GROUP 3

typedef struct ChurnSlot {
        TraceVm vm;
        char id[FORMAT_MAX], group[FORMAT_MAX];
        bool running;
        usec_t next_usec;
} ChurnSlot;

struct Churn {
        Fleet *fleet;
        ChurnSlot slots[SLOTS];
        Random random;
        uint64_t n_vms;

        char *directory;
        sd_event *loop;
        Store *store;
        usec_t history_usec;
        bool written;
        double heap_before;
};

static usec_t simulated_usec;

usec_t __wrap_clock_now(void);
usec_t __wrap_clock_now(void) {
        return simulated_usec;
}

static void on_action(void *userdata, const SimHost *host, const Action *action) {
        Churn *churn = userdata;

        simulated_usec = host->agent->now_usec;
        if (host->index == 0 && action->kind == ACTION_STORE)
                store_put(churn->store, (int) action->table, action->name, action->record, action->archive);
}

static void on_store_changed(void *userdata) {
        const Churn *churn = userdata;

        g_error("The store failed: %s", store_failure(churn->store));
}

Churn *churn_new(usec_t history_usec) {
        _cleanup_record_ Settings *settings = settings_new();
        Churn *churn = new0(Churn, 1);
        Error error;

        churn->history_usec = history_usec;
        churn->directory = g_dir_make_tmp("larsd-churn-XXXXXX", NULL);
        must_succeed(churn->directory ? sd_event_new(&churn->loop) : -EIO, "make a directory and a loop");
        if (store_new(churn->loop, churn->directory, on_store_changed, churn, &churn->store, &error) < 0)
                g_error("%s", error.message);

        churn->heap_before = heap_bytes() - (double) sqlite3_memory_used();
        settings->room = (Resources){ (SLOTS / HOSTS + 1) * VCPUS, 128 * GIB };
        churn->fleet = fleet_new(&(FleetOptions){
                .settings = settings, .policy = POLICY_LARS, .on_action = on_action, .userdata = churn });
        fleet_add_hosts(churn->fleet, NULL, HOSTS);
        return churn;
}

void churn_free(Churn *churn) {
        fleet_free(churn->fleet);
        if (store_stop(churn->store, USEC_INFINITY))
                store_free(churn->store);
        sd_event_unref(churn->loop);
        remove_flat_directory(churn->directory);
        g_free(churn->directory);
        free(churn);
}

static void start_vm(Churn *churn, ChurnSlot *slot) {
        uint64_t group = churn->n_vms / VMS_PER_GROUP;
        usec_t now_usec = fleet_now(churn->fleet);

        /* The simulator itself would remember every guest. */
        g_hash_table_remove(churn->fleet->guests, slot->id);

        (void) snprintf(slot->id, FORMAT_MAX, "vm%" PRIu64, churn->n_vms++);
        (void) snprintf(slot->group, FORMAT_MAX, "tenant%" PRIu64, group);
        slot->next_usec =
                now_usec + usec_from_seconds(MEDIAN_LIFE_SECONDS * exp(1.5 * random_normal(&churn->random)));
        slot->vm = (TraceVm){ .id = slot->id,
                              .group = slot->group,
                              .size = { VCPUS, GIB + text_hash(slot->group) % SIZES * MIB },
                              .age_known = true,
                              .start_usec = now_usec,
                              .end_usec = slot->next_usec };
        scheduler_start_vm(churn->fleet, SCHEDULER_SPREAD, &slot->vm);
        fleet_report_cpu(churn->fleet, &slot->vm, random_unit(&churn->random));
}

static void play_until(Churn *churn, usec_t until_usec) {
        for (;;) {
                ChurnSlot *slot = churn->slots;

                for (size_t i = 1; i < SLOTS; i++)
                        if (churn->slots[i].next_usec < slot->next_usec)
                                slot = &churn->slots[i];
                fleet_run_until(churn->fleet, MIN(slot->next_usec, until_usec));
                if (slot->next_usec >= until_usec)
                        return;

                slot->running = !slot->running;
                if (slot->running)
                        start_vm(churn, slot);
                else {
                        fleet_end_vm(churn->fleet, &slot->vm);
                        slot->next_usec += GAP_USEC;
                }
        }
}

static void on_written(void *userdata, _unused_ const GPtrArray *rows, _unused_ const char *failure) {
        ((Churn *) userdata)->written = true;
}

/* The daemon prunes more often, so its file is no larger. */
static void write_and_prune(Churn *churn) {
        store_prune(churn->store, usec_sub(simulated_usec, churn->history_usec));
        store_query(churn->store, TABLE_CONSOLIDATION, &(RowFilter){ 0 }, on_written, churn);
        for (churn->written = false; !churn->written;)
                must_succeed(sd_event_run(churn->loop, UINT64_MAX), "run the loop");
}

static double log_bytes(const Churn *churn) {
        _cleanup_free_ char *path = xasprintf("%s/" DATABASE_FILE "-wal", churn->directory);
        struct stat status;

        return stat(path, &status) == 0 ? (double) status.st_size : 0;
}

/* The database file lags behind its write-ahead log. */
static double database_bytes(const Churn *churn) {
        _cleanup_free_ char *path = xasprintf("%s/" DATABASE_FILE, churn->directory);
        const char *sql = "SELECT page_count * page_size FROM pragma_page_count, pragma_page_size";
        sqlite3_stmt *query;
        sqlite3 *database;

        if (sqlite3_open_v2(path, &database, SQLITE_OPEN_READONLY, NULL) != SQLITE_OK ||
            sqlite3_prepare_v2(database, sql, -1, &query, NULL) != SQLITE_OK ||
            sqlite3_step(query) != SQLITE_ROW)
                g_error("%s: %s", path, sqlite3_errmsg(database));

        double bytes = sqlite3_column_double(query, 0);
        sqlite3_finalize(query);
        sqlite3_close(database);
        return bytes;
}

Footprint churn_run(Churn *churn, unsigned days) {
        for (unsigned day = 0; day < days; day++) {
                play_until(churn, fleet_now(churn->fleet) + USEC_PER_DAY);
                write_and_prune(churn);
        }
        return (Footprint){ churn->n_vms,
                            churn->fleet->accounting.score.migrations,
                            heap_bytes() - (double) sqlite3_memory_used() - churn->heap_before,
                            database_bytes(churn),
                            log_bytes(churn) };
}
