/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* Tracks which VMs run on each host, and raises an alarm if one runs on two for longer than a migration
 * explains. */

#include "policy/host/duplicates.h"

#include "base/alloc.h"
#include "policy/host/backoff.h"

/* At the end of a migration both hosts list the VM for a moment. A source says at once that its copy has
 * stopped running. That a paused copy is gone it can say only when QEMU's memory has been freed. */
#define RUNNING_GRACE_USEC (2 * USEC_PER_SEC)
#define PAUSED_GRACE_USEC (10 * USEC_PER_SEC)
/* A link that was stalled delivers old messages first. This is the time for the newer ones to follow. */
#define CATCH_UP_USEC USEC_PER_SEC
/* While two hosts list a VM, the moves and the hosts' states that bear on it are read this often. */
#define REVIEW_USEC (500 * USEC_PER_MSEC)

/* A VM's name is kept only for messages, and cut to this length. */
#define NAME_BYTES_MAX 255

DEFINE_SCHEMA(duplicate_schema,
              Duplicate,
              STRING_FIELD("VMId", Duplicate, vm_id),
              STRING_FIELD("VMName", Duplicate, vm_name),
              STRING_FIELD("Hosts", Duplicate, hosts),
              STRING_FIELD("Detail", Duplicate, detail));

/* A VM that is active on one host. */
typedef struct ActiveCopy {
        char *name;
        RosterState state;
        bool migrating_out; /* only known of this host's */
} ActiveCopy;

typedef struct HostCopies {
        const Peer *peer;   /* NULL for this host */
        const char *name;   /* of the host */
        GHashTable *copies; /* ActiveCopy, by the id of its VM */
        usec_t heard_usec;
        bool awaited; /* it has gone down or connected anew, and sent no Roster since */
} HostCopies;

/* A VM that two or more hosts list as active. */
typedef struct SuspectVm {
        Duplicate *finding; /* NULL while a migration or a silent host explains it */
        usec_t found_usec;  /* since when the finding has been the same */
        usec_t raise_usec;  /* 0 until all of its hosts have confirmed it */
        bool raised;
} SuspectVm;

struct Duplicates {
        GPtrArray *hosts;     /* HostCopies, by name */
        GHashTable *suspects; /* Suspect, by the id of its VM */
        usec_t review_usec;
};

/* --- Who has what --- */

static void copy_free(void *copy) {
        g_free(((ActiveCopy *) copy)->name);
        free(copy);
}

static void host_free(void *host) {
        g_hash_table_unref(((HostCopies *) host)->copies);
        free(host);
}

static void suspect_free(void *suspect) {
        record_unref(((SuspectVm *) suspect)->finding);
        free(suspect);
}

Duplicates *duplicates_new(void) {
        Duplicates *duplicates = new0(Duplicates, 1);

        duplicates->hosts = g_ptr_array_new_with_free_func(host_free);
        duplicates->suspects = g_hash_table_new_full(g_str_hash, g_str_equal, free, suspect_free);
        return duplicates;
}

void duplicates_free(Duplicates *duplicates) {
        g_ptr_array_unref(duplicates->hosts);
        g_hash_table_unref(duplicates->suspects);
        free(duplicates);
}

static HostCopies *find_host(const Agent *agent, const Peer *peer) {
        LIST_FOREACH(HostCopies, host, agent->duplicates->hosts)
                if (host->peer == peer)
                        return host;
        return NULL;
}

static int compare_hosts(const void *left, const void *right, void *agent) {
        const HostCopies *a = *(HostCopies *const *) left, *b = *(HostCopies *const *) right;

        return strcmp(agent_own_name(agent, a->name), agent_own_name(agent, b->name));
}

static HostCopies *ensure_host(Agent *agent, const Peer *peer) {
        HostCopies *host = find_host(agent, peer);
        if (host)
                return host;

        host = new0(HostCopies, 1);
        *host = (HostCopies){
                .peer = peer,
                .name = peer ? peer->name : agent->name,
                .awaited = peer != NULL,
                .copies = g_hash_table_new_full(g_str_hash, g_str_equal, free, copy_free),
        };
        g_ptr_array_add(agent->duplicates->hosts, host);
        g_ptr_array_sort_with_data(agent->duplicates->hosts, compare_hosts, agent);
        return host;
}

