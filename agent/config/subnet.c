/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* Parses IP addresses and subnets, and finds this host's address in one. */

#include "agent/config/subnet.h"

#include <arpa/inet.h>
#include <errno.h>
#include <ifaddrs.h>

#include "base/alloc.h"
#include "base/units.h"

int subnet_parse(const char *text, Subnet *ret) {
        _cleanup_free_ char *address = xstrdup(text);
        char *slash = strchr(address, '/');
        Subnet subnet = { .family = strchr(text, ':') ? AF_INET6 : AF_INET };
        uint64_t bits = subnet.family == AF_INET ? 32 : 128;

        if (slash) {
                *slash = 0;
                if (parse_unsigned(slash + 1, 1, bits, &bits, NULL) < 0)
                        return -EINVAL;
        }
        if (inet_pton(subnet.family, address, subnet.address) != 1)
                return -EINVAL;

        subnet.prefix_bits = (unsigned) bits;
        *ret = subnet;
        return 0;
}

bool is_ip_address(const char *text) {
        Subnet subnet;

        return !strchr(text, '/') && subnet_parse(text, &subnet) >= 0;
}

static bool contains(const Subnet *subnet, const uint8_t *address) {
        for (unsigned bit = 0; bit < subnet->prefix_bits; bit++)
                if ((subnet->address[bit / 8] ^ address[bit / 8]) & (0x80U >> bit % 8))
                        return false;
        return true;
}

char *subnet_find_own_address(const Subnet *subnet) {
        char text[INET6_ADDRSTRLEN];
        struct ifaddrs *all;
        char *found = NULL;

        if (getifaddrs(&all) < 0)
                return NULL;

        for (const struct ifaddrs *one = all; one && !found; one = one->ifa_next) {
                const void *socket_address = one->ifa_addr, *address;

                if (!one->ifa_addr || one->ifa_addr->sa_family != subnet->family)
                        continue;
                if (subnet->family == AF_INET)
                        address = &((const struct sockaddr_in *) socket_address)->sin_addr;
                else
                        address = &((const struct sockaddr_in6 *) socket_address)->sin6_addr;
                if (contains(subnet, address))
                        found = xstrdup(inet_ntop(subnet->family, address, text, sizeof text));
        }
        freeifaddrs(all);
        return found;
}
