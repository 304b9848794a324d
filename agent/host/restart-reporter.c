/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* Reads the RestartFacts of each VM that has changed, one at a time, on a thread of its own: a file system
 * that hangs must hold up nothing else. */

#include "agent/host/restart-reporter.h"

#include "agent/host/restart-facts.h"
#include "agent/loop/clock.h"
#include "agent/loop/workers.h"
#include "base/alloc.h"
#include "policy/recovery/restart.h"

/* Changes come in bursts, as when a VM is defined, started and given autostart. */
#define DELAY_USEC (200 * USEC_PER_MSEC)
/* libvirt raises no event for a change of autostart. */
#define AUTOSTART_USEC (10 * USEC_PER_SEC)

struct RestartReporter {
        const AgentHandle *handle;
        Connections *connections;
        Rosters *rosters;

        Workers *workers;
        sd_event_source *timer, *autostart_timer;
        GHashTable *known;  /* the ids of this host's VMs */
        GHashTable *stale;  /* those to be looked at */
        GHashTable *failed; /* those to be looked at again at the next check of autostart */
        bool busy;
};

typedef struct ReadJob {
        RestartReporter *reporter;
        Connections *connections;
        RosterEntry *vm;
        RestartFacts *earlier, *facts;
        VmInfo *info;
} ReadJob;

typedef struct AutostartJob {
        RestartReporter *reporter;
        Connections *connections;
        GHashTable *vm_ids; /* NULL if libvirt didn't answer */
} AutostartJob;

static void mark_stale(RestartReporter *reporter, const char *vm_id) {
        g_hash_table_add(reporter->stale, xstrdup(vm_id));
        timer_start(reporter->timer, DELAY_USEC);
}

static void read_next(RestartReporter *reporter);

static void read_job_run(void *data) {
        ReadJob *job = data;
        virConnectPtr connection = connections_borrow(job->connections, NULL);

        job->facts = connection ? restart_facts_read(connection, job->vm, job->earlier, &job->info) : NULL;
        connections_return(job->connections, connection);
}

static void read_job_done(void *data) {
        ReadJob *job = data;
        RestartReporter *reporter = job->reporter;

        if (job->facts) {
                restart_complete_facts(reporter->handle->agent,
                                       job->vm,
                                       job->info->settings,
                                       job->info->manager,
                                       job->facts);
                rosters_set_restart_facts(reporter->rosters, job->vm->vm_id, job->facts);
        } else
                g_hash_table_add(reporter->failed, xstrdup(job->vm->vm_id));
        reporter->busy = false;
        read_next(reporter);
}

static void read_job_free(void *data) {
        ReadJob *job = data;

        record_unref(job->vm);
        record_unref(job->earlier);
        record_unref(job->facts);
        record_unref(job->info);
        free(job);
}

static void read_next(RestartReporter *reporter) {
        static const JobType type = { read_job_run, read_job_done, read_job_free };
        GHashTableIter iterator;
        void *vm_id;

        g_hash_table_iter_init(&iterator, reporter->stale);
        while (!reporter->busy && g_hash_table_iter_next(&iterator, &vm_id, NULL)) {
                const RosterEntry *vm = rosters_own(reporter->rosters, vm_id);

                /* A migration is not to be slowed, and its end changes the entry again. */
                if (vm && vm->state != ROSTER_MOVING) {
                        ReadJob *job = new0(ReadJob, 1);

                        *job = (ReadJob){ reporter,
                                          reporter->connections,
                                          record_ref(vm),
                                          record_ref(rosters_restart_facts(reporter->rosters, vm_id)) };
                        reporter->busy = true;
                        workers_submit(reporter->workers, &type, job);
                }
                g_hash_table_iter_remove(&iterator);
        }
}

static int on_timer(_unused_ sd_event_source *source, _unused_ uint64_t usec, void *userdata) {
        read_next(userdata);
        return 0;
}