static const ActiveCopy *copy_on(const HostCopies *host, const char *vm_id) {
        return host ? g_hash_table_lookup(host->copies, vm_id) : NULL;
}

static size_t count_copies(const Duplicates *duplicates, const char *vm_id) {
        size_t count = 0;

        LIST_FOREACH(const HostCopies, host, duplicates->hosts)
                count += copy_on(host, vm_id) != NULL;
        return count;
}

static void copies_changed(Duplicates *duplicates, const char *vm_id) {
        SuspectVm *suspect = g_hash_table_lookup(duplicates->suspects, vm_id);

        if (!suspect && count_copies(duplicates, vm_id) < 2)
                return;
        if (!suspect)
                g_hash_table_insert(duplicates->suspects, xstrdup(vm_id), new0(SuspectVm, 1));
        else if (!suspect->raised)
                record_assign(&suspect->finding, NULL);
        duplicates->review_usec = 0;
}

/* `entry` is NULL for a VM that is gone. */
static void set_copy(Duplicates *duplicates,
                     HostCopies *host,
                     const char *vm_id,
                     const RosterEntry *entry,
                     bool migrating_out) {
        const ActiveCopy *old = copy_on(host, vm_id);

        if (!entry || !entry->running) {
                if (g_hash_table_remove(host->copies, vm_id))
                        copies_changed(duplicates, vm_id);
                return;
        }
        if (isempty(vm_id) || strlen(vm_id) > ROSTER_ID_BYTES_MAX ||
            (!old && host->peer && g_hash_table_size(host->copies) >= ROSTER_ENTRIES_MAX))
                return;

        ActiveCopy *copy = new0(ActiveCopy, 1);
        *copy = (ActiveCopy){ g_strndup(strempty(entry->name),
                                        strnlen(strempty(entry->name), NAME_BYTES_MAX)),
                              entry->state,
                              migrating_out };
        text_repair_utf8(copy->name);

        bool changed = !old || old->state != copy->state || old->migrating_out != migrating_out;
        g_hash_table_insert(host->copies, xstrdup(vm_id), copy);
        if (changed)
                copies_changed(duplicates, vm_id);
}

/* Makes `entries` all that the host has. */
static void set_copies(Duplicates *duplicates, HostCopies *host, const GPtrArray *entries) {
        g_autoptr(GHashTable) listed = g_hash_table_new(g_str_hash, g_str_equal);
        GHashTableIter iterator;
        void *vm_id;

        LIST_FOREACH(const RosterEntry, entry, entries)
                g_hash_table_add(listed, (void *) strempty(entry->vm_id));

        g_hash_table_iter_init(&iterator, host->copies);
        while (g_hash_table_iter_next(&iterator, &vm_id, NULL))
                if (!g_hash_table_contains(listed, vm_id)) {
                        copies_changed(duplicates, vm_id);
                        g_hash_table_iter_remove(&iterator);
                }
        LIST_FOREACH(const RosterEntry, entry, entries)
                set_copy(duplicates, host, strempty(entry->vm_id), entry, false);
}

static void on_message(Agent *agent, const Peer *peer, const void *message) {
        const Schema *schema = record_schema(message);

        if (!peer->up || (schema != &roster_schema && schema != &roster_entry_schema))
                return;

        HostCopies *host = ensure_host(agent, peer);
        if (schema == &roster_schema) {
                set_copies(agent->duplicates, host, ((const Roster *) message)->entries);
                host->awaited = false;
        } else
                set_copy(agent->duplicates,
                         host,
                         strempty(((const RosterEntry *) message)->vm_id),
                         message,
                         false);
}

