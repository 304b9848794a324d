/* SPDX-License-Identifier: LGPL-2.1-or-later */
#include "agent/rosters.h"

#include "agent/clock.h"
#include "base/alloc.h"
#include "base/log.h"
#include "policy/host/duplicates.h"
#include "policy/move/guard.h"

/* What one peer may have stored here: ROSTER_ENTRIES_MAX definitions of a usual 8 KiB. */
#define HOLDINGS_BYTES_MAX (32 * MIB)

/* Definitions go out at about 1 MiB a second to each peer, so that a move's messages never wait long. */
#define SEND_INTERVAL_USEC (250 * USEC_PER_MSEC)
#define SEND_BYTES_MAX (256 * KIB)

/* A move's rows wait behind whatever the store has been given, so it gets peers' definitions in small
 * helpings, and only when it is idle. A row costs about as much as a KiB of text. */
#define WRITE_INTERVAL_USEC (20 * USEC_PER_MSEC)
#define WRITE_BYTES_MAX (256 * KIB)
#define ROW_BYTES KIB

/* What is stored of one of a peer's VMs. */
typedef struct Stub {
        uint64_t hash;
        uint64_t bytes;
        RosterEntry *running; /* without its definition; NULL unless it runs */
} Stub;

typedef struct Partner {
        Rosters *rosters;
        char *name;

        GHashTable *unsent; /* ids of this host's VMs */
        bool roster_unsent;

        GHashTable *stubs;     /* by the id of its VM */
        GHashTable *unwritten; /* the latest RosterEntry, or NULL if it is gone, likewise */
        uint64_t bytes;
        bool over_quota;
        Roster *roster; /* its latest, until the stubs have been loaded */
        bool loaded;
} Partner;

struct Rosters {
        Daemon *daemon;
        sd_event_source *timer, *write_timer;
        GHashTable *own; /* RosterEntry, by id */
        bool complete;
        GPtrArray *partners;
        size_t turn; /* of the partner whose definitions are written next */
};

static uint64_t size_of(const RosterEntry *holding) {
        return strlen(strempty(holding->name)) + strlen(strempty(holding->definition)) +
               strlen(strempty(holding->disks));
}

/* --- What peers hold --- */

static Stub stub_of(const RosterEntry *holding) {
        uint64_t hash = text_hash(strempty(holding->definition)) + 2 * text_hash(strempty(holding->name)) +
                        4 * text_hash(strempty(holding->disks)) + 2 * (uint64_t) holding->state +
                        holding->running;

        return (Stub){ hash, size_of(holding) };
}

static void stub_free(void *stub) {
        record_unref(((Stub *) stub)->running);
        g_free(stub);
}

static void set_stub(Partner *partner, const RosterEntry *holding, Stub stub) {
        const char *vm_id = strempty(holding->vm_id);
        const Stub *old = g_hash_table_lookup(partner->stubs, vm_id);

        if (holding->running) {
                stub.running = record_new(&roster_entry_schema);
                *stub.running = (RosterEntry){
                        xstrdup(vm_id), xstrdup(holding->name), true, .disks = xstrdup(holding->disks)
                };
        }
        partner->bytes += stub.bytes - (old ? old->bytes : 0);
        g_hash_table_insert(partner->stubs, xstrdup(vm_id), g_memdup2(&stub, sizeof stub));
}

static void write_holding(const Partner *partner, const char *vm_id, const RosterEntry *holding) {
        g_hash_table_insert(partner->unwritten, xstrdup(vm_id), record_ref(holding));
        timer_start(partner->rosters->write_timer, WRITE_INTERVAL_USEC);
}

static void write_some(const Partner *partner, uint64_t *bytes) {
        GHashTableIter iterator;
        const RosterEntry *holding;
        const char *vm_id;

        g_hash_table_iter_init(&iterator, partner->unwritten);
        while (*bytes < WRITE_BYTES_MAX &&
               g_hash_table_iter_next(&iterator, (void **) &vm_id, (void **) &holding)) {
                _cleanup_free_ char *key = xasprintf("%s/%s", partner->name, vm_id);

                store_put(partner->rosters->daemon->store, SHELF_HOLDINGS, key, holding, false);
                *bytes += ROW_BYTES + (holding ? size_of(holding) : 0);
                g_hash_table_iter_remove(&iterator);
        }
}

