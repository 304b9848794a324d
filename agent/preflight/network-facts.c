/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* Looks at this host's bridges, interfaces, ports and libvirt networks, and connects to disk servers. */

#include "agent/preflight/network-facts.h"

#include <ifaddrs.h>
#include <net/if.h>
#include <netdb.h>
#include <netlink/route/link.h>
#include <unistd.h>

#include "agent/libvirt/virt.h"
#include "agent/libvirt/xml.h"
#include "base/alloc.h"

/* Long enough for one lost SYN. */
#define CALL_TIMEOUT_SEC 3

DEFINE_CLEANUP(struct nl_sock *, nl_socket_free)
DEFINE_CLEANUP(struct nl_cache *, nl_cache_free)
DEFINE_CLEANUP(struct rtnl_link *, rtnl_link_put)
DEFINE_CLEANUP(struct addrinfo *, freeaddrinfo)
DEFINE_CLEANUP(struct ifaddrs *, freeifaddrs)
DEFINE_CLEANUP(virNetworkPtr, virNetworkFree)

static struct nl_cache *read_links(void) {
        _cleanup_(nl_socket_freep) struct nl_sock *socket = nl_socket_alloc();
        struct nl_cache *links;

        if (!socket || nl_connect(socket, NETLINK_ROUTE) < 0 ||
            rtnl_link_alloc_cache(socket, AF_UNSPEC, &links) < 0)
                return NULL;
        return links;
}

/* The ports of other VMs, and the dummy that holds a bridge's address, lead nowhere. */
static bool is_uplink(struct rtnl_link *link) {
        const char *type = rtnl_link_get_type(link);

        return (rtnl_link_get_flags(link) & IFF_RUNNING) && !streq(type, "tun") && !streq(type, "dummy");
}

static const char *reach_through_ports(struct nl_cache *links, struct rtnl_link *bridge) {
        if (streq(rtnl_link_get_type(bridge), "openvswitch"))
                return "Open vSwitch does not show its ports";

        for (struct nl_object *object = nl_cache_get_first(links); object;
             object = nl_cache_get_next(object)) {
                struct rtnl_link *port = (struct rtnl_link *) object;

                if (rtnl_link_get_master(port) == rtnl_link_get_ifindex(bridge) && is_uplink(port))
                        return REACH_UPLINK;
        }
        return "no uplink";
}

static char *link_reach(const char *name, bool bridge) {
        _cleanup_(nl_cache_freep) struct nl_cache *links = read_links();
        if (!links)
                return xstrdup("!netlink does not list the interfaces");

        _cleanup_(rtnl_link_putp) struct rtnl_link *link = rtnl_link_get_by_name(links, strempty(name));
        if (!link)
                return NULL;
        /* Open vSwitch forwards whether or not its bridge's own interface is up. */
        if (!(rtnl_link_get_flags(link) & IFF_UP) && !streq(rtnl_link_get_type(link), "openvswitch"))
                return xstrdup(REACH_DOWN);
        if (bridge)
                return xstrdup(reach_through_ports(links, link));
        return xstrdup(is_uplink(link) ? REACH_UPLINK : "no uplink");
}

char *bridge_reach(const char *name) {
        return link_reach(name, true);
}

char *interface_reach(const char *name) {
        return link_reach(name, false);
}

char *tap_use(const char *name) {
        _cleanup_(nl_cache_freep) struct nl_cache *links = read_links();
        if (!links)
                return xstrdup("!netlink does not list the interfaces");

        /* A tap device has a carrier while a process holds it open. */
        _cleanup_(rtnl_link_putp) struct rtnl_link *link = rtnl_link_get_by_name(links, strempty(name));
        bool idle = !link || (streq(rtnl_link_get_type(link), "tun") && !rtnl_link_get_carrier(link));
        return xstrdup(idle ? FOUND_FREE : FOUND_IN_USE);
}

