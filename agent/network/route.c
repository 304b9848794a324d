/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* Reads routes and interfaces by netlink, and follows bridges, bonds and VLANs down to the network cards. */

#include "agent/network/route.h"

#include <errno.h>
#include <glib.h>
#include <linux/ethtool.h>
#include <linux/if.h>
#include <linux/sockios.h>
#include <netlink/msg.h>
#include <netlink/route/link.h>
#include <netlink/route/link/vxlan.h>
#include <sys/ioctl.h>

#include "agent/config/subnet.h"
#include "base/alloc.h"
#include "base/record.h"

#define BYTES_PER_MEGABIT 125000
/* A bridge on a tunnel on a VLAN on a bridge on a bond is deeper than hosts go. */
#define STACK_DEPTH_MAX 6

typedef struct rtnl_link Link;

struct Router {
        struct nl_sock *socket;
        struct nl_cache *all_links; /* read only for a link with others beneath it, since each VM adds one */
        GArray *interfaces;         /* Interface, of all_links */
        GHashTable *readings;       /* by the index of the route's interface */
};

DEFINE_CLEANUP(struct nl_msg *, nlmsg_free)
DEFINE_CLEANUP(Link *, rtnl_link_put)

Router *router_new(void) {
        _cleanup_(router_freep) Router *router = new0(Router, 1);

        router->readings = g_hash_table_new_full(NULL, NULL, NULL, free);
        router->socket = nl_socket_alloc();
        return router->socket && nl_connect(router->socket, NETLINK_ROUTE) >= 0 ? TAKE_PTR(router) : NULL;
}

void router_free(Router *router) {
        nl_cache_free(router->all_links);
        g_clear_pointer(&router->interfaces, g_array_unref);
        nl_socket_free(router->socket);
        g_hash_table_unref(router->readings);
        free(router);
}

static int on_route(struct nl_msg *message, void *userdata) {
        struct nlattr *interface = nlmsg_find_attr(nlmsg_hdr(message), sizeof(struct rtmsg), RTA_OIF);

        if (interface)
                *(int *) userdata = (int) nla_get_u32(interface);
        return NL_OK;
}

/* Returns the index of the interface. */
static int find_route(Router *router, const Subnet *to) {
        _cleanup_(nlmsg_freep) struct nl_msg *request = nlmsg_alloc_simple(RTM_GETROUTE, 0);
        struct rtmsg header = { .rtm_family = (uint8_t) to->family,
                                .rtm_dst_len = (uint8_t) to->prefix_bits };
        int index = 0;

        if (!request || nlmsg_append(request, &header, sizeof header, NLMSG_ALIGNTO) < 0 ||
            nla_put(request, RTA_DST, (int) to->prefix_bits / 8, to->address) < 0 ||
            nl_socket_modify_cb(router->socket, NL_CB_VALID, NL_CB_CUSTOM, on_route, &index) < 0 ||
            nl_send_auto(router->socket, request) < 0)
                return -EIO;

        if (nl_recvmsgs_default(router->socket) >= 0)
                (void) nl_wait_for_ack(router->socket);
        return index > 0 ? index : -ENETUNREACH;
}

static uint64_t read_speed(Router *router, Link *link) {
        struct ethtool_cmd command = { .cmd = ETHTOOL_GSET };
        struct ifreq request = { .ifr_data = (void *) &command };

        g_strlcpy(request.ifr_name, strempty(rtnl_link_get_name(link)), sizeof request.ifr_name);
        if (ioctl(nl_socket_get_fd(router->socket), SIOCETHTOOL, &request) < 0)
                return 0;

        uint32_t megabits = (uint32_t) command.speed_hi << 16 | command.speed;
        return megabits == (uint32_t) SPEED_UNKNOWN ? 0 : (uint64_t) megabits * BYTES_PER_MEGABIT;
}

static bool is_up(Link *link) {
        return (rtnl_link_get_flags(link) & (IFF_UP | IFF_RUNNING)) == (IFF_UP | IFF_RUNNING);
}

/* --- From an interface to its wires --- */

static bool is_kind(const Interface *interface, const char *const *kinds) {
        return g_strv_contains(kinds, strempty(interface->kind));
}

#define IS_KIND(interface, ...) is_kind((interface), (const char *const[]){ __VA_ARGS__, NULL })

/* Such an interface reports no speed, the sum of its ports' or that of the fastest. */
static bool has_ports(const Interface *interface) {
        return IS_KIND(interface, "bridge", "bond", "team", "openvswitch");
}

static const Interface *find_interface(const GArray *interfaces, int index) {
        ARRAY_FOREACH(const Interface, interface, interfaces)
                if (interface->index == index)
                        return interface;
        return NULL;
}

/* The kernel doesn't know Open vSwitch's bridges: the ports of them all have one master. */
static bool is_port_of(const GArray *interfaces, const Interface *port, const Interface *upper) {
        if (!port->up || port->master == 0 || IS_KIND(port, "tun", "openvswitch"))
                return false;
        if (!IS_KIND(upper, "openvswitch"))
                return port->master == upper->index;

        const Interface *master = find_interface(interfaces, port->master);
        return master && IS_KIND(master, "openvswitch");
}

/* A port of another kind leads to a container or into a tunnel, and is the way out only if none of these is.
 */
static bool is_uplink(const Interface *port) {
        return IS_KIND(port, "", "bond", "team", "vlan", "dsa");
}

static uint64_t trace(const GArray *interfaces, const Interface *interface, int depth, LinkReading *reading);

/* A stream takes one port, and it may be the slowest. A bond reports the sum over the members that send,
 * so if that is one member's speed, the others only stand by. */