static int on_write_timer(sd_event_source *source, _unused_ uint64_t usec, void *userdata) {
        Rosters *rosters = userdata;
        const GPtrArray *partners = rosters->partners;
        uint64_t bytes = store_is_writing(rosters->daemon->store) ? WRITE_BYTES_MAX : 0;

        for (guint i = 0; i < partners->len && bytes < WRITE_BYTES_MAX; i++)
                write_some(partners->pdata[rosters->turn++ % partners->len], &bytes);
        if (bytes >= WRITE_BYTES_MAX)
                timer_start(source, WRITE_INTERVAL_USEC);
        return 0;
}

static bool has_room_for(const Partner *partner, const Stub *old, const Stub *stub) {
        /* Only a peer that makes VMs up can have them come and go faster than they are written. */
        if (!old && (g_hash_table_size(partner->stubs) >= ROSTER_ENTRIES_MAX ||
                     g_hash_table_size(partner->unwritten) >= 2 * ROSTER_ENTRIES_MAX))
                return false;
        return partner->bytes - (old ? old->bytes : 0) + stub->bytes <= HOLDINGS_BYTES_MAX;
}

static void receive_holding(Partner *partner, const RosterEntry *holding) {
        if (isempty(holding->vm_id) || strlen(holding->vm_id) > ROSTER_ID_BYTES_MAX)
                return;

        const Stub *old = g_hash_table_lookup(partner->stubs, holding->vm_id);
        Stub stub = stub_of(holding);
        if (old && old->hash == stub.hash)
                return;

        if (!has_room_for(partner, old, &stub)) {
                if (!partner->over_quota)
                        log_warning("%s holds more than %d VMs or %s of definitions. The rest is not copied "
                                    "here.",
                                    partner->name,
                                    ROSTER_ENTRIES_MAX,
                                    FORMAT_SIZE(HOLDINGS_BYTES_MAX));
                partner->over_quota = true;
                return;
        }
        set_stub(partner, holding, stub);
        write_holding(partner, holding->vm_id, holding);
}

static void receive_roster(Partner *partner, const Roster *roster) {
        g_autoptr(GHashTable) listed = g_hash_table_new(g_str_hash, g_str_equal);
        GHashTableIter iterator;
        void *vm_id;
        Stub *stub;

        LIST_FOREACH(const RosterEntry, holding, roster->entries)
                g_hash_table_add(listed, (void *) strempty(holding->vm_id));

        g_hash_table_iter_init(&iterator, partner->stubs);
        while (g_hash_table_iter_next(&iterator, &vm_id, (void **) &stub))
                if (!g_hash_table_contains(listed, vm_id)) {
                        write_holding(partner, vm_id, NULL);
                        partner->bytes -= stub->bytes;
                        g_hash_table_iter_remove(&iterator);
                }
}

static void on_loaded(void *userdata, const GPtrArray *rows, _unused_ const char *failure) {
        Partner *partner = userdata;
        _cleanup_record_ Roster *roster = TAKE_PTR(partner->roster);

        partner->loaded = true;
        LIST_FOREACH(const Row, row, rows) {
                const RosterEntry *holding = row->record;
                Stub stub = stub_of(holding);

                /* The peer is listed again, so the row has to be written anew to stop being history. */
                if (row->archived)
                        stub.hash = 0;
                if (!g_hash_table_contains(partner->stubs, strempty(holding->vm_id)))
                        set_stub(partner, holding, stub);
        }
        if (rows && roster)
                receive_roster(partner, roster);
}

static void partner_free(void *pointer) {
        Partner *partner = pointer;

        g_hash_table_unref(partner->unsent);
        g_hash_table_unref(partner->stubs);
        g_hash_table_unref(partner->unwritten);
        record_unref(partner->roster);
        free(partner->name);
        free(partner);
}

