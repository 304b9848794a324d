/* SPDX-License-Identifier: LGPL-2.1-or-later */
#include "agent/inventory.h"

#include "agent/clock.h"
#include "agent/journal.h"
#include "agent/rosters.h"
#include "agent/sighting.h"
#include "agent/watcher.h"
#include "base/alloc.h"
#include "policy/host/duplicates.h"
#include "policy/move/mover.h"

/* How long a look that failed, or saw a stop before its event came, waits to be repeated. */
#define RETRY_USEC (2 * USEC_PER_SEC)
/* Some changes raise no event, so every domain is looked at this often, each in its turn. */
#define REVIEW_USEC (10 * USEC_PER_MINUTE)
/* libvirt, the hook and /proc date one start within this of each other. */
#define SAME_START_USEC (2 * USEC_PER_SEC)

/* One run of a domain's QEMU. */
typedef struct Run {
        VmInfo *info;               /* as last reported */
        unsigned instance;          /* 0 until it has been looked at */
        unsigned arriving_instance; /* see Sighting */
        bool dated;                 /* the next two are set */
        bool born;                  /* it started afresh */
        usec_t started_usec;
        usec_t stale_birth_usec;     /* in metadata that was copied from another VM's XML */
        usec_t migration_pause_usec; /* since when libvirt has shown it as paused by a migration, or 0 */
} Run;

typedef struct Domain {
        char *id;
        Run run;
        DormantVm *dormant;  /* as last reported */
        GArray *tokens;      /* of the calls on the bus that wait for the next look */
        uint64_t generation; /* counts the events that void a look */
        bool looking;
        bool unwatched; /* events may have been missed, so the next look is believed as it is */
        usec_t due_usec;
} Domain;

struct Inventory {
        Daemon *daemon;
        GHashTable *domains;
        GHashTable *unsynced; /* those that the last resync still waits for */
        bool suspended;
        sd_event_source *timer;
        usec_t timer_usec;
};

typedef struct Look {
        Inventory *inventory;
        Domain *domain; /* stays while it is `looking`; the worker reads only its id */
        Connections *connections;
        uint64_t generation;
        SightingRequest request;
        Sighting sighting;
} Look;

static void look_at(Inventory *inventory, Domain *domain);

static void forget_run(Domain *domain) {
        record_unref(domain->run.info);
        domain->run = (Run){ 0 };
}

static void domain_free(void *pointer) {
        Domain *domain = pointer;

        forget_run(domain);
        record_unref(domain->dormant);
        g_array_unref(domain->tokens);
        free(domain->id);
        free(domain);
}

static Domain *get_domain(Inventory *inventory, const char *vm_id) {
        Domain *domain = g_hash_table_lookup(inventory->domains, vm_id);

        if (!domain) {
                domain = new0(Domain, 1);
                domain->id = xstrdup(vm_id);
                domain->tokens = g_array_new(false, false, sizeof(uint64_t));
                g_hash_table_insert(inventory->domains, domain->id, domain);
        }
        return domain;
}

static void look_later(Inventory *inventory, Domain *domain, usec_t at_usec) {
        domain->due_usec = at_usec;
        if (at_usec < inventory->timer_usec) {
                inventory->timer_usec = at_usec;
                timer_set(inventory->timer, at_usec);
        }
}

/* --- Reports to the agent --- */

/* Since when the agent takes the VM to be active, which it may remember from before a restart; else 0. */
static usec_t active_since(const Inventory *inventory, const Domain *domain) {
        const Vm *vm = agent_vm(inventory->daemon->agent, domain->id);

        if (domain->run.info)
                return MAX(domain->run.started_usec, 1);
        return vm ? MAX(vm->life.arrived_usec, 1) : 0;
}

static void report_gone(Inventory *inventory, Domain *domain, Ending ending, usec_t at_usec) {
        const Vm *vm = agent_vm(inventory->daemon->agent, domain->id);
        const char *name = vm ? vm->life.name : domain->run.info ? domain->run.info->name : domain->id;

        journal_write(ENTRY_VM_WENT,
                      &(Subject){ name, domain->id },
                      "%s is gone: %s.",
                      name,
                      name_of(&ending_names, (int) ending));
        daemon_feed(
                inventory->daemon,
                &(Event){ .kind = EVENT_VM_GONE, .name = domain->id, .ending = ending, .at_usec = at_usec });
        forget_run(domain);
}

