/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* Tells the agent when libvirt's domains come, change and go.
 *
 * Keeps a record for each domain, with at most one query of its state under way. */

#include "agent/host/domain-tracker.h"

#include "agent/host/domain-state.h"
#include "agent/log/journal.h"
#include "agent/loop/clock.h"
#include "agent/network/rosters.h"
#include "base/alloc.h"
#include "base/log.h"
#include "policy/host/duplicates.h"
#include "policy/move/mover.h"

/* A query is repeated after this long if it failed, or saw a stop whose event hasn't come yet. */
#define RETRY_USEC (2 * USEC_PER_SEC)
/* Some changes raise no event, so every domain's state is read at least this often, at scattered times. */
#define REVIEW_USEC (10 * USEC_PER_MINUTE)
/* libvirt, the hook and /proc date one start within this of each other. */
#define SAME_START_USEC (2 * USEC_PER_SEC)

/* One run of a domain's QEMU. */
typedef struct DomainRun {
        VmInfo *info;               /* as last reported */
        unsigned instance;          /* 0 until its state has been read */
        unsigned arriving_instance; /* see DomainState */
        bool dated;                 /* `born` and `started_usec` are known */
        bool born;                  /* it started afresh */
        usec_t started_usec;
        usec_t recorded_birth_usec;  /* as the metadata last gave it, on the wall clock */
        usec_t birth_usec;           /* the same on the agent's clock */
        usec_t stale_birth_usec;     /* in metadata that was copied from another VM's XML */
        usec_t migration_pause_usec; /* since when libvirt has shown it as paused by a migration, or 0 */
} DomainRun;

typedef struct TrackedDomain {
        char *id;
        DomainRun run;
        DormantVm *dormant;  /* as last reported */
        GArray *tokens;      /* for `change_seen`, once the next query has ended */
        uint64_t generation; /* counts events; a query that began before the last is out of date */
        bool querying;
        bool events_missed; /* so the next state is believed without its event */
        usec_t due_usec;
} TrackedDomain;

struct DomainTracker {
        const AgentHandle *handle;
        Connections *connections;
        Workers *workers;
        Rosters *rosters;
        const WatchProgress *progress;
        ChangeSeenHandler change_seen;
        void *userdata;

        void (*synced)(void *userdata); /* these two are those of the last resync */
        void *synced_userdata;
        GHashTable *domains;
        GHashTable *unsynced; /* those that the last resync still waits for */
        bool suspended;
        sd_event_source *timer;
        usec_t timer_usec;
};

typedef struct StateQuery {
        DomainTracker *tracker;
        TrackedDomain *domain; /* stays while it is `querying`; the worker reads only its id */
        Connections *connections;
        uint64_t generation;
        DomainStateRequest request;
        DomainState state;
} StateQuery;

static void refresh(DomainTracker *tracker, TrackedDomain *domain);

static void forget_run(TrackedDomain *domain) {
        record_unref(domain->run.info);
        domain->run = (DomainRun){ 0 };
}

static void domain_free(void *pointer) {
        TrackedDomain *domain = pointer;

        forget_run(domain);
        record_unref(domain->dormant);
        g_array_unref(domain->tokens);
        free(domain->id);
        free(domain);
}

static TrackedDomain *get_domain(DomainTracker *tracker, const char *vm_id) {
        TrackedDomain *domain = g_hash_table_lookup(tracker->domains, vm_id);

        if (!domain) {
                domain = new0(TrackedDomain, 1);
                domain->id = xstrdup(vm_id);
                domain->tokens = g_array_new(false, false, sizeof(uint64_t));
                g_hash_table_insert(tracker->domains, domain->id, domain);
        }
        return domain;
}

static void refresh_later(DomainTracker *tracker, TrackedDomain *domain, usec_t at_usec) {
        domain->due_usec = at_usec;
        if (at_usec < tracker->timer_usec) {
                tracker->timer_usec = at_usec;
                timer_set(tracker->timer, at_usec);
        }
}

/* --- Reports to the agent --- */

/* Since when the agent takes the VM to be active, which it may remember from before a restart; else 0. */
static usec_t active_since(const DomainTracker *tracker, const TrackedDomain *domain) {
        const Vm *vm = agent_vm(tracker->handle->agent, domain->id);

        if (domain->run.info)
                return MAX(domain->run.started_usec, 1);
        return vm ? MAX(vm->life.arrived_usec, 1) : 0;
}