static void autostart_job_run(void *data) {
        AutostartJob *job = data;
        virConnectPtr connection = connections_borrow(job->connections, NULL);
        _cleanup_free_ virDomainPtr *domains = NULL;

        int count =
                connection
                        ? virConnectListAllDomains(connection, &domains, VIR_CONNECT_LIST_DOMAINS_AUTOSTART)
                        : -1;
        if (count >= 0)
                job->vm_ids = g_hash_table_new_full(g_str_hash, g_str_equal, free, NULL);
        for (int i = 0; i < count; i++) {
                char vm_id[VIR_UUID_STRING_BUFLEN];

                if (virDomainGetUUIDString(domains[i], vm_id) == 0)
                        g_hash_table_add(job->vm_ids, xstrdup(vm_id));
                (void) virDomainFree(domains[i]);
        }
        connections_return(job->connections, connection);
}

static void autostart_job_done(void *data) {
        AutostartJob *job = data;
        RestartReporter *reporter = job->reporter;
        GHashTableIter iterator;
        void *vm_id;

        g_hash_table_iter_init(&iterator, reporter->known);
        while (job->vm_ids && g_hash_table_iter_next(&iterator, &vm_id, NULL)) {
                const RestartFacts *facts = rosters_restart_facts(reporter->rosters, vm_id);

                if (g_hash_table_contains(reporter->failed, vm_id) ||
                    (facts && facts->persistent &&
                     facts->autostart != g_hash_table_contains(job->vm_ids, vm_id)))
                        mark_stale(reporter, vm_id);
        }
        if (job->vm_ids)
                g_hash_table_remove_all(reporter->failed);
        timer_start(reporter->autostart_timer, AUTOSTART_USEC);
}

static void autostart_job_free(void *data) {
        AutostartJob *job = data;

        g_clear_pointer(&job->vm_ids, g_hash_table_unref);
        free(job);
}

static int on_autostart_timer(sd_event_source *source, _unused_ uint64_t usec, void *userdata) {
        static const JobType type = { autostart_job_run, autostart_job_done, autostart_job_free };
        RestartReporter *reporter = userdata;

        if (!reporter->handle->agent->host_up || g_hash_table_size(reporter->known) == 0) {
                timer_start(source, AUTOSTART_USEC);
                return 0;
        }

        AutostartJob *job = new0(AutostartJob, 1);
        *job = (AutostartJob){ reporter, reporter->connections };
        workers_submit(reporter->workers, &type, job);
        return 0;
}

void restart_reporter_event(RestartReporter *reporter, const Event *event) {
        GHashTableIter iterator;
        void *vm_id;

        if (event->kind == EVENT_ROSTER_ENTRY && event->record) {
                g_hash_table_add(reporter->known, xstrdup(event->name));
                mark_stale(reporter, event->name);
        } else if (event->kind == EVENT_ROSTER_ENTRY)
                g_hash_table_remove(reporter->known, event->name);
        else if (event->kind == EVENT_SETTINGS)
                for (g_hash_table_iter_init(&iterator, reporter->known);
                     g_hash_table_iter_next(&iterator, &vm_id, NULL);)
                        mark_stale(reporter, vm_id);
}

RestartReporter *
restart_reporter_new(const AgentHandle *handle, Connections *connections, Rosters *rosters) {
        RestartReporter *reporter = new0(RestartReporter, 1);

        *reporter = (RestartReporter){
                .handle = handle,
                .connections = connections,
                .rosters = rosters,
                .workers = workers_new(handle->loop, 1),
                .timer = timer_new(handle->loop, on_timer, reporter),
                .autostart_timer = timer_new(handle->loop, on_autostart_timer, reporter),
                .known = g_hash_table_new_full(g_str_hash, g_str_equal, free, NULL),
                .stale = g_hash_table_new_full(g_str_hash, g_str_equal, free, NULL),
                .failed = g_hash_table_new_full(g_str_hash, g_str_equal, free, NULL),
        };
        timer_start(reporter->autostart_timer, AUTOSTART_USEC);
        return reporter;
}

bool restart_reporter_stop(RestartReporter *reporter, usec_t deadline_usec) {
        return workers_stop(reporter->workers, deadline_usec);
}

void restart_reporter_free(RestartReporter *reporter) {
        workers_free(reporter->workers);
        sd_event_source_disable_unref(reporter->timer);
        sd_event_source_disable_unref(reporter->autostart_timer);
        g_hash_table_unref(reporter->known);
        g_hash_table_unref(reporter->stale);
        g_hash_table_unref(reporter->failed);
        free(reporter);
}
