/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* Tells peers which VMs this host holds, and stores what they hold. It goes a few entries at a time, so
 * as never to hold up a move. */

#include "agent/network/rosters.h"

#include "agent/loop/clock.h"
#include "base/alloc.h"
#include "base/log.h"
#include "policy/host/duplicates.h"
#include "policy/move/guard.h"

/* What one peer may have stored here: ROSTER_ENTRIES_MAX definitions of a usual 8 KiB. */
#define PEER_BYTES_MAX (32 * MIB)

/* Definitions go out at about 1 MiB a second to each peer, so that a move's messages never wait long. */
#define SEND_INTERVAL_USEC (250 * USEC_PER_MSEC)
#define SEND_BYTES_MAX (256 * KIB)

/* A move's rows wait behind whatever the store has been given, so it gets peers' definitions in small
 * batches, and only when it is idle. A row costs about as much as a KiB of text. */
#define WRITE_INTERVAL_USEC (20 * USEC_PER_MSEC)
#define WRITE_BYTES_MAX (256 * KIB)
#define ROW_BYTES KIB

/* What is kept in memory of one of a peer's VMs, whose whole entry is only in the store. */
typedef struct EntryDigest {
        uint64_t hash;
        uint64_t bytes;
        RosterEntry *brief; /* without its definition */
} EntryDigest;

typedef struct RosterPeer {
        Rosters *rosters;
        char *name;

        GHashTable *unsent; /* ids of this host's VMs */
        bool roster_unsent;

        GHashTable *digests;   /* by the id of its VM */
        GHashTable *unwritten; /* by id: the RosterEntry to store, or NULL to delete it */
        uint64_t bytes;
        bool over_quota;
        Roster *roster; /* its latest, which waits until the digests have been loaded */
        bool loaded;
} RosterPeer;

struct Rosters {
        const AgentHandle *handle;
        Store *store;
        PeerLink *link;

        sd_event_source *timer, *write_timer;
        GHashTable *own;           /* RosterEntry, by id */
        GHashTable *restart_facts; /* RestartFacts, by id */
        bool complete;
        GPtrArray *peers;
        size_t turn; /* of the peer whose definitions are written next */
};

static uint64_t size_of(const RosterEntry *entry) {
        return strlen(strempty(entry->name)) + strlen(strempty(entry->definition)) +
               strlen(strempty(entry->disks)) + record_bytes(entry->restart);
}

/* --- What peers hold --- */

static EntryDigest digest_of(const RosterEntry *entry) {
        uint64_t hash = text_hash(strempty(entry->definition)) + 2 * text_hash(strempty(entry->name)) +
                        4 * text_hash(strempty(entry->disks)) + 2 * (uint64_t) entry->state + entry->running;

        return (EntryDigest){ hash + 8 * record_hash(entry->restart), size_of(entry) };
}

static void digest_free(void *digest) {
        record_unref(((EntryDigest *) digest)->brief);
        g_free(digest);
}

static void set_digest(RosterPeer *peer, const RosterEntry *entry, EntryDigest digest) {
        const char *vm_id = strempty(entry->vm_id);
        const EntryDigest *old = g_hash_table_lookup(peer->digests, vm_id);

        digest.brief = record_new(&roster_entry_schema);
        *digest.brief = (RosterEntry){
                xstrdup(vm_id), xstrdup(entry->name), entry->running, .disks = xstrdup(entry->disks)
        };
        peer->bytes += digest.bytes - (old ? old->bytes : 0);
        g_hash_table_insert(peer->digests, xstrdup(vm_id), g_memdup2(&digest, sizeof digest));
}

static void write_entry(const RosterPeer *peer, const char *vm_id, const RosterEntry *entry) {
        g_hash_table_insert(peer->unwritten, xstrdup(vm_id), record_ref(entry));
        timer_start(peer->rosters->write_timer, WRITE_INTERVAL_USEC);
}