/* Returns NULL, and gives what that says of a need, unless the network is there and active. */
static xmlDoc *read_network(virConnectPtr connection, const char *name, char **ret_finding) {
        _cleanup_(virNetworkFreep) virNetworkPtr network =
                virNetworkLookupByName(connection, strempty(name));
        if (!network) {
                *ret_finding = virGetLastErrorCode() == VIR_ERR_NO_NETWORK ? NULL : facts_from_libvirt();
                return NULL;
        }
        if (virNetworkIsActive(network) != 1) {
                *ret_finding = xstrdup(REACH_DOWN);
                return NULL;
        }

        _cleanup_free_ char *xml = virNetworkGetXMLDesc(network, 0);
        *ret_finding = xml ? NULL : facts_from_libvirt();
        return xml_parse(xml);
}

static bool has_address(const char *interface) {
        _cleanup_(freeifaddrsp) struct ifaddrs *addresses = NULL;

        if (getifaddrs(&addresses) < 0)
                return false;
        for (const struct ifaddrs *a = addresses; a; a = a->ifa_next)
                if (streq(a->ifa_name, interface) && a->ifa_addr &&
                    (a->ifa_addr->sa_family == AF_INET || a->ifa_addr->sa_family == AF_INET6))
                        return true;
        return false;
}

char *network_with_address(virConnectPtr connection, const char *name) {
        char *finding;
        _cleanup_xml_ xmlDoc *document = read_network(connection, name, &finding);
        if (!document)
                return finding;

        _cleanup_free_ char *interface =
                xml_string(xml_root(document), "bridge/@name | forward/interface/@dev");
        return xstrdup(has_address(interface) ? FOUND_PRESENT : "!it has no address there");
}

char *network_port_group(virConnectPtr connection, const char *name) {
        g_auto(GStrv) parts = g_strsplit(strempty(name), "/", 2);
        _cleanup_free_ char *finding = NULL;

        if (g_strv_length(parts) != 2)
                return NULL;

        _cleanup_xml_ xmlDoc *document = read_network(connection, parts[0], &finding);
        return xml_lists(xml_root(document), "portgroup/@name", parts[1]) ? xstrdup(FOUND_PRESENT) : NULL;
}

/* A bridge of libvirt's own takes its MTU from its guests, so it has no link that sets a limit. */
static char *link_under_network(virConnectPtr connection, const char *name) {
        _cleanup_free_ char *finding = NULL;
        _cleanup_xml_ xmlDoc *document = read_network(connection, name, &finding);

        return xml_string(xml_root(document),
                          "self::*[forward/@mode='bridge']/bridge/@name | "
                          "forward[@mode!='nat' and @mode!='route']/interface/@dev");
}

char *link_with_mtu(virConnectPtr connection, const char *name) {
        g_auto(GStrv) parts = g_strsplit(strempty(name), "/", 3);
        if (g_strv_length(parts) < 2)
                return NULL;

        _cleanup_free_ char *link_name =
                parts[2] ? link_under_network(connection, parts[2]) : xstrdup(parts[1]);
        _cleanup_(nl_cache_freep) struct nl_cache *links = read_links();
        if (!links)
                return xstrdup("!netlink does not list the interfaces");

        /* Open vSwitch's bridge has an interface of its own, which its guests' packets don't pass. */
        _cleanup_(rtnl_link_putp) struct rtnl_link *link = rtnl_link_get_by_name(links, strempty(link_name));
        bool fits = !link || streq(rtnl_link_get_type(link), "openvswitch") ||
                    rtnl_link_get_mtu(link) >= g_ascii_strtoull(parts[0], NULL, 10);
        return fits ? xstrdup(FOUND_PRESENT) : NULL;
}

char *network_reach(virConnectPtr connection, const char *name) {
        char *finding;
        _cleanup_xml_ xmlDoc *document = read_network(connection, name, &finding);
        if (!document)
                return finding;

        _cleanup_free_ char *mode = xml_string(xml_root(document), "forward/@mode");
        _cleanup_free_ char *bridge =
                xml_string(xml_root(document), "self::*[forward/@mode='bridge']/bridge/@name");
        _cleanup_free_ char *interface =
                xml_string(xml_root(document), "forward[@mode!='nat' and @mode!='route']/interface/@dev");
        if (bridge)
                return bridge_reach(bridge);
        if (interface)
                return interface_reach(interface);
        return xstrdup(mode ? mode : "isolated");
}

