/* SPDX-License-Identifier: LGPL-2.1-or-later */
#include "agent/network/peers.h"

#include "agent/config/subnet.h"
#include "agent/host/domain-tracker.h"
#include "agent/log/journal.h"
#include "agent/loop/clock.h"
#include "agent/network/host-list.h"
#include "agent/network/link-monitor.h"
#include "agent/network/rosters.h"
#include "agent/report/service-status.h"
#include "base/alloc.h"
#include "policy/fleet/neighbours.h"
#include "policy/host/duplicates.h"
#include "policy/power/power.h"

/* Certificates are installed, and addresses come up, with no word to the daemon. */
#define RETRY_USEC (5 * USEC_PER_SEC)

struct Peers {
        Daemon *daemon;
        sd_event_source *retry;
        Hello *hello;
        HostList *fleet;
        bool linked; /* the link has had certificates and a port, and keeps them until it gets others */
};

static void on_changed(void *userdata, const char *peer) {
        Daemon *daemon = userdata;

        link_monitor_refresh(daemon->links); /* its migration address may be new */
        operator_bus_notice(daemon->bus, TOPIC_PEER, peer, NULL);
        service_status_changed(daemon->status);
}

static void on_up(void *userdata, const char *peer) {
        Daemon *daemon = userdata;
        const PeerStatus *status = peer_link_peer(daemon->link, peer);

        daemon_feed(daemon, &(Event){ .kind = EVENT_PEER_UP, .peer = peer });
        rosters_peer_up(daemon->rosters, peer);
        journal_write(ENTRY_PEER_UP,
                      &(JournalFields){ .peer = peer },
                      "Peer %s is up, at %s.",
                      peer,
                      status ? strempty(status->address) : "");
        on_changed(daemon, peer);
}

static void on_down(void *userdata, const char *peer) {
        const PeerStatus *status = peer_link_peer(((Daemon *) userdata)->link, peer);

        daemon_feed(userdata, &(Event){ .kind = EVENT_PEER_DOWN, .peer = peer });
        if (!sleeper_is_away(power_sleeper(((Daemon *) userdata)->agent, peer)))
                journal_write(ENTRY_PEER_DOWN,
                              &(JournalFields){ .peer = peer },
                              "Peer %s is down: %s",
                              peer,
                              status ? strempty(status->error) : "It is no longer listed.");
        on_changed(userdata, peer);
}

static void on_message(void *userdata, const char *peer, const void *record) {
        Daemon *daemon = userdata;

        daemon_feed(daemon, &(Event){ .kind = EVENT_MESSAGE, .peer = peer, .record = record });
        if (rosters_receive(daemon->rosters, peer, record) && record_schema(record) == &roster_entry_schema)
                domain_tracker_peer_holds(daemon->inventory,
                                          strempty(((const RosterEntry *) record)->vm_id));
}

static void on_heard(void *userdata, const char *peer) {
        Daemon *daemon = userdata;

        if (duplicates_suspected(daemon->agent))
                daemon_feed(daemon, &(Event){ .kind = EVENT_PEER_HEARD, .peer = peer });
}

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

static int configure_link(Peers *peers, Error *error) {
        Daemon *daemon = peers->daemon;
        const Config *config = daemon->config;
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

        int r = peer_link_configure(daemon->link, &link, error);
        if (r < 0 && config->credentials)
                error_format(
                        error, "%s New keys reach larsd by \"systemctl reload larsd\".", error->message);
        peers->linked |= r >= 0 && link.n_peers > 0;

        status_set_lack(daemon->status, LACK_CERTIFICATES, r < 0 ? error->message : NULL);
        status_set_lack(daemon->status,
                        LACK_PEERS,
                        link.n_peers > 0 || !host_list_is_complete(peers->fleet)
                                ? host_list_lack(peers->fleet)
                                : "No peers are listed, so larsd only learns. List the fleet's hosts "
                                  "in Hosts= under [Peers].");
        return r;
}

static void publish_hello(Peers *peers) {
        _cleanup_record_ Hello *copy = record_copy(peers->hello);

        peer_link_set_hello(peers->daemon->link, copy);
}

static bool find_migration_address(Peers *peers) {
        const Config *config = peers->daemon->config;
        _cleanup_free_ char *address = NULL, *lack = NULL, *uri = config_uri_of(config, config->name);
        Subnet subnet;

        if (config->network && subnet_parse(config->network, &subnet) >= 0)
                address = subnet_find_own_address(&subnet);
        if (config->network && !address)
                lack = xasprintf(
                        "This host has no address in Network=%s, so VMs would come to it by its name. "
                        "Bring that network up, or correct the key.",
                        config->network);

        status_set_lack(peers->daemon->status, LACK_NETWORK, lack);
        set_string(&peers->hello->migration_address, address);
        set_string(&peers->hello->migration_uri, uri);
        publish_hello(peers);
        return !lack;
}

int peers_configure(Peers *peers, Error *error) {
        bool found = find_migration_address(peers);
        Error cause;

        host_list_configure(peers->fleet, peers->daemon->config);
        int r = configure_link(peers, &cause);
        timer_set(peers->retry, r < 0 || !found ? clock_now() + RETRY_USEC : USEC_INFINITY);
        if (r < 0 && peers->linked)
                return error_set(error, r, "The old certificates and port stay in use: %s", cause.message);
        return 0;
}

static int on_retry(_unused_ sd_event_source *source, _unused_ uint64_t usec, void *userdata) {
        (void) peers_configure(userdata, NULL);
        return 0;
}

static void on_fleet_changed(void *userdata) {
        (void) peers_configure(userdata, NULL);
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
        const Config *config = peers->daemon->config;
        const char *address = announced_address(peer_link_peer(peers->daemon->link, peer));
        PeerRoute route = { 0 };

        LIST_FOREACH(const ListedHost, host, config->hosts)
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

Peers *peers_new(Daemon *daemon) {
        static const PeerLinkCallbacks callbacks = { on_up, on_down, on_message, on_changed, on_heard };
        Peers *peers = new0(Peers, 1);

        *peers = (Peers){ daemon, timer_new(daemon->loop, on_retry, peers), record_new(&hello_schema) };
        peers->fleet = host_list_new(daemon->loop, on_fleet_changed, peers);
        daemon->link = peer_link_new(daemon->loop, daemon->config->name, &callbacks, daemon);
        return peers;
}

bool peers_stop(Peers *peers, usec_t deadline_usec) {
        return host_list_stop(peers->fleet, deadline_usec);
}

void peers_free(Peers *peers) {
        host_list_free(peers->fleet);
        peer_link_free(peers->daemon->link);
        sd_event_source_disable_unref(peers->retry);
        record_unref(peers->hello);
        free(peers);
}