static void write_some(const RosterPeer *peer, uint64_t *bytes) {
        GHashTableIter iterator;
        const RosterEntry *entry;
        const char *vm_id;

        g_hash_table_iter_init(&iterator, peer->unwritten);
        while (*bytes < WRITE_BYTES_MAX &&
               g_hash_table_iter_next(&iterator, (void **) &vm_id, (void **) &entry)) {
                _cleanup_free_ char *key = xasprintf("%s/%s", peer->name, vm_id);

                store_put(peer->rosters->store, STORE_TABLE_PEER_VMS, key, entry, false);
                *bytes += ROW_BYTES + (entry ? size_of(entry) : 0);
                g_hash_table_iter_remove(&iterator);
        }
}

static int on_write_timer(sd_event_source *source, _unused_ uint64_t usec, void *userdata) {
        Rosters *rosters = userdata;
        const GPtrArray *peers = rosters->peers;
        uint64_t bytes = store_is_writing(rosters->store) ? WRITE_BYTES_MAX : 0;

        for (guint i = 0; i < peers->len && bytes < WRITE_BYTES_MAX; i++)
                write_some(peers->pdata[rosters->turn++ % peers->len], &bytes);
        if (bytes >= WRITE_BYTES_MAX)
                timer_start(source, WRITE_INTERVAL_USEC);
        return 0;
}

static bool has_room_for(const RosterPeer *peer, const EntryDigest *old, const EntryDigest *digest) {
        /* Only a peer that makes VMs up can have them come and go faster than they are written. */
        if (!old && (g_hash_table_size(peer->digests) >= ROSTER_ENTRIES_MAX ||
                     g_hash_table_size(peer->unwritten) >= 2 * ROSTER_ENTRIES_MAX))
                return false;
        return peer->bytes - (old ? old->bytes : 0) + digest->bytes <= PEER_BYTES_MAX;
}

static void receive_entry(RosterPeer *peer, const RosterEntry *entry) {
        if (isempty(entry->vm_id) || strlen(entry->vm_id) > ROSTER_ID_BYTES_MAX)
                return;

        const EntryDigest *old = g_hash_table_lookup(peer->digests, entry->vm_id);
        EntryDigest digest = digest_of(entry);
        if (old && old->hash == digest.hash)
                return;

        if (!has_room_for(peer, old, &digest)) {
                if (!peer->over_quota)
                        log_warning("%s holds more than %d VMs or %s of definitions. The rest is not copied "
                                    "here.",
                                    peer->name,
                                    ROSTER_ENTRIES_MAX,
                                    FORMAT_SIZE(PEER_BYTES_MAX));
                peer->over_quota = true;
                return;
        }
        set_digest(peer, entry, digest);
        write_entry(peer, entry->vm_id, entry);
}

static void receive_roster(RosterPeer *peer, const Roster *roster) {
        g_autoptr(GHashTable) listed = g_hash_table_new(g_str_hash, g_str_equal);
        GHashTableIter iterator;
        void *vm_id;
        EntryDigest *digest;

        LIST_FOREACH(const RosterEntry, entry, roster->entries)
                g_hash_table_add(listed, (void *) strempty(entry->vm_id));

        g_hash_table_iter_init(&iterator, peer->digests);
        while (g_hash_table_iter_next(&iterator, &vm_id, (void **) &digest))
                if (!g_hash_table_contains(listed, vm_id)) {
                        write_entry(peer, vm_id, NULL);
                        peer->bytes -= digest->bytes;
                        g_hash_table_iter_remove(&iterator);
                }
}

static void on_loaded(void *userdata, const GPtrArray *rows, _unused_ const char *failure) {
        RosterPeer *peer = userdata;
        _cleanup_record_ Roster *roster = TAKE_PTR(peer->roster);

        peer->loaded = true;
        LIST_FOREACH(const StoredRow, row, rows) {
                const RosterEntry *entry = row->record;
                EntryDigest digest = digest_of(entry);

                /* The peer is listed again, so the row has to be written anew to stop being history. */
                if (row->archived)
                        digest.hash = 0;
                if (!g_hash_table_contains(peer->digests, strempty(entry->vm_id)))
                        set_digest(peer, entry, digest);
        }
        if (rows && roster)
                receive_roster(peer, roster);
}

static void peer_free(void *pointer) {
        RosterPeer *peer = pointer;

        g_hash_table_unref(peer->unsent);
        g_hash_table_unref(peer->digests);
        g_hash_table_unref(peer->unwritten);
        record_unref(peer->roster);
        free(peer->name);
        free(peer);
}