/* Binds as QEMU would, but never listens, so that it keeps nobody from the port. Returns -errno. */
static int try_bind(const struct addrinfo *address) {
        int fd = socket(address->ai_family, SOCK_STREAM | SOCK_CLOEXEC, 0);
        if (fd < 0)
                return -errno;

        (void) setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &(int){ 1 }, sizeof(int));
        int r = bind(fd, address->ai_addr, address->ai_addrlen) < 0 ? -errno : 0;
        close(fd);
        return r;
}

/* Returns -EADDRNOTAVAIL unless one of the name's addresses is this host's, and -EADDRINUSE if the port is
 * taken on one. */
static int try_endpoint(const char *host, const char *port) {
        const struct addrinfo hints = { .ai_socktype = SOCK_STREAM };
        _cleanup_(freeaddrinfop) struct addrinfo *addresses = NULL;
        int result = -EADDRNOTAVAIL;

        if (getaddrinfo(isempty(host) ? "0.0.0.0" : host, port, &hints, &addresses) != 0)
                return result;
        for (const struct addrinfo *address = addresses; address; address = address->ai_next) {
                int r = try_bind(address);
                if (r == -EADDRINUSE)
                        return r;
                /* This process may not bind the low ports, whatever QEMU may. */
                if (r >= 0 || r == -EACCES)
                        result = r;
        }
        return result;
}

char *own_address(const char *host) {
        return try_endpoint(host, "0") == -EADDRNOTAVAIL ? NULL : xstrdup(FOUND_PRESENT);
}

char *port_use(const char *name) {
        const char *colon = strrchr(strempty(name), ':');
        if (!colon)
                return NULL;

        g_autofree char *host = g_strndup(name, (size_t) (colon - name));
        int r = try_endpoint(host, colon + 1);
        if (r == -EADDRNOTAVAIL)
                return xstrdup("!it has no such address");
        return xstrdup(r == -EADDRINUSE ? FOUND_IN_USE : r == -EACCES ? FOUND_PRIVILEGED : FOUND_FREE);
}

static bool accepts_connection(const struct addrinfo *address) {
        const struct timeval timeout = { .tv_sec = CALL_TIMEOUT_SEC };
        int fd = socket(address->ai_family, SOCK_STREAM | SOCK_CLOEXEC, 0);
        if (fd < 0)
                return false;

        bool accepted = setsockopt(fd, SOL_SOCKET, SO_SNDTIMEO, &timeout, sizeof timeout) >= 0 &&
                        connect(fd, address->ai_addr, address->ai_addrlen) >= 0;
        close(fd);
        return accepted;
}

/* Two hosts use the same server if its name gives them an address in common. */
char *server_facts(const char *name, bool call) {
        const char *colon = strrchr(strempty(name), ':');
        if (!colon)
                return NULL;

        g_autofree char *host = g_strndup(name, (size_t) (colon - name));
        const char *port = colon[1] ? colon + 1 : NULL;
        _cleanup_(freeaddrinfop) struct addrinfo *addresses = NULL;
        int r = getaddrinfo(host, port, &(struct addrinfo){ .ai_socktype = SOCK_STREAM }, &addresses);
        if (r != 0)
                return xasprintf("!its name does not resolve (%s)", gai_strerror(r));

        g_autoptr(GString) facts = g_string_new(NULL);
        bool answers = !call || !port;
        for (const struct addrinfo *address = addresses; address; address = address->ai_next) {
                char text[NI_MAXHOST];

                if (getnameinfo(address->ai_addr,
                                address->ai_addrlen,
                                text,
                                sizeof text,
                                NULL,
                                0,
                                NI_NUMERICHOST) != 0 ||
                    g_str_has_prefix(text, "127.") || streq(text, "::1") || streq(text, "0.0.0.0") ||
                    streq(text, "::"))
                        continue;
                g_string_append_printf(facts, FACT_PROOF "address:%s ", text);
                answers = answers || accepts_connection(address);
        }
        if (facts->len == 0)
                return xstrdup("!a loopback address is another server on every host");
        return xstrdup(answers ? g_strchomp(facts->str) : "!it does not answer there");
}
