/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* Passes peers' messages and connections to the agent, and keeps the peer link configured. */

#include "agent/network/peers.h"

#include "agent/config/subnet.h"
#include "agent/log/journal.h"
#include "agent/loop/clock.h"
#include "agent/network/host-list.h"
#include "base/alloc.h"
#include "dbus/peer/aliases.h"
#include "policy/fleet/absences.h"
#include "policy/fleet/neighbours.h"
#include "policy/host/duplicates.h"
#include "policy/power/power.h"

/* Certificates are installed, and addresses come up, with no word to the daemon. */
#define RETRY_USEC (5 * USEC_PER_SEC)

struct Peers {
        const AgentHandle *handle;
        Health *health;
        const PeersCallbacks *callbacks;
        void *userdata;

        Config *config;
        PeerLink *link;
        sd_event_source *retry;
        Hello *hello;
        HostList *fleet;
        bool linked; /* the link has had certificates and a port, and keeps them until it gets others */
};

static size_t
choose_neighbours(const GPtrArray *hosts, const char *self, PeerEntry ret[static NEIGHBOURS_MAX]) {
        _cleanup_free_ const char **fleet = new0(const char *, list_length(hosts) + 1);
        size_t chosen[NEIGHBOURS_MAX], n_hosts = 0;

        LIST_FOREACH(const ListedHost, host, hosts)
                fleet[n_hosts++] = host->name;

        size_t count = neighbours_of(fleet, n_hosts, self, chosen);
        for (size_t i = 0; i < count; i++) {
                const ListedHost *host = hosts->pdata[chosen[i]];
                ret[i] = (PeerEntry){ host->name, host->address, (uint16_t) host->port };
        }
        return count;
}

static void report_list(const Peers *peers) {
        g_autoptr(GString) names = g_string_new(NULL);
        PeerEntry entries[NEIGHBOURS_MAX];
        size_t count = choose_neighbours(host_list_hosts(peers->fleet), peers->config->name, entries);

        for (size_t i = 0; i < count; i++)
                if (!peer_link_is_self(peers->link, entries[i].name))
                        g_string_append_printf(names, "%s%s", names->len > 0 ? " " : "", entries[i].name);
        feed_agent(peers->handle,
                   &(Event){ .kind = EVENT_PEER_LIST, .name = peers_are_known(peers) ? names->str : NULL });
}

static void report_own_names(const Peers *peers) {
        g_auto(GStrv) aliases = peer_link_aliases(peers->link);
        g_autoptr(GString) pairs = g_string_new(NULL);

        for (char **alias = aliases; *alias; alias++)
                g_string_append_printf(pairs,
                                       "%s%s %s",
                                       pairs->len > 0 ? " " : "",
                                       *alias,
                                       alias_sent_name(peers->link, *alias));
        feed_agent(peers->handle, &(Event){ .kind = EVENT_OWN_NAMES, .name = pairs->str });
}

static void on_changed(void *userdata, const char *peer) {
        const Peers *peers = userdata;

        if (peer_link_is_self(peers->link, peer))
                report_list(peers);
        peers->callbacks->changed(peers->userdata, peer);
}

static void on_renamed(void *userdata, const char *peer) {
        const Peers *peers = userdata;

        report_own_names(peers);
        peers->callbacks->renamed(peers->userdata, peer);
}

static void on_up(void *userdata, const char *peer) {
        const Peers *peers = userdata;
        const PeerStatus *status = peer_link_peer(peers->link, peer);

        feed_agent(peers->handle, &(Event){ .kind = EVENT_PEER_UP, .peer = peer });
        peers->callbacks->up(peers->userdata, peer);
        journal_write(ENTRY_PEER_UP,
                      &(JournalFields){ .peer = peer },
                      "Peer %s is up, at %s.",
                      peer,
                      status ? strempty(status->address) : "");
        on_changed(userdata, peer);
}

