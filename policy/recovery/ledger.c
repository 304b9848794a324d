/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* Keeps the records of recoveries, and exchanges them with peers. */

#include "policy/recovery/ledger.h"

#include <inttypes.h>

#include "base/alloc.h"
#include "policy/records/roster.h"

/* What one peer may add is enough for the largest dead host, and leaves room for what the others say. */
#define RECORDS_PER_PEER_MAX ROSTER_ENTRIES_MAX
#define RECORDS_MAX (8 * RECORDS_PER_PEER_MAX)
#define RECORDS_PER_MESSAGE_MAX 512
#define DETAIL_BYTES_MAX 2048

/* An ended record only serves to answer a peer that has missed its end. */
#define KEEP_ENDED_USEC (30 * USEC_PER_DAY)
/* Those of this host's own VMs are kept by number instead: however late a stale record comes, it must not
 * put aside a VM that has come back. */
#define OWN_ENDED_MAX ROSTER_ENTRIES_MAX

#define REPEAT_USEC (30 * USEC_PER_SEC)
#define REWRITE_USEC (5 * USEC_PER_SEC)
#define PRUNE_USEC USEC_PER_HOUR

typedef struct LedgerEntry {
        uint64_t id;
        guint index;        /* in `records` */
        const Peer *teller; /* who first told of it since the agent started, or NULL */
        uint64_t token;     /* of its last write, until that has succeeded; then 0 */
} LedgerEntry;

struct Ledger {
        GPtrArray *records;  /* Recovery, in the order first heard of */
        GHashTable *entries; /* LedgerEntry, by id */
        GHashTable *unsaved; /* LedgerEntry, by its token */
        GHashTable *told;    /* by Peer: of how many entries it is the teller */
        GPtrArray *news;     /* Recovery: changes of this step that all peers are to hear */
        GPtrArray *relayed;  /* Recovery: those that only the host that was dead is to hear */
        usec_t repeat_usec;
        usec_t rewrite_usec;
        usec_t prune_usec;
};

Ledger *ledger_new(void) {
        Ledger *ledger = new0(Ledger, 1);

        ledger->entries = g_hash_table_new_full(g_int64_hash, g_int64_equal, NULL, free);
        ledger->unsaved = g_hash_table_new(g_int64_hash, g_int64_equal);
        ledger->rewrite_usec = USEC_INFINITY;
        ledger->told = g_hash_table_new(NULL, NULL);
        return ledger;
}

void ledger_free(Ledger *ledger) {
        list_clear(&ledger->records);
        list_clear(&ledger->news);
        list_clear(&ledger->relayed);
        g_hash_table_unref(ledger->entries);
        g_hash_table_unref(ledger->unsaved);
        g_hash_table_unref(ledger->told);
        free(ledger);
}

/* --- The records --- */

static bool is_name(const char *text, size_t bytes_max) {
        return !isempty(text) && strlen(text) <= bytes_max;
}

bool recovery_is_valid(const Recovery *recovery) {
        return recovery && recovery->id != 0 && (unsigned) recovery->state <= RECOVERY_CLOSED &&
               is_name(recovery->vm_id, ROSTER_ID_BYTES_MAX) &&
               is_name(recovery->vm_name, RECOVERY_NAME_BYTES_MAX) &&
               is_name(recovery->host, RECOVERY_NAME_BYTES_MAX) &&
               is_name(recovery->target, RECOVERY_NAME_BYTES_MAX) &&
               !streq(recovery->host, recovery->target) &&
               strlen(strempty(recovery->detail)) <= DETAIL_BYTES_MAX;
}

static bool has_ended(const Recovery *recovery) {
        return recovery->state == RECOVERY_ABANDONED || recovery->state == RECOVERY_CLOSED;
}

static bool has_expired(const Agent *agent, const Recovery *recovery) {
        return has_ended(recovery) && !streq(recovery->host, agent->name) &&
               usec_sub(agent->now_usec, recovery->claimed_usec) > KEEP_ENDED_USEC;
}