static Partner *get_partner(Rosters *rosters, const char *name) {
        LIST_FOREACH(Partner, partner, rosters->partners)
                if (streq(partner->name, name))
                        return partner;

        _cleanup_free_ char *prefix = xasprintf("%s/", name);
        Partner *partner = new0(Partner, 1);

        *partner = (Partner){
                .rosters = rosters,
                .name = xstrdup(name),
                .unsent = g_hash_table_new_full(g_str_hash, g_str_equal, free, NULL),
                .stubs = g_hash_table_new_full(g_str_hash, g_str_equal, free, stub_free),
                .unwritten = g_hash_table_new_full(g_str_hash, g_str_equal, free, record_unref),
        };
        g_ptr_array_add(rosters->partners, partner);
        store_query(rosters->daemon->store,
                    SHELF_HOLDINGS,
                    &(Selection){ .key_prefix = prefix },
                    on_loaded,
                    partner);
        return partner;
}

bool rosters_receive(Rosters *rosters, const char *peer, const void *message) {
        const Schema *schema = record_schema(message);

        if (schema != &roster_entry_schema && schema != &roster_schema)
                return false;

        Partner *partner = get_partner(rosters, peer);
        if (schema == &roster_schema && partner->loaded)
                receive_roster(partner, message);
        else if (schema == &roster_schema)
                record_assign(&partner->roster, message);
        else {
                receive_holding(partner, message);
                /* A Roster that still waits is older than this, and must not undo it. */
                if (partner->roster && list_length(partner->roster->entries) < 2 * ROSTER_ENTRIES_MAX) {
                        Roster *roster = record_copy(partner->roster);

                        list_append(&roster->entries, record_ref(message));
                        record_unref(partner->roster);
                        partner->roster = roster;
                }
        }
        return true;
}

GArray *rosters_tenants(const Rosters *rosters) {
        GArray *tenants = g_array_new(false, false, sizeof(PeerVm));
        GHashTableIter iterator;
        const Stub *stub;

        LIST_FOREACH(const Partner, partner, rosters->partners) {
                g_hash_table_iter_init(&iterator, partner->stubs);
                while (g_hash_table_iter_next(&iterator, NULL, (void **) &stub))
                        if (stub->running)
                                g_array_append_vals(tenants, &(PeerVm){ partner->name, stub->running }, 1);
        }
        return tenants;
}

/* --- What this host holds --- */

static RosterState state_to_tell(const Rosters *rosters, const RosterEntry *own) {
        return duplicates_own_state(rosters->daemon->agent, own->vm_id, own->state);
}

static Roster *make_roster(const Rosters *rosters) {
        Roster *roster = record_new(&roster_schema);
        GHashTableIter iterator;
        const RosterEntry *own;

        g_hash_table_iter_init(&iterator, rosters->own);
        while (g_hash_table_iter_next(&iterator, NULL, (void **) &own)) {
                RosterEntry *holding = record_new(&roster_entry_schema);

                *holding = (RosterEntry){ xstrdup(own->vm_id),
                                          xstrdup(own->name),
                                          own->running,
                                          .state = state_to_tell(rosters, own) };
                list_append(&roster->entries, holding);
        }
        return roster;
}

static void send_some(const Rosters *rosters, Partner *partner) {
        GHashTableIter iterator;
        uint64_t bytes = 0;
        void *vm_id;

        g_hash_table_iter_init(&iterator, partner->unsent);
        while (bytes < SEND_BYTES_MAX && g_hash_table_iter_next(&iterator, &vm_id, NULL)) {
                _cleanup_record_ RosterEntry *holding =
                        record_copy(g_hash_table_lookup(rosters->own, vm_id));

                if (holding)
                        holding->state = state_to_tell(rosters, holding);
                if (holding && peer_link_send(rosters->daemon->link, partner->name, holding) >= 0)
                        bytes += size_of(holding);
                g_hash_table_iter_remove(&iterator);
        }
}