static void on_down(void *userdata, const char *peer) {
        const Peers *peers = userdata;
        const PeerStatus *status = peer_link_peer(peers->link, peer);

        feed_agent(peers->handle, &(Event){ .kind = EVENT_PEER_DOWN, .peer = peer });

        _cleanup_free_ char *why = absence_explain(
                peers->handle->agent, peer, status ? status->error : "It is no longer listed.");
        if (!sleeper_is_away(power_sleeper(peers->handle->agent, peer)))
                journal_write(ENTRY_PEER_DOWN,
                              &(JournalFields){ .peer = peer },
                              "Peer %s is down: %s",
                              peer,
                              strempty(why));
        on_changed(userdata, peer);
}

static void on_message(void *userdata, const char *peer, const void *record) {
        const Peers *peers = userdata;

        feed_agent(peers->handle, &(Event){ .kind = EVENT_MESSAGE, .peer = peer, .record = record });
        peers->callbacks->message(peers->userdata, peer, record);
}

static void on_heard(void *userdata, const char *peer) {
        const Peers *peers = userdata;

        if (duplicates_suspected(peers->handle->agent))
                feed_agent(peers->handle, &(Event){ .kind = EVENT_PEER_HEARD, .peer = peer });
}

static int configure_link(Peers *peers, Error *error) {
        const Config *config = peers->config;
        const GPtrArray *hosts = host_list_hosts(peers->fleet);
        PeerEntry entries[NEIGHBOURS_MAX];
        PeerLinkConfig link = {
                .paths = { config->ca,
                           config->crl,
                           config->certificate,
                           config->key,
                           config->client_certificate,
                           config->client_key },
                .listen_address = config->listen_address,
                .port = (uint16_t) config->port,
                .peers = entries,
                .n_peers = choose_neighbours(hosts, config->name, entries),
        };

        LIST_FOREACH(const ListedHost, host, hosts)
                if (streq(host->name, config->name) && host->port != 0)
                        link.port = (uint16_t) host->port;
        for (size_t i = 0; i < link.n_peers; i++)
                if (entries[i].port == 0)
                        entries[i].port = (uint16_t) config->port;
        report_list(peers);

        int r = peer_link_configure(peers->link, &link, error);
        report_own_names(peers);
        if (r < 0 && config->credentials)
                error_format(
                        error, "%s New keys reach larsd by \"systemctl reload larsd\".", error->message);
        peers->linked |= r >= 0 && link.n_peers > 0;

        health_set_lack(peers->health, LACK_CERTIFICATES, r < 0 ? error->message : NULL);
        health_set_lack(peers->health,
                        LACK_PEERS,
                        link.n_peers > 0 || !host_list_is_complete(peers->fleet)
                                ? host_list_lack(peers->fleet)
                                : "No peers are listed, so larsd only learns. List the fleet's hosts "
                                  "in Hosts= under [Peers].");
        return r;
}

static void publish_hello(Peers *peers) {
        _cleanup_record_ Hello *copy = record_copy(peers->hello);

        peer_link_set_hello(peers->link, copy);
}

static bool find_migration_address(Peers *peers) {
        const Config *config = peers->config;
        _cleanup_free_ char *address = NULL, *lack = NULL, *uri = config_uri_of(config, config->name);
        Subnet subnet;

        if (config->network && subnet_parse(config->network, &subnet) >= 0)
                address = subnet_find_own_address(&subnet);
        if (config->network && !address)
                lack = xasprintf(
                        "This host has no address in Network=%s, so VMs would come to it by its name. "
                        "Bring that network up, or correct the key.",
                        config->network);

        health_set_lack(peers->health, LACK_NETWORK, lack);
        set_string(&peers->hello->migration_address, address);
        set_string(&peers->hello->migration_uri, uri);
        publish_hello(peers);
        return !lack;
}

static int apply_config(Peers *peers, Error *error) {
        bool found = find_migration_address(peers);
        Error cause;

        host_list_configure(peers->fleet, peers->config);
        int r = configure_link(peers, &cause);
        timer_set(peers->retry, r < 0 || !found ? clock_now() + RETRY_USEC : USEC_INFINITY);
        if (r < 0 && peers->linked)
                return error_set(error, r, "The old certificates and port stay in use: %s", cause.message);
        return 0;
}