const Recovery *ledger_find(const Agent *agent, uint64_t id) {
        const LedgerEntry *entry = g_hash_table_lookup(agent->ledger->entries, &id);

        return entry ? agent->ledger->records->pdata[entry->index] : NULL;
}

const char *ledger_recovered_on(const Agent *agent, const char *host, const char *vm_id) {
        LIST_FOREACH(const Recovery, record, agent->ledger->records)
                if (record->state == RECOVERY_DONE && streq(record->host, host) &&
                    streq(record->vm_id, vm_id))
                        return record->target;
        return NULL;
}

const GPtrArray *ledger_records(const Agent *agent) {
        return agent->ledger->records;
}

static unsigned count_told(const Ledger *ledger, const Peer *peer) {
        return GPOINTER_TO_UINT(g_hash_table_lookup(ledger->told, peer));
}

static void add_told(Ledger *ledger, const Peer *peer, int change) {
        if (peer)
                g_hash_table_insert(
                        ledger->told, (void *) peer, GUINT_TO_POINTER(count_told(ledger, peer) + change));
}

static void put(Ledger *ledger, const Recovery *recovery, const Peer *teller) {
        LedgerEntry *entry = g_hash_table_lookup(ledger->entries, &recovery->id);

        if (entry) {
                record_assign(&ledger->records->pdata[entry->index], recovery);
                return;
        }

        entry = new0(LedgerEntry, 1);
        *entry = (LedgerEntry){ recovery->id, (guint) list_length(ledger->records), teller };
        g_hash_table_insert(ledger->entries, &entry->id, entry);
        list_append(&ledger->records, record_ref(recovery));
        add_told(ledger, teller, 1);
}

static void store(Agent *agent, const Recovery *recovery, bool archive, uint64_t token) {
        _cleanup_free_ char *key = xasprintf("%016" PRIx64, recovery->id);
        LedgerEntry *entry = g_hash_table_lookup(agent->ledger->entries, &recovery->id);

        g_hash_table_remove(agent->ledger->unsaved, &entry->token);
        entry->token = token != 0 || archive ? token : ++agent->last_token;
        if (entry->token != 0)
                g_hash_table_insert(agent->ledger->unsaved, &entry->token, entry);
        actions_store(agent->actions, TABLE_RECOVERIES, key, recovery, archive, entry->token);
}

static void note(Agent *agent, const Peer *teller, const Recovery *recovery, uint64_t token) {
        Ledger *ledger = agent->ledger;
        const Recovery *known = ledger_find(agent, recovery->id);

        if (known && known->state >= recovery->state) {
                if (token != 0)
                        store(agent, known, false, token);
                return;
        }

        _cleanup_record_ Recovery *noted = record_copy(recovery);
        noted->claimed_usec = known ? known->claimed_usec : MIN(recovery->claimed_usec, agent->now_usec);
        put(ledger, noted, teller);
        store(agent, noted, false, token);

        if (!teller && noted->state != RECOVERY_CLAIMED)
                list_append(&ledger->news, record_ref(noted));
        else if (!teller || !streq(teller->name, noted->host))
                list_append(&ledger->relayed, record_ref(noted));
        agent_notify(agent, (Notice){ NOTICE_RECOVERY, .recovery = noted });
}

void ledger_note(Agent *agent, const Recovery *recovery, uint64_t token) {
        note(agent, NULL, recovery, token);
}

/* A record keeps the names that its hosts had here when it came, and Hosts= may have changed since. */
static bool is_same_host(const Agent *agent, const char *a, const char *b) {
        return streq(agent_own_name(agent, a), agent_own_name(agent, b));
}

static bool is_same_recovery(const Agent *agent, const Recovery *a, const Recovery *b) {
        return streq(a->vm_id, b->vm_id) && is_same_host(agent, a->host, b->host) &&
               is_same_host(agent, a->target, b->target);
}

static bool is_full_for(const Ledger *ledger, const Peer *peer) {
        return count_told(ledger, peer) >= RECORDS_PER_PEER_MAX ||
               list_length(ledger->records) >= RECORDS_MAX;
}