static RosterPeer *get_peer(Rosters *rosters, const char *name) {
        LIST_FOREACH(RosterPeer, peer, rosters->peers)
                if (streq(peer->name, name))
                        return peer;

        _cleanup_free_ char *prefix = xasprintf("%s/", name);
        RosterPeer *peer = new0(RosterPeer, 1);

        *peer = (RosterPeer){
                .rosters = rosters,
                .name = xstrdup(name),
                .unsent = g_hash_table_new_full(g_str_hash, g_str_equal, free, NULL),
                .digests = g_hash_table_new_full(g_str_hash, g_str_equal, free, digest_free),
                .unwritten = g_hash_table_new_full(g_str_hash, g_str_equal, free, record_unref),
        };
        g_ptr_array_add(rosters->peers, peer);
        store_query(
                rosters->store, STORE_TABLE_PEER_VMS, &(RowFilter){ .key_prefix = prefix }, on_loaded, peer);
        return peer;
}

bool rosters_receive(Rosters *rosters, const char *peer_name, const void *message) {
        const Schema *schema = record_schema(message);

        if (schema != &roster_entry_schema && schema != &roster_schema)
                return false;

        RosterPeer *peer = get_peer(rosters, peer_name);
        if (schema == &roster_schema && peer->loaded)
                receive_roster(peer, message);
        else if (schema == &roster_schema)
                record_assign(&peer->roster, message);
        else {
                receive_entry(peer, message);
                /* A Roster that still waits is older than this, and must not undo it. */
                if (peer->roster && list_length(peer->roster->entries) < 2 * ROSTER_ENTRIES_MAX) {
                        Roster *roster = record_copy(peer->roster);

                        list_append(&roster->entries, record_ref(message));
                        record_unref(peer->roster);
                        peer->roster = roster;
                }
        }
        return true;
}

GArray *rosters_running_vms(const Rosters *rosters) {
        GArray *vms = g_array_new(false, false, sizeof(PeerVm));
        GHashTableIter iterator;
        const EntryDigest *digest;

        LIST_FOREACH(const RosterPeer, peer, rosters->peers) {
                g_hash_table_iter_init(&iterator, peer->digests);
                while (g_hash_table_iter_next(&iterator, NULL, (void **) &digest))
                        if (digest->brief->running)
                                g_array_append_vals(vms, &(PeerVm){ peer->name, digest->brief }, 1);
        }
        return vms;
}

GArray *rosters_find(Rosters *rosters, const char *vm) {
        g_autoptr(GArray) vms = g_array_new(false, false, sizeof(PeerVm));
        const PeerStatus *status;
        const EntryDigest *digest;
        const RosterEntry *own;
        GHashTableIter iterator;
        bool loaded = true;

        for (size_t i = 0; (status = peer_link_peer_at(rosters->link, i)); i++) {
                const RosterPeer *peer = get_peer(rosters, status->name);

                loaded &= peer->loaded;
                g_hash_table_iter_init(&iterator, peer->digests);
                while (g_hash_table_iter_next(&iterator, NULL, (void **) &digest))
                        if (vm_is_called(digest->brief->name, digest->brief->vm_id, vm))
                                g_array_append_vals(vms, &(PeerVm){ peer->name, digest->brief }, 1);
        }

        g_hash_table_iter_init(&iterator, rosters->own);
        while (g_hash_table_iter_next(&iterator, NULL, (void **) &own))
                if (vm_is_called(own->name, own->vm_id, vm))
                        g_array_append_vals(vms, &(PeerVm){ rosters->handle->agent->name, own }, 1);
        return loaded ? TAKE_PTR(vms) : NULL;
}

typedef struct RosterReading {
        const AgentHandle *handle;
        char *peer;
        uint64_t token;
} RosterReading;

static void on_read(void *userdata, const GPtrArray *rows, const char *failure) {
        _cleanup_record_ Roster *roster = record_new(&roster_schema);
        _cleanup_free_ RosterReading *reading = userdata;
        _cleanup_free_ char *peer = reading->peer;

        LIST_FOREACH(const StoredRow, row, rows)
                list_append(&roster->entries, record_ref(row->record));
        feed_agent(reading->handle,
                   &(Event){ .kind = EVENT_ROSTER_READ,
                             .name = failure,
                             .peer = peer,
                             .record = roster,
                             .id = reading->token });
}