static uint64_t
trace_ports(const GArray *interfaces, const Interface *upper, int depth, LinkReading *reading) {
        bool has_uplink = false, one_sends = false;
        uint64_t slowest = 0;

        ARRAY_FOREACH(const Interface, port, interfaces)
                has_uplink |= is_port_of(interfaces, port, upper) && is_uplink(port);

        ARRAY_FOREACH(const Interface, port, interfaces) {
                if (!is_port_of(interfaces, port, upper) || (has_uplink && !is_uplink(port)))
                        continue;

                uint64_t speed = trace(interfaces, port, depth + 1, reading);
                if (speed == 0)
                        continue;
                slowest = slowest > 0 ? MIN(slowest, speed) : speed;
                one_sends |= IS_KIND(upper, "bond") && speed == upper->bytes_per_sec;
        }
        return one_sends ? upper->bytes_per_sec : slowest;
}

/* Returns one stream's speed. The wires are shared with the VMs' traffic, which a bridge or a VLAN above
 * them doesn't count. */
static uint64_t
trace(const GArray *interfaces, const Interface *interface, int depth, LinkReading *reading) {
        const Interface *parent = find_interface(interfaces, interface->parent);
        size_t n_wires = reading->n_wires;
        uint64_t speed = 0;

        if (depth >= STACK_DEPTH_MAX)
                return 0;
        if (has_ports(interface))
                speed = trace_ports(interfaces, interface, depth, reading);
        else if (parent)
                speed = trace(interfaces, parent, depth + 1, reading);
        else if (!IS_KIND(interface, "tun")) /* whose speed is a constant in its driver */
                speed = interface->bytes_per_sec;

        if (reading->n_wires == n_wires && n_wires < LINK_WIRES_MAX)
                reading->wires[reading->n_wires++] = (LinkWire){ interface->index, interface->sent_bytes };
        return speed;
}

LinkReading link_trace(const GArray *interfaces, int index) {
        const Interface *interface = find_interface(interfaces, index);
        LinkReading reading = { .index = index, .up = interface && interface->up };

        if (interface)
                reading.bytes_per_sec = trace(interfaces, interface, 0, &reading);
        return reading;
}

bool link_busiest_bytes(const LinkReading *before, const LinkReading *after, uint64_t *ret) {
        uint64_t most = 0;
        bool found = false;

        for (const LinkWire *now = after->wires; now < after->wires + after->n_wires; now++)
                for (const LinkWire *then = before->wires; then < before->wires + before->n_wires; then++)
                        if (then->index == now->index && now->sent_bytes >= then->sent_bytes) {
                                most = MAX(most, now->sent_bytes - then->sent_bytes);
                                found = true;
                        }
        if (found)
                *ret = most;
        return found;
}

/* --- Reading interfaces --- */

static int find_parent(Link *link, const Interface *interface) {
        int32_t other_namespace;
        uint32_t index;

        if (rtnl_link_get_link_netnsid(link, &other_namespace) >= 0)
                return 0;
        if (IS_KIND(interface, "vxlan"))
                return rtnl_link_vxlan_get_link(link, &index) >= 0 ? (int) index : 0;
        return IS_KIND(interface, "vlan", "macvlan", "ipvlan") ? rtnl_link_get_link(link) : 0;
}

/* The result borrows from `link`. */
static Interface describe(Router *router, Link *link) {
        Interface interface = {
                .index = rtnl_link_get_ifindex(link),
                .kind = rtnl_link_get_type(link),
                .master = rtnl_link_get_master(link),
                .up = is_up(link),
                .sent_bytes = rtnl_link_get_stat(link, RTNL_LINK_TX_BYTES),
        };

        interface.parent = find_parent(link, &interface);
        if (interface.up && !IS_KIND(&interface, "tun"))
                interface.bytes_per_sec = read_speed(router, link);
        return interface;
}

static int read_all_links(Router *router) {
        if (router->interfaces)
                return 0;
        if (rtnl_link_alloc_cache(router->socket, AF_UNSPEC, &router->all_links) < 0)
                return -EIO;

        router->interfaces = g_array_new(false, false, sizeof(Interface));
        for (struct nl_object *item = nl_cache_get_first(router->all_links); item;
             item = nl_cache_get_next(item)) {
                Interface interface = describe(router, (Link *) item);

                g_array_append_val(router->interfaces, interface);
        }
        return 0;
}

static int read_link(Router *router, int index, LinkReading *ret) {
        g_autoptr(GArray) alone = g_array_new(false, false, sizeof(Interface));
        _cleanup_(rtnl_link_putp) Link *link = NULL;

        if (rtnl_link_get_kernel(router->socket, index, NULL, &link) < 0)
                return -EIO;

        Interface interface = describe(router, link);
        bool stacked = has_ports(&interface) || interface.parent != 0;
        if (stacked && read_all_links(router) < 0)
                return -EIO;

        g_array_append_val(alone, interface);
        *ret = link_trace(stacked ? router->interfaces : alone, index);
        return 0;
}

int router_read(Router *router, const char *address, LinkReading *ret) {
        Subnet to;

        int r = subnet_parse(address, &to);
        if (r < 0)
                return r;
        int index = find_route(router, &to);
        if (index < 0)
                return index;

        const LinkReading *known = g_hash_table_lookup(router->readings, GINT_TO_POINTER(index));
        if (known) {
                *ret = *known;
                return 0;
        }

        r = read_link(router, index, ret);
        if (r >= 0)
                g_hash_table_insert(router->readings, GINT_TO_POINTER(index), g_memdup2(ret, sizeof *ret));
        return r;
}