void duplicates_event(Agent *agent, const Event *event) {
        if (event->kind == EVENT_ROSTER_ENTRY) {
                set_copy(agent->duplicates,
                         ensure_host(agent, NULL),
                         event->name,
                         event->record,
                         event->migrating_out);
                return;
        }

        const Peer *peer = event->peer ? agent_peer(agent, event->peer) : NULL;
        if (peer && event->kind == EVENT_MESSAGE) {
                on_message(agent, peer, event->record);
                return;
        }

        HostCopies *host = peer ? find_host(agent, peer) : NULL;
        if (host && event->kind == EVENT_PEER_HEARD)
                host->heard_usec = agent->now_usec;
        else if (host && (event->kind == EVENT_PEER_UP || event->kind == EVENT_PEER_DOWN)) {
                set_copies(agent->duplicates, host, NULL);
                host->awaited = true;
        }
}

const char *duplicates_active_peer(const Agent *agent, const char *vm_id, const char *except) {
        LIST_FOREACH(const HostCopies, host, agent->duplicates->hosts)
                if (host->peer && host->peer->up && !streq(host->name, except) && copy_on(host, vm_id))
                        return host->name;
        return NULL;
}

RosterState duplicates_peer_state(const Agent *agent, const char *vm_id, const char *peer) {
        return copy_on(find_host(agent, agent_peer(agent, peer)), vm_id)->state;
}

/* --- Which copies count --- */

/* The VM's open move, if its transfer has started. */
static const Move *started_move(const Agent *agent, const char *vm_id) {
        LIST_FOREACH(const Move, move, agent->moves)
                if (move->state != MOVE_DONE && move->started_usec > 0 && streq(move->vm_id, vm_id))
                        return move;
        return NULL;
}

RosterState duplicates_own_state(const Agent *agent, const char *vm_id, RosterState state) {
        return state == ROSTER_PAUSED && started_move(agent, vm_id) ? ROSTER_MOVING : state;
}

static RosterState state_on(const Agent *agent, const HostCopies *host, const char *vm_id) {
        RosterState state = copy_on(host, vm_id)->state;

        return host->peer ? state : duplicates_own_state(agent, vm_id, state);
}

/* An agent whose libvirt doesn't answer only repeats what it last saw. */
static bool is_current(const Agent *agent, const HostCopies *host) {
        return host->peer ? host->peer->up && host_status(agent, host->peer).state != HOST_UNKNOWN
                          : agent->host_up;
}

bool duplicates_roster_is_current(const Agent *agent, const char *peer) {
        LIST_FOREACH(const HostCopies, host, agent->duplicates->hosts)
                if (host->peer && streq(host->name, peer))
                        return !host->awaited && is_current(agent, host);
        return false;
}

/* Whether the copy is a VM in its own right, and not one end of a migration. */
static bool stands_alone(const Agent *agent, const HostCopies *host, const char *vm_id) {
        RosterState state = state_on(agent, host, vm_id);

        if (state != ROSTER_UNKNOWN)
                return state != ROSTER_MOVING;

        /* A peer of the first release doesn't tell the state. Its copy may be arriving, and only the host
         * that would be sending it can rule that out. */
        const HostCopies *self = find_host(agent, NULL);
        const ActiveCopy *own = copy_on(self, vm_id);
        return own && agent->host_up && own->state != ROSTER_MOVING && !own->migrating_out &&
               !started_move(agent, vm_id);
}

bool duplicates_need_job(const Agent *agent, const char *vm_id) {
        const ActiveCopy *own = copy_on(find_host(agent, NULL), vm_id);

        if (!own || own->state == ROSTER_MOVING || started_move(agent, vm_id))
                return false;

        LIST_FOREACH(const HostCopies, host, agent->duplicates->hosts) {
                const ActiveCopy *copy = copy_on(host, vm_id);

                if (copy && copy->state == ROSTER_UNKNOWN)
                        return true;
        }
        return false;
}

/* The hosts whose copies count. Once the alarm is raised, only the end of a copy clears it. */
static GPtrArray *find_active_hosts(const Agent *agent, const char *vm_id, bool raised) {
        GPtrArray *active_hosts = g_ptr_array_new();

        LIST_FOREACH(HostCopies, host, agent->duplicates->hosts)
                if (copy_on(host, vm_id) && is_current(agent, host) &&
                    (raised || stands_alone(agent, host, vm_id)))
                        g_ptr_array_add(active_hosts, host);
        return active_hosts;
}