void rosters_read(Rosters *rosters, const char *peer_name, uint64_t token) {
        _cleanup_free_ char *prefix = xasprintf("%s/", peer_name);
        RosterReading *reading = new0(RosterReading, 1);

        LIST_FOREACH(const RosterPeer, peer, rosters->peers)
                while (streq(peer->name, peer_name) && g_hash_table_size(peer->unwritten) > 0)
                        write_some(peer, &(uint64_t){ 0 });

        *reading = (RosterReading){ rosters->handle, xstrdup(peer_name), token };
        store_query(rosters->store,
                    STORE_TABLE_PEER_VMS,
                    &(RowFilter){ .key_prefix = prefix },
                    on_read,
                    reading);
}

/* --- What this host holds --- */

static RosterState state_to_tell(const Rosters *rosters, const RosterEntry *own) {
        return duplicates_own_state(rosters->handle->agent, own->vm_id, own->state);
}

static Roster *make_roster(const Rosters *rosters) {
        Roster *roster = record_new(&roster_schema);
        GHashTableIter iterator;
        const RosterEntry *own;

        g_hash_table_iter_init(&iterator, rosters->own);
        while (g_hash_table_iter_next(&iterator, NULL, (void **) &own)) {
                RosterEntry *entry = record_new(&roster_entry_schema);

                *entry = (RosterEntry){ xstrdup(own->vm_id),
                                        xstrdup(own->name),
                                        own->running,
                                        .state = state_to_tell(rosters, own) };
                list_append(&roster->entries, entry);
        }
        return roster;
}

static void send_some(const Rosters *rosters, RosterPeer *peer) {
        GHashTableIter iterator;
        uint64_t bytes = 0;
        void *vm_id;

        g_hash_table_iter_init(&iterator, peer->unsent);
        while (bytes < SEND_BYTES_MAX && g_hash_table_iter_next(&iterator, &vm_id, NULL)) {
                _cleanup_record_ RosterEntry *entry = record_copy(g_hash_table_lookup(rosters->own, vm_id));

                if (entry) {
                        entry->state = state_to_tell(rosters, entry);
                        record_assign(&entry->restart, rosters_restart_facts(rosters, vm_id));
                }
                if (entry && peer_link_send(rosters->link, peer->name, entry) >= 0)
                        bytes += size_of(entry);
                g_hash_table_iter_remove(&iterator);
        }
}

static int on_timer(sd_event_source *source, _unused_ uint64_t usec, void *userdata) {
        _cleanup_record_ Roster *roster = NULL;
        Rosters *rosters = userdata;

        LIST_FOREACH(RosterPeer, peer, rosters->peers) {
                if (peer->roster_unsent && rosters->complete) {
                        if (!roster)
                                roster = make_roster(rosters);
                        (void) peer_link_send(rosters->link, peer->name, roster);
                        peer->roster_unsent = false;
                }
                send_some(rosters, peer);
                if (g_hash_table_size(peer->unsent) > 0)
                        timer_start(source, SEND_INTERVAL_USEC);
        }
        return 0;
}

void rosters_update(Rosters *rosters, const char *vm_id, const RosterEntry *entry) {
        const RosterEntry *old = rosters_own(rosters, vm_id);

        if (record_equal(entry, old))
                return;

        bool changes_state = old && entry && old->state != entry->state;
        if (entry)
                g_hash_table_replace(rosters->own, entry->vm_id, record_ref(entry));
        else {
                g_hash_table_remove(rosters->restart_facts, vm_id);
                g_hash_table_remove(rosters->own, vm_id);
        }

        LIST_FOREACH(RosterPeer, peer, rosters->peers) {
                if (entry)
                        g_hash_table_add(peer->unsent, xstrdup(vm_id));
                /* A change of state must not wait behind other VMs' definitions. */
                peer->roster_unsent |= !entry || (changes_state && g_hash_table_size(peer->unsent) > 1);
        }
        timer_start(rosters->timer, SEND_INTERVAL_USEC);
}