int peers_configure(Peers *peers, const Config *config, Error *error) {
        record_assign(&peers->config, config);
        return apply_config(peers, error);
}

static int on_retry(_unused_ sd_event_source *source, _unused_ uint64_t usec, void *userdata) {
        (void) apply_config(userdata, NULL);
        return 0;
}

static void on_fleet_changed(void *userdata) {
        (void) apply_config(userdata, NULL);
}

bool peers_are_known(const Peers *peers) {
        return host_list_is_complete(peers->fleet);
}

void peers_set_libvirt(Peers *peers, const char *host_uuid, uint64_t version) {
        set_string(&peers->hello->host_uuid, host_uuid);
        peers->hello->libvirt_version = version;
        publish_hello(peers);
}

/* It goes into a URI that libvirtd opens as root, so a peer's word is taken only if it is an address. */
static const char *announced_address(const PeerStatus *peer) {
        const char *address = peer && peer->hello ? peer->hello->migration_address : NULL;

        return address && is_ip_address(address) ? address : NULL;
}

const char *peer_migration_address(const PeerStatus *peer) {
        const char *address = announced_address(peer);

        return address ? address : peer->address;
}

/* An unprivileged daemon can't read libvirt's client key, but may have been given a copy. */
static char *make_observe_uri(const Config *config, const char *uri) {
        if (!config->credentials || !g_str_has_prefix(strempty(config->client_key), config->credentials) ||
            !g_str_has_prefix(uri, "qemu+tls:") || strstr(uri, "pkipath="))
                return NULL;

        g_autofree char *escaped = g_uri_escape_string(config->credentials, "/", false);
        return xasprintf("%s%cpkipath=%s", uri, strchr(uri, '?') ? '&' : '?', escaped);
}

PeerRoute peers_route(const Peers *peers, const char *peer) {
        const Config *config = peers->config;
        const char *address = announced_address(peer_link_peer(peers->link, peer));
        PeerRoute route = { 0 };

        LIST_FOREACH(const ListedHost, host, config->peers.hosts)
                if (!address && streq(host->name, peer))
                        address = host->address;

        /* TLS checks the name. With ssh the memory goes through this very connection. */
        route.uri = config_uri_of(
                config, address && g_str_has_prefix(config->peer_uri, "qemu+ssh") ? address : peer);
        route.observe_uri = make_observe_uri(config, route.uri);
        route.address = xstrdup(address);
        return route;
}

void peer_route_done(PeerRoute *route) {
        free(route->uri);
        free(route->observe_uri);
        free(route->address);
}

Peers *peers_new(const AgentHandle *handle,
                 const Config *config,
                 Health *health,
                 const PeersCallbacks *callbacks,
                 void *userdata) {
        static const PeerLinkCallbacks link_callbacks = { on_up,      on_down,  on_message,
                                                          on_changed, on_heard, on_renamed };
        Peers *peers = new0(Peers, 1);

        *peers = (Peers){
                .handle = handle,
                .health = health,
                .callbacks = callbacks,
                .userdata = userdata,
                .config = record_ref(config),
                .retry = timer_new(handle->loop, on_retry, peers),
                .hello = record_new(&hello_schema),
        };
        peers->fleet = host_list_new(handle->loop, on_fleet_changed, peers);
        peers->link = peer_link_new(handle->loop, handle->agent->name, &link_callbacks, peers);
        return peers;
}

PeerLink *peers_link(const Peers *peers) {
        return peers->link;
}

bool peers_stop(Peers *peers, usec_t deadline_usec) {
        return host_list_stop(peers->fleet, deadline_usec);
}

void peers_free(Peers *peers) {
        host_list_free(peers->fleet);
        peer_link_free(peers->link);
        sd_event_source_disable_unref(peers->retry);
        record_unref(peers->hello);
        record_unref(peers->config);
        free(peers);
}