static void report_gone(DomainTracker *tracker, TrackedDomain *domain, Ending ending, usec_t at_usec) {
        const Vm *vm = agent_vm(tracker->handle->agent, domain->id);
        const char *name = vm ? vm->life.name : domain->run.info ? domain->run.info->name : domain->id;

        journal_write(ENTRY_VM_WENT,
                      &(JournalFields){ name, domain->id },
                      "%s is gone: %s.",
                      name,
                      name_of(&ending_names, (int) ending));
        feed_agent(
                tracker->handle,
                &(Event){ .kind = EVENT_VM_GONE, .name = domain->id, .ending = ending, .at_usec = at_usec });
        forget_run(domain);
}

/* It ended while nobody watched, and is credited only with the time that it is known to have run. */
static void report_lost(DomainTracker *tracker, TrackedDomain *domain, Ending ending) {
        usec_t known_usec =
                MAX(active_since(tracker, domain), watch_progress_watched_usec(tracker->progress));

        report_gone(tracker, domain, ending, MIN(known_usec, clock_now()));
}

static void give_age(DomainRun *run, VmInfo *info) {
        if (info->born_recorded && info->born_usec != run->stale_birth_usec) {
                /* It is converted only once, or a later setting of the date would change the VM's age. */
                if (info->born_usec != run->recorded_birth_usec) {
                        run->recorded_birth_usec = info->born_usec;
                        run->birth_usec = usec_shift(info->born_usec, -clock_wall_offset_usec());
                }
                info->born_usec = run->birth_usec;
                if (!run->info)
                        info->born_usec = MIN(info->born_usec, clock_now());
                else if (info->born_usec > clock_now())
                        info->born_usec = run->info->born_usec;
                return;
        }
        info->born_recorded = false;
        info->age_known = run->born;
        info->born_usec = run->born ? run->started_usec : 0;
}

static void warn_about_settings(const VmInfo *info) {
        Error warning;

        LIST_FOREACH(const Setting, setting, info->settings)
                if (vm_settings_check(setting->key, setting->value, &warning) == VALUE_WARNING)
                        log_warning("In the metadata of %s, %s", info->name, warning.message);
}

static void report_seen(DomainTracker *tracker, TrackedDomain *domain, VmInfo *info, usec_t at_usec) {
        give_age(&domain->run, info);
        if (record_equal(info, domain->run.info))
                return;

        if (!domain->run.info)
                journal_write(ENTRY_VM_CAME,
                              &(JournalFields){ info->name, info->id },
                              "%s is active.",
                              info->name);
        if (!domain->run.info || !list_equal(info->settings, domain->run.info->settings))
                warn_about_settings(info);
        record_assign(&domain->run.info, info);
        feed_agent(tracker->handle, &(Event){ .kind = EVENT_VM_SEEN, .record = info, .at_usec = at_usec });
}

static void report_dormant(DomainTracker *tracker, TrackedDomain *domain, const DormantVm *dormant) {
        if (record_equal(dormant, domain->dormant))
                return;

        _cleanup_record_ DormantVmList *dormant_list = record_new(&dormant_list_schema);
        LIST_FOREACH(const DormantVm, other, tracker->handle->agent->dormant)
                if (!streq(other->vm_id, domain->id))
                        list_append(&dormant_list->vms, record_ref(other));
        if (dormant)
                list_append(&dormant_list->vms, record_ref(dormant));
        record_assign(&domain->dormant, dormant);
        feed_agent(tracker->handle, &(Event){ .kind = EVENT_DORMANT, .record = dormant_list });
}

static void report_roster_entry(DomainTracker *tracker,
                                const char *vm_id,
                                const RosterEntry *roster_entry,
                                bool migrating_out) {
        rosters_update(tracker->rosters, vm_id, roster_entry);
        feed_agent(tracker->handle,
                   &(Event){ .kind = EVENT_ROSTER_ENTRY,
                             .name = vm_id,
                             .record = roster_entry,
                             .migrating_out = migrating_out });
}