/* It ended while nobody watched, and is credited only with the time that it is known to have run. */
static void report_lost(Inventory *inventory, Domain *domain, Ending ending) {
        usec_t known_usec = MAX(active_since(inventory, domain), inventory->daemon->memo->watched_usec);

        report_gone(inventory, domain, ending, MIN(known_usec, clock_now()));
}

static void give_age(Run *run, VmInfo *info) {
        if (info->born_recorded && info->born_usec != run->stale_birth_usec) {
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

static void report_seen(Inventory *inventory, Domain *domain, VmInfo *info, usec_t at_usec) {
        give_age(&domain->run, info);
        if (record_equal(info, domain->run.info))
                return;

        if (!domain->run.info)
                journal_write(
                        ENTRY_VM_CAME, &(Subject){ info->name, info->id }, "%s is active.", info->name);
        record_assign(&domain->run.info, info);
        daemon_feed(inventory->daemon,
                    &(Event){ .kind = EVENT_VM_SEEN, .record = info, .at_usec = at_usec });
}

static void report_dormant(Inventory *inventory, Domain *domain, const DormantVm *dormant) {
        if (record_equal(dormant, domain->dormant))
                return;

        _cleanup_record_ DormantVmList *dormant_list = record_new(&dormant_list_schema);
        LIST_FOREACH(const DormantVm, other, inventory->daemon->agent->dormant)
                if (!streq(other->vm_id, domain->id))
                        list_append(&dormant_list->vms, record_ref(other));
        if (dormant)
                list_append(&dormant_list->vms, record_ref(dormant));
        record_assign(&domain->dormant, dormant);
        daemon_feed(inventory->daemon, &(Event){ .kind = EVENT_DORMANT, .record = dormant_list });
}

static void
report_holding(Inventory *inventory, const char *vm_id, const RosterEntry *holding, bool migrating_out) {
        rosters_update(inventory->daemon->rosters, vm_id, holding);
        daemon_feed(inventory->daemon,
                    &(Event){ .kind = EVENT_ROSTER_ENTRY,
                              .name = vm_id,
                              .record = holding,
                              .migrating_out = migrating_out });
}

/* A VM that starts afresh with a birth time was made from another's live XML, unless a move started it. */
static void note_stale_birth(Run *run, const VmInfo *info) {
        if (run->born && info->born_recorded && info->move_id == 0)
                run->stale_birth_usec = info->born_usec;
}

/* --- Looks --- */

static bool is_other_run(const Inventory *inventory, const Domain *domain, const Sighting *sighting) {
        usec_t since_usec = active_since(inventory, domain);

        if (domain->run.instance != 0 && domain->run.instance != sighting->instance)
                return true;
        if (since_usec == 0 || sighting->process.pid == 0 || (domain->run.info && !domain->run.dated))
                return false;
        return clock_from_boottime(sighting->process.boottime_usec) > since_usec + SAME_START_USEC;
}

static void accept_active(Inventory *inventory, Domain *domain, const Sighting *sighting) {
        Run *run = &domain->run;

        if (run->dated && !run->info)
                note_stale_birth(run, sighting->info);
        if (!run->dated && sighting->process.pid != 0) {
                run->dated = true;
                run->born = !sighting->process.incoming;
                run->started_usec = clock_from_boottime(sighting->process.boottime_usec);
        }
        run->instance = sighting->instance;
        if (!sighting->paused_by_migration)
                run->migration_pause_usec = 0;
        else if (run->migration_pause_usec == 0)
                run->migration_pause_usec = clock_now();
        report_seen(inventory, domain, sighting->info, 0);
}

/* Returns false if it has to be taken again. */
static bool accept_sighting(Inventory *inventory, Domain *domain, const Sighting *sighting) {
        bool ended = active_since(inventory, domain) != 0 &&
                     (!sighting->info || is_other_run(inventory, domain, sighting));

        if (ended && !domain->unwatched) {
                /* Its event is on the way, and knows how it ended. */
                domain->unwatched = true;
                return false;
        }
        if (ended)
                report_lost(inventory, domain, sighting->ending);
        domain->unwatched = false;

        if (sighting->starting)
                return false;
        if (sighting->info)
                accept_active(inventory, domain, sighting);
        else
                forget_run(domain);
        report_dormant(inventory, domain, sighting->dormant);
        report_holding(inventory, domain->id, sighting->holding, sighting->migrating_out);
        return true;
}

static void look_take(void *data) {
        Look *look = data;
        virConnectPtr connection = connections_borrow(look->connections, NULL);

        sighting_take(connection, look->domain->id, &look->request, &look->sighting);
        connections_return(look->connections, connection);
}

/* No event tells of the start or the end of an outgoing migration's job. An incoming one ends with an event,
 * and libvirtd logs an error for each question about it. */
static bool awaits_job(const Look *look) {
        const Sighting *sighting = &look->sighting;

        return (sighting->paused_by_migration && sighting->holding->state == ROSTER_MOVING &&
                !sighting->migrating_in) ||
               duplicates_need_job(look->inventory->daemon->agent, look->domain->id);
}

static void look_taken(void *data) {
        Look *look = data;
        Inventory *inventory = look->inventory;
        Domain *domain = look->domain;

        domain->looking = false;
        if (look->generation != domain->generation) {
                look_at(inventory, domain);
                return;
        }
        if (!look->sighting.answered || !accept_sighting(inventory, domain, &look->sighting)) {
                look_later(inventory, domain, clock_now() + RETRY_USEC);

                /* A migration can take hours, and a resync doesn't wait for that. */
                domain->run.arriving_instance = look->sighting.arriving_instance;
                if (domain->run.arriving_instance != 0 && g_hash_table_remove(inventory->unsynced, domain))
                        watcher_progress(inventory->daemon->watcher);
                return;
        }

        for (guint i = 0; i < domain->tokens->len; i++)
                operator_bus_finish(
                        inventory->daemon->bus, g_array_index(domain->tokens, uint64_t, i), NULL);
        g_array_set_size(domain->tokens, 0);

        bool was_awaited = g_hash_table_remove(inventory->unsynced, domain);
        if (awaits_job(look))
                look_later(inventory, domain, clock_now() + RETRY_USEC);
        else if (look->sighting.holding)
                look_later(inventory,
                           domain,
                           clock_now() + REVIEW_USEC / 2 + text_hash(domain->id) % (REVIEW_USEC / 2));
        else
                g_hash_table_remove(inventory->domains, domain->id);
        if (was_awaited)
                watcher_progress(inventory->daemon->watcher);
}

static void look_free(void *data) {
        Look *look = data;

        sighting_done(&look->sighting);
        free(look);
}

static void look_at(Inventory *inventory, Domain *domain) {
        static const JobType type = { look_take, look_taken, look_free };

        domain->generation++;
        domain->due_usec = USEC_INFINITY;
        if (domain->looking || inventory->suspended)
                return;

        Look *look = new0(Look, 1);
        bool find_process = domain->unwatched || (!domain->run.dated && !domain->run.info);
        /* The question goes to QEMU, so a switch-over, which is soon over, is spared it. So are larsd's own
         * moves. */
        usec_t paused_usec = domain->run.migration_pause_usec;
        bool ask_job = (paused_usec > 0 && clock_now() >= paused_usec + RETRY_USEC &&
                        !mover_has(inventory->daemon->agent, domain->id)) ||
                       duplicates_need_job(inventory->daemon->agent, domain->id);

        *look = (Look){
                .inventory = inventory,
                .domain = domain,
                .connections = inventory->daemon->connections,
                .generation = domain->generation,
                .request = { find_process, ask_job, domain->run.instance, domain->run.arriving_instance },
        };
        domain->looking = true;
        workers_submit(inventory->daemon->observers, &type, look);
}

static int on_timer(_unused_ sd_event_source *source, _unused_ uint64_t usec, void *userdata) {
        Inventory *inventory = userdata;
        GHashTableIter iterator;
        Domain *domain;
        usec_t now_usec = clock_now();

        inventory->timer_usec = USEC_INFINITY;
        g_hash_table_iter_init(&iterator, inventory->domains);
        while (g_hash_table_iter_next(&iterator, NULL, (void **) &domain))
                if (domain->due_usec <= now_usec)
                        look_at(inventory, domain);
                else
                        look_later(inventory, domain, domain->due_usec);
        return 0;
}

/* --- What happened --- */

/* Returns NULL if the start is that of the run that is known already. */
static Domain *begin_run(Inventory *inventory, const char *vm_id, bool born, usec_t at_usec) {
        Domain *domain = get_domain(inventory, vm_id);

        look_at(inventory, domain);
        if (active_since(inventory, domain) != 0)
                return NULL;
        domain->run = (Run){ .dated = true, .born = born, .started_usec = at_usec };
        return domain;
}

void inventory_started(Inventory *inventory, const char *vm_id, bool born, usec_t at_usec) {
        (void) begin_run(inventory, vm_id, born, at_usec);
}

void inventory_had_started(Inventory *inventory, VmInfo *info, bool born, usec_t at_usec) {
        Domain *domain = get_domain(inventory, info->id);
        usec_t since_usec = active_since(inventory, domain);

        if (since_usec != 0 && at_usec > since_usec + SAME_START_USEC)
                report_lost(inventory, domain, ENDING_INTERRUPTED);
        if (!begin_run(inventory, info->id, born, at_usec))
                return;
        note_stale_birth(&domain->run, info);
        report_seen(inventory, domain, info, at_usec);
}

void inventory_stopped(Inventory *inventory, const char *vm_id, Ending ending, usec_t at_usec) {
        Domain *domain = get_domain(inventory, vm_id);
        usec_t since_usec = active_since(inventory, domain);

        if (since_usec == 0)
                forget_run(domain);
        else if (at_usec >= since_usec)
                report_gone(inventory, domain, ending, at_usec);
        look_at(inventory, domain);
}

void inventory_changed(Inventory *inventory, const char *vm_id) {
        look_at(inventory, get_domain(inventory, vm_id));
}

/* A look can wait until QEMU has ended and its memory is freed. Peers would meanwhile take the VM to run
 * both here and on the target. */
void inventory_leaving(Inventory *inventory, const char *vm_id) {
        _cleanup_record_ RosterEntry *holding = record_copy(rosters_own(inventory->daemon->rosters, vm_id));

        if (holding && holding->running) {
                holding->state = ROSTER_MOVING;
                report_holding(inventory, vm_id, holding, true);
        }
        inventory_changed(inventory, vm_id);
}

void inventory_peer_holds(Inventory *inventory, const char *vm_id) {
        Domain *domain = g_hash_table_lookup(inventory->domains, vm_id);

        if (domain && !domain->looking && duplicates_need_job(inventory->daemon->agent, vm_id))
                look_later(inventory, domain, MIN(domain->due_usec, clock_now() + RETRY_USEC));
}

void inventory_changed_for(Inventory *inventory, const char *vm_id, uint64_t token) {
        g_array_append_val(get_domain(inventory, vm_id)->tokens, token);
        inventory_changed(inventory, vm_id);
}

void inventory_resync(Inventory *inventory, GHashTable *vm_ids) {
        GHashTableIter iterator;
        void *item;

        LIST_FOREACH(const Vm, vm, inventory->daemon->agent->vms)
                (void) get_domain(inventory, vm->life.vm_id);
        g_hash_table_iter_init(&iterator, vm_ids);
        while (g_hash_table_iter_next(&iterator, &item, NULL))
                (void) get_domain(inventory, item);

        inventory->suspended = false;
        g_hash_table_iter_init(&iterator, inventory->domains);
        while (g_hash_table_iter_next(&iterator, NULL, &item)) {
                ((Domain *) item)->unwatched = true;
                g_hash_table_add(inventory->unsynced, item);
                look_at(inventory, item);
        }
}

bool inventory_is_synced(const Inventory *inventory) {
        return !inventory->suspended && g_hash_table_size(inventory->unsynced) == 0;
}

bool inventory_awaits_libvirt(const Inventory *inventory) {
        GHashTableIter iterator;
        const Domain *domain;

        g_hash_table_iter_init(&iterator, inventory->unsynced);
        while (g_hash_table_iter_next(&iterator, (void **) &domain, NULL))
                if (domain->looking)
                        return true;
        return false;
}

bool inventory_is_following(const Inventory *inventory) {
        return !inventory->suspended;
}

void inventory_suspend(Inventory *inventory) {
        GHashTableIter iterator;
        void *domain;

        inventory->suspended = true;
        g_hash_table_iter_init(&iterator, inventory->domains);
        while (g_hash_table_iter_next(&iterator, NULL, &domain))
                look_at(inventory, domain);
}

const VmInfo *inventory_info(const Inventory *inventory, const char *vm_id) {
        const Domain *domain = g_hash_table_lookup(inventory->domains, vm_id);

        return domain ? domain->run.info : NULL;
}

Inventory *inventory_new(Daemon *daemon) {
        Inventory *inventory = new0(Inventory, 1);

        *inventory = (Inventory){
                .daemon = daemon,
                .domains = g_hash_table_new_full(g_str_hash, g_str_equal, NULL, domain_free),
                .unsynced = g_hash_table_new(NULL, NULL),
                .suspended = true,
                .timer = timer_new(daemon->loop, on_timer, inventory),
                .timer_usec = USEC_INFINITY,
        };
        return inventory;
}

void inventory_free(Inventory *inventory) {
        sd_event_source_disable_unref(inventory->timer);
        g_hash_table_unref(inventory->unsynced);
        g_hash_table_unref(inventory->domains);
        free(inventory);
}