const RosterEntry *rosters_own(const Rosters *rosters, const char *vm_id) {
        return g_hash_table_lookup(rosters->own, vm_id);
}

static void send_again(Rosters *rosters, const char *vm_id) {
        LIST_FOREACH(RosterPeer, peer, rosters->peers)
                g_hash_table_add(peer->unsent, xstrdup(vm_id));
        timer_start(rosters->timer, SEND_INTERVAL_USEC);
}

const RestartFacts *rosters_restart_facts(const Rosters *rosters, const char *vm_id) {
        return g_hash_table_lookup(rosters->restart_facts, vm_id);
}

void rosters_set_restart_facts(Rosters *rosters, const char *vm_id, const RestartFacts *facts) {
        if (!rosters_own(rosters, vm_id) || record_equal(facts, rosters_restart_facts(rosters, vm_id)))
                return;
        g_hash_table_insert(rosters->restart_facts, xstrdup(vm_id), record_ref(facts));
        send_again(rosters, vm_id);
}

/* The source may die before it says that the VM has left. If it still has a definition, it sends that. */
static void forget_running_entry(RosterPeer *peer, const char *vm_id) {
        const EntryDigest *digest = g_hash_table_lookup(peer->digests, vm_id);

        if (!digest || !digest->brief->running)
                return;
        write_entry(peer, vm_id, NULL);
        peer->bytes -= digest->bytes;
        g_hash_table_remove(peer->digests, vm_id);
}

void rosters_move_changed(Rosters *rosters, const Move *move) {
        const RosterEntry *own = rosters_own(rosters, strempty(move->vm_id));

        if (move_has_brought_vm(move))
                forget_running_entry(get_peer(rosters, move->peer), strempty(move->vm_id));
        if (own && own->state == ROSTER_PAUSED && move->started_usec > 0)
                send_again(rosters, own->vm_id);
}

void rosters_complete(Rosters *rosters) {
        rosters->complete = true;
        timer_start(rosters->timer, SEND_INTERVAL_USEC);
}

void rosters_peer_up(Rosters *rosters, const char *peer_name) {
        RosterPeer *peer = get_peer(rosters, peer_name);
        GHashTableIter iterator;
        void *vm_id;

        g_hash_table_iter_init(&iterator, rosters->own);
        while (g_hash_table_iter_next(&iterator, &vm_id, NULL))
                g_hash_table_add(peer->unsent, xstrdup(vm_id));
        peer->roster_unsent = true;
        timer_start(rosters->timer, SEND_INTERVAL_USEC);
}

void rosters_archive_former_peers(Rosters *rosters) {
        const PeerLink *link = rosters->link;
        g_autoptr(GString) names = g_string_new(NULL);
        const PeerStatus *status;

        for (size_t i = 0; (status = peer_link_peer_at(link, i)); i++)
                g_string_append_printf(names, "%s/", status->name);
        store_archive_peer_vms(rosters->store, names->str);

        for (guint i = rosters->peers->len; i-- > 0;) {
                const RosterPeer *peer = rosters->peers->pdata[i];

                if (peer->loaded && !peer_link_peer(link, peer->name))
                        g_ptr_array_remove_index(rosters->peers, i);
        }
}

Rosters *rosters_new(const AgentHandle *handle, Store *store, PeerLink *link) {
        Rosters *rosters = new0(Rosters, 1);

        *rosters = (Rosters){
                .handle = handle,
                .store = store,
                .link = link,
                .timer = timer_new(handle->loop, on_timer, rosters),
                .write_timer = timer_new(handle->loop, on_write_timer, rosters),
                .own = g_hash_table_new_full(g_str_hash, g_str_equal, NULL, record_unref),
                .restart_facts = g_hash_table_new_full(g_str_hash, g_str_equal, free, record_unref),
                .peers = g_ptr_array_new_with_free_func(peer_free),
        };
        return rosters;
}

void rosters_free(Rosters *rosters) {
        sd_event_source_disable_unref(rosters->timer);
        sd_event_source_disable_unref(rosters->write_timer);
        g_hash_table_unref(rosters->own);
        g_hash_table_unref(rosters->restart_facts);
        g_ptr_array_unref(rosters->peers);
        free(rosters);
}