/* A VM that starts afresh with a birth time was made from another's live XML, unless a move started it. */
static void note_stale_birth(DomainRun *run, const VmInfo *info) {
        if (run->born && info->born_recorded && info->move_id == 0)
                run->stale_birth_usec = info->born_usec;
}

/* --- Queries of a domain's state --- */

static bool
is_other_run(const DomainTracker *tracker, const TrackedDomain *domain, const DomainState *state) {
        usec_t since_usec = active_since(tracker, domain);

        if (domain->run.instance != 0 && domain->run.instance != state->instance)
                return true;
        if (since_usec == 0 || state->process.pid == 0 || (domain->run.info && !domain->run.dated))
                return false;
        return clock_from_boottime(state->process.boottime_usec) > since_usec + SAME_START_USEC;
}

static void accept_active(DomainTracker *tracker, TrackedDomain *domain, const DomainState *state) {
        DomainRun *run = &domain->run;

        if (run->dated && !run->info)
                note_stale_birth(run, state->info);
        if (!run->dated && state->process.pid != 0) {
                run->dated = true;
                run->born = !state->process.incoming;
                run->started_usec = clock_from_boottime(state->process.boottime_usec);
        }
        run->instance = state->instance;
        if (!state->paused_by_migration)
                run->migration_pause_usec = 0;
        else if (run->migration_pause_usec == 0)
                run->migration_pause_usec = clock_now();
        report_seen(tracker, domain, state->info, 0);
}

/* Tells the agent and the roster what has changed. Returns false if the state has to be read again. */
static bool accept_state(DomainTracker *tracker, TrackedDomain *domain, const DomainState *state) {
        bool ended =
                active_since(tracker, domain) != 0 && (!state->info || is_other_run(tracker, domain, state));

        if (ended && !domain->events_missed) {
                /* The event that tells how it ended is probably on its way, so wait once for that. */
                domain->events_missed = true;
                return false;
        }
        if (ended)
                report_lost(tracker, domain, state->ending);
        domain->events_missed = false;

        if (state->starting)
                return false;
        if (state->info)
                accept_active(tracker, domain, state);
        else
                forget_run(domain);
        report_dormant(tracker, domain, state->dormant);
        report_roster_entry(tracker, domain->id, state->roster_entry, state->migrating_out);
        return true;
}

static void query_run(void *data) {
        StateQuery *query = data;
        virConnectPtr connection = connections_borrow(query->connections, NULL);

        domain_state_read(connection, query->domain->id, &query->request, &query->state);
        connections_return(query->connections, connection);
}

/* Whether the state must be read again soon: no event tells of the start or the end of an outgoing
 * migration's job. An incoming one ends with an event, and libvirtd logs an error for each question about
 * it. */
static bool awaits_job(const StateQuery *query) {
        const DomainState *state = &query->state;

        return (state->paused_by_migration && state->roster_entry->state == ROSTER_MOVING &&
                !state->migrating_in) ||
               duplicates_need_job(query->tracker->handle->agent, query->domain->id);
}

static void report_if_synced(DomainTracker *tracker) {
        if (!domain_tracker_is_synced(tracker))
                return;

        rosters_complete(tracker->rosters);
        tracker->synced(tracker->synced_userdata);
}

static void query_done(void *data) {
        StateQuery *query = data;
        DomainTracker *tracker = query->tracker;
        TrackedDomain *domain = query->domain;

        domain->querying = false;
        if (query->generation != domain->generation) {
                refresh(tracker, domain);
                return;
        }
        if (!query->state.answered || !accept_state(tracker, domain, &query->state)) {
                refresh_later(tracker, domain, clock_now() + RETRY_USEC);

                /* A migration can take hours, and a resync doesn't wait for that. */
                domain->run.arriving_instance = query->state.arriving_instance;
                if (domain->run.arriving_instance != 0 && g_hash_table_remove(tracker->unsynced, domain))
                        report_if_synced(tracker);
                return;
        }

        for (guint i = 0; i < domain->tokens->len; i++)
                tracker->change_seen(tracker->userdata, g_array_index(domain->tokens, uint64_t, i));
        g_array_set_size(domain->tokens, 0);

        bool was_awaited = g_hash_table_remove(tracker->unsynced, domain);
        if (awaits_job(query))
                refresh_later(tracker, domain, clock_now() + RETRY_USEC);
        else if (query->state.roster_entry)
                refresh_later(tracker,
                              domain,
                              clock_now() + REVIEW_USEC / 2 + text_hash(domain->id) % (REVIEW_USEC / 2));
        else
                g_hash_table_remove(tracker->domains, domain->id);
        if (was_awaited)
                report_if_synced(tracker);
}