bool ledger_note_from(Agent *agent, const Peer *peer, const Recovery *recovery, uint64_t token) {
        if (!recovery_is_valid(recovery))
                return false;

        const Recovery *known = ledger_find(agent, recovery->id);
        if (known ? !is_same_recovery(agent, known, recovery) : is_full_for(agent->ledger, peer))
                return false;

        /* How a claim of this host's ends is for this host to say. */
        if (known && known->state == RECOVERY_CLAIMED && streq(known->target, agent->name))
                recovery = known;
        note(agent, peer, recovery, token);
        return true;
}

static int compare_claim_times(const void *left, const void *right) {
        const Recovery *a = *(Recovery *const *) left, *b = *(Recovery *const *) right;

        return (a->claimed_usec > b->claimed_usec) - (a->claimed_usec < b->claimed_usec);
}

/* Returns the time of the claim before which this host's own ended records are too many. */
static usec_t own_horizon(const Agent *agent) {
        g_autoptr(GPtrArray) own = g_ptr_array_new();

        LIST_FOREACH(Recovery, recovery, agent->ledger->records)
                if (has_ended(recovery) && streq(recovery->host, agent->name))
                        g_ptr_array_add(own, recovery);
        if (own->len <= OWN_ENDED_MAX)
                return 0;

        g_ptr_array_sort(own, compare_claim_times);
        return ((const Recovery *) own->pdata[own->len - OWN_ENDED_MAX])->claimed_usec;
}

/* Leaves old records to the history. */
static void prune(Agent *agent) {
        Ledger *ledger = agent->ledger;
        usec_t horizon_usec = own_horizon(agent);
        _cleanup_list_ GPtrArray *records = TAKE_PTR(ledger->records);

        LIST_FOREACH(const Recovery, recovery, records) {
                LedgerEntry *entry = g_hash_table_lookup(ledger->entries, &recovery->id);

                if (has_expired(agent, recovery) ||
                    (has_ended(recovery) && recovery->claimed_usec < horizon_usec)) {
                        store(agent, recovery, true, 0);
                        add_told(ledger, entry->teller, -1);
                        g_hash_table_remove(ledger->entries, &recovery->id);
                } else {
                        entry->index = (guint) list_length(ledger->records);
                        list_append(&ledger->records, record_ref(recovery));
                }
        }
}

/* --- Peers --- */

/* To every peer if `peer` is NULL. The last message gets the flags of `last`, and is sent even if it has no
 * record. Without `last`, nothing is sent of an empty list. */
static void
send_records(Agent *agent, const char *peer, const GPtrArray *records, const LedgerMessage *last) {
        size_t count = list_length(records), sent = 0;

        if (count == 0 && !last)
                return;
        do {
                _cleanup_record_ LedgerMessage *message = record_new(&ledger_message_schema);

                if (last && count - sent <= RECORDS_PER_MESSAGE_MAX)
                        *message = *last;
                while (sent < count && list_length(message->recoveries) < RECORDS_PER_MESSAGE_MAX)
                        list_append(&message->recoveries, record_ref(records->pdata[sent++]));
                actions_send(agent->actions, peer, message);
        } while (sent < count);
}

void ledger_send_all(Agent *agent, const char *peer, LedgerMessage last) {
        send_records(agent, peer, agent->ledger->records, &last);
}

bool ledger_receive(Agent *agent, const Peer *peer, const LedgerMessage *message) {
        _cleanup_list_ GPtrArray *later = NULL;
        bool kept = true;

        if (list_length(message->recoveries) > RECORDS_PER_MESSAGE_MAX)
                return false;

        LIST_FOREACH(const Recovery, recovery, message->recoveries) {
                if (!recovery_is_valid(recovery) ||
                    (has_expired(agent, recovery) && !ledger_find(agent, recovery->id)))
                        continue;
                if (!ledger_note_from(agent, peer, recovery, 0)) {
                        kept = kept && has_ended(recovery);
                        continue;
                }

                const Recovery *known = ledger_find(agent, recovery->id);
                if (known->state > recovery->state)
                        list_append(&later, record_ref(known));
        }
        send_records(agent, peer->name, later, NULL);
        return kept;
}