static size_t count_in_state(const GPtrArray *active_hosts, const char *vm_id, RosterState state) {
        size_t count = 0;

        LIST_FOREACH(const HostCopies, host, active_hosts)
                count += copy_on(host, vm_id)->state == state;
        return count;
}

/* --- The alarm --- */

static Duplicate *describe(const GPtrArray *active_hosts, const char *vm_id) {
        static const char *const states[] = {
                [ROSTER_UNKNOWN] = "running or paused",
                [ROSTER_RUNNING] = "running",
                [ROSTER_PAUSED] = "paused",
                [ROSTER_MOVING] = "paused",
        };
        const char *name = copy_on(active_hosts->pdata[0], vm_id)->name;
        g_autoptr(GString) hosts = g_string_new(NULL), where = g_string_new(NULL);
        size_t may_run = count_in_state(active_hosts, vm_id, ROSTER_RUNNING) +
                         count_in_state(active_hosts, vm_id, ROSTER_UNKNOWN);

        LIST_FOREACH(const HostCopies, host, active_hosts) {
                const ActiveCopy *copy = copy_on(host, vm_id);

                if (host_index > 0) {
                        g_string_append_c(hosts, ' ');
                        g_string_append(where, host_index + 1 < active_hosts->len ? ", " : " and ");
                }
                g_string_append(hosts, host->name);
                g_string_append_printf(where, "%s on %s", states[copy->state], host->name);
                if (!streq(copy->name, name))
                        g_string_append_printf(where, " (as %s)", copy->name);
        }

        Duplicate *duplicate = record_new(&duplicate_schema);
        *duplicate = (Duplicate){
                .vm_id = xstrdup(vm_id),
                .vm_name = xstrdup(name),
                .hosts = xstrdup(hosts->str),
                .detail = xasprintf("%s is %s. %s can corrupt its disks." DUPLICATE_ADVICE ", and run "
                                    "\"virsh destroy %s\" on %s. Until then larsd moves no copy of it.",
                                    name,
                                    where->str,
                                    may_run >= 2 ? "Two running copies" : "Resuming a second copy",
                                    vm_id,
                                    active_hosts->len > 2 ? "the other hosts" : "the other host"),
        };
        return duplicate;
}

static void announce(Agent *agent, Topic topic, const Duplicate *duplicate) {
        Vm *vm = agent_vm(agent, duplicate->vm_id);

        actions_announce(agent->actions, topic, duplicate->vm_id, duplicate);
        agent_wake_reasons(agent);
        if (!vm)
                return;

        /* Targets may have refused it because of the other copy. */
        backoff_forget(vm, NULL);
        agent_request_review(agent, TRIGGER_VM_CHANGED, vm->info->name);
}

/* A host that has fallen silent may still run its copy, and the operator must not be told otherwise. */
static char *describe_end(const Agent *agent, const Duplicate *alarm, const GPtrArray *active_hosts) {
        g_auto(GStrv) names = g_strsplit(alarm->hosts, " ", -1);

        LIST_FOREACH(const HostCopies, host, agent->duplicates->hosts)
                if (g_strv_contains((const char *const *) names, host->name) &&
                    (host->awaited || !is_current(agent, host)))
                        return xasprintf(
                                "The alarm for %s has ended, but only because the agent or libvirt on "
                                "%s doesn't answer. The copy there may still be active.",
                                alarm->vm_name,
                                host->name);
        if (active_hosts->len == 0)
                return xasprintf("%s no longer has two copies: none is active.", alarm->vm_name);
        return xasprintf("%s no longer has two copies: only the one on %s is left.",
                         alarm->vm_name,
                         ((const HostCopies *) active_hosts->pdata[0])->name);
}

static void clear_alarm(Agent *agent, SuspectVm *suspect, const GPtrArray *active_hosts) {
        _cleanup_record_ Duplicate *ended = record_copy(suspect->finding);

        free(ended->detail);
        ended->detail = describe_end(agent, suspect->finding, active_hosts);
        suspect->raised = false;
        announce(agent, TOPIC_DUPLICATE_GONE, ended);
}

