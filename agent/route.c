/* SPDX-License-Identifier: LGPL-2.1-or-later */
#include "agent/route.h"

#include <errno.h>
#include <glib.h>
#include <linux/ethtool.h>
#include <linux/if.h>
#include <linux/sockios.h>
#include <netlink/msg.h>
#include <netlink/route/link.h>
#include <sys/ioctl.h>

#include "agent/subnet.h"
#include "base/alloc.h"

#define BYTES_PER_MEGABIT 125000
/* A bridge on a VLAN on a bond is as deep as hosts go. */
#define STACK_DEPTH_MAX 4

typedef struct rtnl_link Link;

struct Router {
        struct nl_sock *socket;
        struct nl_cache *all_links; /* read only if there is a bridge, since each VM adds a link */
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

/* A bridge's way out is its one port that leads to no VM. Returns 0 if that isn't clear. */
static int find_uplink(Router *router, Link *bridge) {
        int uplink = 0;

        if (!router->all_links && rtnl_link_alloc_cache(router->socket, AF_UNSPEC, &router->all_links) < 0)
                return 0;

        for (struct nl_object *item = nl_cache_get_first(router->all_links); item;
             item = nl_cache_get_next(item)) {
                Link *port = (Link *) item;

                if (rtnl_link_get_master(port) != rtnl_link_get_ifindex(bridge) || !is_up(port) ||
                    streq(rtnl_link_get_type(port), "tun"))
                        continue;
                if (uplink != 0)
                        return 0;
                uplink = rtnl_link_get_ifindex(port);
        }
        return uplink;
}

/* The wire is shared with the VMs' traffic, which a bridge or a VLAN above it doesn't count. */
static int find_lower(Router *router, Link *link) {
        int32_t other_namespace;

        if (streq(rtnl_link_get_type(link), "bridge"))
                return find_uplink(router, link);
        if (streq(rtnl_link_get_type(link), "vlan") &&
            rtnl_link_get_link_netnsid(link, &other_namespace) < 0)
                return rtnl_link_get_link(link);
        return 0;
}

static int read_link(Router *router, int index, LinkReading *ret) {
        LinkReading reading = { .up = true };

        for (int depth = 0; index > 0 && depth < STACK_DEPTH_MAX; depth++) {
                _cleanup_(rtnl_link_putp) Link *link = NULL;

                if (rtnl_link_get_kernel(router->socket, index, NULL, &link) < 0)
                        return -EIO;
                reading = (LinkReading){ index,
                                         reading.up && is_up(link),
                                         read_speed(router, link),
                                         rtnl_link_get_stat(link, RTNL_LINK_TX_BYTES) };
                index = find_lower(router, link);
        }
        *ret = reading;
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