static bool is_unsaved(const Agent *agent, const Recovery *recovery) {
        return ((const LedgerEntry *) g_hash_table_lookup(agent->ledger->entries, &recovery->id))->token !=
               0;
}

bool ledger_has_saved_own(const Agent *agent) {
        LIST_FOREACH(const Recovery, recovery, agent->ledger->records)
                if (streq(recovery->host, agent->name) && is_unsaved(agent, recovery))
                        return false;
        return true;
}

static void on_stored(Agent *agent, const Event *event) {
        Ledger *ledger = agent->ledger;
        LedgerEntry *entry = g_hash_table_lookup(ledger->unsaved, &event->id);

        if (!entry)
                return;
        if (event->name) {
                ledger->rewrite_usec = MIN(ledger->rewrite_usec, agent->now_usec + REWRITE_USEC);
                return;
        }

        g_hash_table_remove(ledger->unsaved, &entry->token);
        entry->token = 0;
        if (streq(((const Recovery *) ledger->records->pdata[entry->index])->host, agent->name))
                actions_announce(agent->actions, TOPIC_OWNERSHIP, NULL, NULL);
}

void ledger_event(Agent *agent, const Event *event) {
        if (event->kind == EVENT_RESTORE && event->table == TABLE_RECOVERIES &&
            recovery_is_valid(event->record))
                put(agent->ledger, event->record, NULL);
        else if (event->kind == EVENT_STORED)
                on_stored(agent, event);
}

/* A record that is open again after a restart would put aside a VM that has come back. */
static void rewrite_unsaved(Agent *agent) {
        agent->ledger->rewrite_usec = USEC_INFINITY;
        LIST_FOREACH(const Recovery, recovery, agent->ledger->records)
                if (is_unsaved(agent, recovery))
                        store(agent, recovery, false, 0);
}

static bool concerns_host(const Recovery *recovery, const Peer *peer) {
        return streq(recovery->host, peer->name);
}

static bool awaits_peer(const Recovery *recovery, const Peer *peer) {
        return !has_ended(recovery) &&
               (concerns_host(recovery, peer) ||
                (recovery->state == RECOVERY_CLAIMED && streq(recovery->target, peer->name)));
}

/* Sends each connected peer the records that `is_for` picks for it. */
static void
send_to_each(Agent *agent, const GPtrArray *records, bool (*is_for)(const Recovery *, const Peer *)) {
        LIST_FOREACH(const Peer, peer, agent->peers) {
                _cleanup_list_ GPtrArray *picked = NULL;

                LIST_FOREACH(const Recovery, recovery, records)
                        if (peer->up && is_for(recovery, peer))
                                list_append(&picked, record_ref(recovery));
                send_records(agent, peer->name, picked, NULL);
        }
}

usec_t ledger_run(Agent *agent) {
        Ledger *ledger = agent->ledger;

        if (list_length(ledger->records) == 0)
                return USEC_INFINITY;

        send_records(agent, NULL, ledger->news, NULL);
        list_clear(&ledger->news);
        if (ledger->relayed)
                send_to_each(agent, ledger->relayed, concerns_host);
        list_clear(&ledger->relayed);

        if (ledger->repeat_usec <= agent->now_usec) {
                if (ledger->repeat_usec > 0)
                        send_to_each(agent, ledger->records, awaits_peer);
                ledger->repeat_usec = agent->now_usec + REPEAT_USEC;
        }
        if (ledger->prune_usec <= agent->now_usec) {
                prune(agent);
                ledger->prune_usec = agent->now_usec + PRUNE_USEC;
        }
        if (ledger->rewrite_usec <= agent->now_usec)
                rewrite_unsaved(agent);
        return MIN(ledger->repeat_usec, ledger->rewrite_usec);
}