static int on_timer(sd_event_source *source, _unused_ uint64_t usec, void *userdata) {
        _cleanup_record_ Roster *roster = NULL;
        Rosters *rosters = userdata;

        LIST_FOREACH(Partner, partner, rosters->partners) {
                if (partner->roster_unsent && rosters->complete) {
                        if (!roster)
                                roster = make_roster(rosters);
                        (void) peer_link_send(rosters->daemon->link, partner->name, roster);
                        partner->roster_unsent = false;
                }
                send_some(rosters, partner);
                if (g_hash_table_size(partner->unsent) > 0)
                        timer_start(source, SEND_INTERVAL_USEC);
        }
        return 0;
}

void rosters_update(Rosters *rosters, const char *vm_id, const RosterEntry *holding) {
        const RosterEntry *old = rosters_own(rosters, vm_id);

        if (record_equal(holding, old))
                return;

        bool changes_state = old && holding && old->state != holding->state;
        if (holding)
                g_hash_table_replace(rosters->own, holding->vm_id, record_ref(holding));
        else
                g_hash_table_remove(rosters->own, vm_id);

        LIST_FOREACH(Partner, partner, rosters->partners) {
                if (holding)
                        g_hash_table_add(partner->unsent, xstrdup(vm_id));
                /* A change of state must not wait behind other VMs' definitions. */
                partner->roster_unsent |=
                        !holding || (changes_state && g_hash_table_size(partner->unsent) > 1);
        }
        timer_start(rosters->timer, SEND_INTERVAL_USEC);
}

const RosterEntry *rosters_own(const Rosters *rosters, const char *vm_id) {
        return g_hash_table_lookup(rosters->own, vm_id);
}

void rosters_move_changed(Rosters *rosters, const Move *move) {
        const RosterEntry *own = rosters_own(rosters, strempty(move->vm_id));

        if (!own || own->state != ROSTER_PAUSED || move->started_usec == 0)
                return;
        LIST_FOREACH(Partner, partner, rosters->partners)
                g_hash_table_add(partner->unsent, xstrdup(own->vm_id));
        timer_start(rosters->timer, SEND_INTERVAL_USEC);
}

void rosters_complete(Rosters *rosters) {
        rosters->complete = true;
        timer_start(rosters->timer, SEND_INTERVAL_USEC);
}

void rosters_peer_up(Rosters *rosters, const char *peer) {
        Partner *partner = get_partner(rosters, peer);
        GHashTableIter iterator;
        void *vm_id;

        g_hash_table_iter_init(&iterator, rosters->own);
        while (g_hash_table_iter_next(&iterator, &vm_id, NULL))
                g_hash_table_add(partner->unsent, xstrdup(vm_id));
        partner->roster_unsent = true;
        timer_start(rosters->timer, SEND_INTERVAL_USEC);
}

void rosters_retire(Rosters *rosters) {
        const PeerLink *link = rosters->daemon->link;
        g_autoptr(GString) names = g_string_new(NULL);
        const PeerStatus *peer;

        for (size_t i = 0; (peer = peer_link_peer_at(link, i)); i++)
                g_string_append_printf(names, "%s/", peer->name);
        store_retire_holdings(rosters->daemon->store, names->str);

        for (guint i = rosters->partners->len; i-- > 0;) {
                const Partner *partner = rosters->partners->pdata[i];

                if (partner->loaded && !peer_link_peer(link, partner->name))
                        g_ptr_array_remove_index(rosters->partners, i);
        }
}

Rosters *rosters_new(Daemon *daemon) {
        Rosters *rosters = new0(Rosters, 1);

        *rosters = (Rosters){
                .daemon = daemon,
                .timer = timer_new(daemon->loop, on_timer, rosters),
                .write_timer = timer_new(daemon->loop, on_write_timer, rosters),
                .own = g_hash_table_new_full(g_str_hash, g_str_equal, NULL, record_unref),
                .partners = g_ptr_array_new_with_free_func(partner_free),
        };
        return rosters;
}

void rosters_free(Rosters *rosters) {
        sd_event_source_disable_unref(rosters->timer);
        sd_event_source_disable_unref(rosters->write_timer);
        g_hash_table_unref(rosters->own);
        g_ptr_array_unref(rosters->partners);
        free(rosters);
}
