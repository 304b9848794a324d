/* SPDX-License-Identifier: LGPL-2.1-or-later */

/* Translates between the names by which peers are listed and those by which they are shown and spoken of. */

#include "dbus/peer/aliases.h"

static bool are_one_agent(const PeerStatus *a, const PeerStatus *b) {
        return a->hello && b->hello && a->hello->instance == b->hello->instance;
}

/* Cloned hosts may share a name, and no peer may pass for another by what it says. */
static bool is_taken(const PeerLink *link, const PeerStatus *peer, const char *name) {
        g_autoptr(GPtrArray) peers = peer_link_peers(link);

        LIST_FOREACH(const PeerStatus, other, peers)
                if (other != peer && !are_one_agent(peer, other) &&
                    (streq(other->name, name) || streq(peer_link_own_name(link, other->name), name)))
                        return true;
        return streq(peer_link_hello(link)->name, name);
}

const char *alias_shown_name(const PeerLink *link, const char *listed) {
        const char *own = peer_link_own_name(link, listed);
        if (!own || streq(listed, peer_link_hello(link)->name))
                return listed;

        /* Old records still have a name that is no longer listed, and peers' records this host's alias. */
        const PeerStatus *peer = peer_link_peer(link, listed);
        return peer && is_taken(link, peer, own) ? listed : own;
}

const char *alias_listed_name(const PeerLink *link, const char *name) {
        g_autoptr(GPtrArray) peers = peer_link_has_aliases(link) ? alias_distinct_peers(link) : NULL;

        /* The own name is compared first, since it is much cheaper to find than the shown one. */
        LIST_FOREACH(const PeerStatus, peer, peers)
                if (g_ascii_strcasecmp(strempty(peer_link_own_name(link, peer->name)), name) == 0 &&
                    g_ascii_strcasecmp(alias_shown_name(link, peer->name), name) == 0)
                        return peer->name;

        const PeerStatus *listed = peer_link_peer(link, name);
        return listed ? listed->name : name;
}

const char *alias_sent_name(const PeerLink *link, const char *listed) {
        const char *shown = alias_shown_name(link, listed);

        /* A clone that is no longer listed may have had this host's name. */
        return streq(shown, peer_link_hello(link)->name) ? listed : shown;
}

static const char *rename_to_send(const void *link, const char *listed) {
        return alias_sent_name(link, listed);
}

void *alias_translate_to_send(const PeerLink *link, const void *record) {
        return peer_link_has_aliases(link) ? record_rename_hosts(record, rename_to_send, link)
                                           : record_ref(record);
}

typedef struct Sender {
        const PeerLink *link;
        const char *listed;
} Sender;

static const char *rename_received(const void *userdata, const char *name) {
        const Sender *sender = userdata;
        const PeerLink *link = sender->link;
        const char *here = peer_link_hello(link)->name;

        /* Even if another host has that name too, the sender means itself by it. */
        if (streq(name, peer_link_own_name(link, sender->listed)))
                return sender->listed;
        if (streq(name, here) || peer_link_peer(link, name))
                return name;

        g_autoptr(GPtrArray) peers = peer_link_peers(link);
        LIST_FOREACH(const PeerStatus, peer, peers)
                if (streq(peer_link_own_name(link, peer->name), name) && !is_taken(link, peer, name))
                        return peer->name;

        /* A sender uses an alias if it has never heard the host's own name, if two hosts have that, or if it
         * is of larsd 0.1.0. Any alias of this host is on its certificate. */
        return peer_link_is_certified_as(link, name) ? here : name;
}

void *alias_translate_received(const PeerLink *link, const char *sender, const void *record) {
        return record_rename_hosts(record, rename_received, &(Sender){ link, sender });
}

const PeerStatus *alias_twin(const PeerLink *link, const PeerStatus *peer) {
        g_autoptr(GPtrArray) peers = peer_link_has_aliases(link) ? peer_link_peers(link) : NULL;

        LIST_FOREACH(const PeerStatus, other, peers)
                if (other != peer && are_one_agent(peer, other))
                        return other;
        return NULL;
}

/* Of one agent's entries, one that is up stands for all, and otherwise the first by name. */
static bool is_repeat(const GPtrArray *peers, const PeerStatus *peer) {
        LIST_FOREACH(const PeerStatus, other, peers)
                if (are_one_agent(peer, other) &&
                    (other->up != peer->up ? other->up : strcmp(other->name, peer->name) < 0))
                        return true;
        return false;
}

GPtrArray *alias_distinct_peers(const PeerLink *link) {
        g_autoptr(GPtrArray) peers = peer_link_peers(link);
        GPtrArray *distinct = g_ptr_array_new();

        LIST_FOREACH(PeerStatus, peer, peers)
                if (!peer_link_has_aliases(link) || !is_repeat(peers, peer))
                        g_ptr_array_add(distinct, peer);
        return distinct;
}

char *alias_list(const PeerLink *link) {
        GString *pairs = g_string_new(NULL);
        g_autoptr(GPtrArray) peers = peer_link_peers(link);

        LIST_FOREACH(const PeerStatus, peer, peers) {
                const char *shown = alias_shown_name(link, peer->name);

                if (!streq(shown, peer->name))
                        g_string_append_printf(
                                pairs, "%s%s=%s", pairs->len > 0 ? " " : "", peer->name, shown);
        }
        return g_string_free(pairs, false);
}