/* A host that has died still counts as up for a while. So each must have been heard from after the grace,
 * by when it would have told of a copy that has ended. */
static bool is_confirmed(const SuspectVm *suspect, const GPtrArray *active_hosts, const char *vm_id) {
        usec_t grace_usec = count_in_state(active_hosts, vm_id, ROSTER_RUNNING) >= 2 ? RUNNING_GRACE_USEC
                                                                                     : PAUSED_GRACE_USEC;

        LIST_FOREACH(const HostCopies, host, active_hosts)
                if (host->peer && host->heard_usec < suspect->found_usec + grace_usec)
                        return false;
        return true;
}

static void review(Agent *agent, const char *vm_id, SuspectVm *suspect) {
        g_autoptr(GPtrArray) active_hosts = find_active_hosts(agent, vm_id, suspect->raised);
        _cleanup_record_ Duplicate *finding = active_hosts->len >= 2 ? describe(active_hosts, vm_id) : NULL;

        if (suspect->raised && !finding)
                clear_alarm(agent, suspect, active_hosts);
        if (!record_equal(finding, suspect->finding)) {
                record_assign(&suspect->finding, finding);
                suspect->found_usec = agent->now_usec;
                suspect->raise_usec = 0;
                if (finding && suspect->raised)
                        announce(agent, TOPIC_DUPLICATE, finding);
        }
        if (!finding || suspect->raised)
                return;

        if (suspect->raise_usec == 0 && is_confirmed(suspect, active_hosts, vm_id))
                suspect->raise_usec = agent->now_usec + CATCH_UP_USEC;
        if (suspect->raise_usec > 0 && suspect->raise_usec <= agent->now_usec) {
                suspect->raised = true;
                announce(agent, TOPIC_DUPLICATE, finding);
        }
}

void duplicates_run(Agent *agent, usec_t *wake_usec) {
        Duplicates *duplicates = agent->duplicates;
        GHashTableIter iterator;
        void *vm_id, *suspect;

        if (duplicates_suspected(agent) && duplicates->review_usec <= agent->now_usec) {
                duplicates->review_usec = agent->now_usec + REVIEW_USEC;
                g_hash_table_iter_init(&iterator, duplicates->suspects);
                while (g_hash_table_iter_next(&iterator, &vm_id, &suspect)) {
                        review(agent, vm_id, suspect);
                        if (count_copies(duplicates, vm_id) < 2)
                                g_hash_table_iter_remove(&iterator);
                }
        }
        if (duplicates_suspected(agent))
                *wake_usec = MIN(*wake_usec, duplicates->review_usec);
}

bool duplicates_suspected(const Agent *agent) {
        return g_hash_table_size(agent->duplicates->suspects) > 0;
}

Refusal duplicates_check(const Agent *agent, const char *vm_id, Error *why) {
        const SuspectVm *suspect =
                duplicates_suspected(agent)
                        ? g_hash_table_lookup(agent->duplicates->suspects, strempty(vm_id))
                        : NULL;

        if (!suspect || !suspect->raised)
                return REFUSAL_NONE;
        return refuse(why, REFUSAL_DUPLICATE, "%s", suspect->finding->detail);
}

static int compare_alarms(const void *left, const void *right) {
        const Duplicate *a = *(Duplicate *const *) left, *b = *(Duplicate *const *) right;
        int order = strcmp(a->vm_name, b->vm_name);

        return order != 0 ? order : strcmp(a->vm_id, b->vm_id);
}

GPtrArray *duplicates_list(const Agent *agent) {
        GPtrArray *alarms = NULL;
        GHashTableIter iterator;
        const SuspectVm *suspect;

        g_hash_table_iter_init(&iterator, agent->duplicates->suspects);
        while (g_hash_table_iter_next(&iterator, NULL, (void **) &suspect))
                if (suspect->raised)
                        list_append(&alarms, record_ref(suspect->finding));
        if (alarms)
                g_ptr_array_sort(alarms, compare_alarms);
        return alarms;
}