static void query_free(void *data) {
        StateQuery *query = data;

        domain_state_done(&query->state);
        free(query);
}

static void refresh(DomainTracker *tracker, TrackedDomain *domain) {
        static const JobType type = { query_run, query_done, query_free };

        domain->generation++;
        domain->due_usec = USEC_INFINITY;
        if (domain->querying || tracker->suspended)
                return;

        StateQuery *query = new0(StateQuery, 1);
        bool find_process = domain->events_missed || (!domain->run.dated && !domain->run.info);
        /* Asking for the job is a call to QEMU, which would slow a migration's last step. So it is asked
         * only after a long pause, and not during larsd's own moves. */
        usec_t paused_usec = domain->run.migration_pause_usec;
        bool ask_job = (paused_usec > 0 && clock_now() >= paused_usec + RETRY_USEC &&
                        !agent_open_move(tracker->handle->agent, domain->id)) ||
                       duplicates_need_job(tracker->handle->agent, domain->id);

        *query = (StateQuery){
                .tracker = tracker,
                .domain = domain,
                .connections = tracker->connections,
                .generation = domain->generation,
                .request = { find_process, ask_job, domain->run.instance, domain->run.arriving_instance },
        };
        domain->querying = true;
        workers_submit(tracker->workers, &type, query);
}

static int on_timer(_unused_ sd_event_source *source, _unused_ uint64_t usec, void *userdata) {
        DomainTracker *tracker = userdata;
        GHashTableIter iterator;
        TrackedDomain *domain;
        usec_t now_usec = clock_now();

        tracker->timer_usec = USEC_INFINITY;
        g_hash_table_iter_init(&iterator, tracker->domains);
        while (g_hash_table_iter_next(&iterator, NULL, (void **) &domain))
                if (domain->due_usec <= now_usec)
                        refresh(tracker, domain);
                else
                        refresh_later(tracker, domain, domain->due_usec);
        return 0;
}

/* --- What happened --- */

/* Returns NULL if the start is that of the run that is known already. */
static TrackedDomain *begin_run(DomainTracker *tracker, const char *vm_id, bool born, usec_t at_usec) {
        TrackedDomain *domain = get_domain(tracker, vm_id);

        refresh(tracker, domain);
        if (active_since(tracker, domain) != 0)
                return NULL;
        domain->run = (DomainRun){ .dated = true, .born = born, .started_usec = at_usec };
        return domain;
}

void domain_tracker_started(DomainTracker *tracker, const char *vm_id, bool born, usec_t at_usec) {
        (void) begin_run(tracker, vm_id, born, at_usec);
}

void domain_tracker_had_started(DomainTracker *tracker, VmInfo *info, bool born, usec_t at_usec) {
        TrackedDomain *domain = get_domain(tracker, info->id);
        usec_t since_usec = active_since(tracker, domain);

        if (since_usec != 0 && at_usec > since_usec + SAME_START_USEC)
                report_lost(tracker, domain, ENDING_INTERRUPTED);
        if (!begin_run(tracker, info->id, born, at_usec))
                return;
        note_stale_birth(&domain->run, info);
        report_seen(tracker, domain, info, at_usec);
}

void domain_tracker_stopped(DomainTracker *tracker, const char *vm_id, Ending ending, usec_t at_usec) {
        TrackedDomain *domain = get_domain(tracker, vm_id);
        usec_t since_usec = active_since(tracker, domain);

        if (since_usec == 0)
                forget_run(domain);
        else if (at_usec >= since_usec)
                report_gone(tracker, domain, ending, at_usec);
        refresh(tracker, domain);
}

void domain_tracker_changed(DomainTracker *tracker, const char *vm_id) {
        refresh(tracker, get_domain(tracker, vm_id));
}

/* The roster changes at once, since a query can block until QEMU has ended and its memory is freed. Peers
 * would meanwhile take the VM to run both here and on the target. */
void domain_tracker_leaving(DomainTracker *tracker, const char *vm_id) {
        _cleanup_record_ RosterEntry *roster_entry = record_copy(rosters_own(tracker->rosters, vm_id));

        if (roster_entry && roster_entry->running) {
                roster_entry->state = ROSTER_MOVING;
                report_roster_entry(tracker, vm_id, roster_entry, true);
        }
        domain_tracker_changed(tracker, vm_id);
}

void domain_tracker_peer_holds(DomainTracker *tracker, const char *vm_id) {
        TrackedDomain *domain = g_hash_table_lookup(tracker->domains, vm_id);

        if (domain && !domain->querying && duplicates_need_job(tracker->handle->agent, vm_id))
                refresh_later(tracker, domain, MIN(domain->due_usec, clock_now() + RETRY_USEC));
}

void domain_tracker_changed_for(DomainTracker *tracker, const char *vm_id, uint64_t token) {
        g_array_append_val(get_domain(tracker, vm_id)->tokens, token);
        domain_tracker_changed(tracker, vm_id);
}

void domain_tracker_resync(DomainTracker *tracker,
                           GHashTable *vm_ids,
                           void (*synced)(void *userdata),
                           void *userdata) {
        GHashTableIter iterator;
        void *item;

        LIST_FOREACH(const Vm, vm, tracker->handle->agent->vms)
                (void) get_domain(tracker, vm->life.vm_id);
        g_hash_table_iter_init(&iterator, vm_ids);
        while (g_hash_table_iter_next(&iterator, &item, NULL))
                (void) get_domain(tracker, item);

        tracker->synced = synced;
        tracker->synced_userdata = userdata;
        tracker->suspended = false;
        g_hash_table_iter_init(&iterator, tracker->domains);
        while (g_hash_table_iter_next(&iterator, NULL, &item)) {
                ((TrackedDomain *) item)->events_missed = true;
                g_hash_table_add(tracker->unsynced, item);
                refresh(tracker, item);
        }
        report_if_synced(tracker);
}

bool domain_tracker_is_synced(const DomainTracker *tracker) {
        return !tracker->suspended && g_hash_table_size(tracker->unsynced) == 0;
}

bool domain_tracker_awaits_libvirt(const DomainTracker *tracker) {
        GHashTableIter iterator;
        const TrackedDomain *domain;

        g_hash_table_iter_init(&iterator, tracker->unsynced);
        while (g_hash_table_iter_next(&iterator, (void **) &domain, NULL))
                if (domain->querying)
                        return true;
        return false;
}

bool domain_tracker_is_following(const DomainTracker *tracker) {
        return !tracker->suspended;
}

void domain_tracker_suspend(DomainTracker *tracker) {
        GHashTableIter iterator;
        void *domain;

        tracker->suspended = true;
        g_hash_table_iter_init(&iterator, tracker->domains);
        while (g_hash_table_iter_next(&iterator, NULL, &domain))
                refresh(tracker, domain);
}

const VmInfo *domain_tracker_info(const DomainTracker *tracker, const char *vm_id) {
        const TrackedDomain *domain = g_hash_table_lookup(tracker->domains, vm_id);

        return domain ? domain->run.info : NULL;
}

DomainTracker *domain_tracker_new(const AgentHandle *handle,
                                  Connections *connections,
                                  Workers *workers,
                                  Rosters *rosters,
                                  const WatchProgress *progress,
                                  ChangeSeenHandler change_seen,
                                  void *userdata) {
        DomainTracker *tracker = new0(DomainTracker, 1);

        *tracker = (DomainTracker){
                .handle = handle,
                .connections = connections,
                .workers = workers,
                .rosters = rosters,
                .progress = progress,
                .change_seen = change_seen,
                .userdata = userdata,
                .domains = g_hash_table_new_full(g_str_hash, g_str_equal, NULL, domain_free),
                .unsynced = g_hash_table_new(NULL, NULL),
                .suspended = true,
                .timer = timer_new(handle->loop, on_timer, tracker),
                .timer_usec = USEC_INFINITY,
        };
        return tracker;
}

void domain_tracker_free(DomainTracker *tracker) {
        sd_event_source_disable_unref(tracker->timer);
        g_hash_table_unref(tracker->unsynced);
        g_hash_table_unref(tracker->domains);
        free(tracker);
}
