/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* Builds the magic packet, and broadcasts it. */

#include "agent/network/wake-on-lan.h"
#include "policy/settings/mac-address.h"

#include <arpa/inet.h>
#include <errno.h>
#include <ifaddrs.h>
#include <net/if.h>
#include <unistd.h>

#define DISCARD_PORT 9
#define MAC_REPEATS 16

static int send_to(const uint8_t mac[static MAC_BYTES], struct in_addr address) {
        struct sockaddr_in target = { AF_INET, htons(DISCARD_PORT), address };
        uint8_t packet[1 + MAC_REPEATS][MAC_BYTES];
        int r = 0;

        memset(packet[0], 0xff, MAC_BYTES);
        for (size_t i = 1; i <= MAC_REPEATS; i++)
                memcpy(packet[i], mac, MAC_BYTES);

        int fd = socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
        if (fd < 0)
                return -errno;
        if (setsockopt(fd, SOL_SOCKET, SO_BROADCAST, &(int){ 1 }, sizeof(int)) < 0 ||
            sendto(fd, packet, sizeof packet, 0, (struct sockaddr *) &target, sizeof target) < 0)
                r = -errno;
        close(fd);
        return r;
}

static struct in_addr address_in(const struct sockaddr *address) {
        return ((const struct sockaddr_in *) (const void *) address)->sin_addr;
}

static int send_everywhere(const uint8_t mac[static MAC_BYTES]) {
        const unsigned wanted = IFF_UP | IFF_BROADCAST;
        struct ifaddrs *all;
        int r = -ENETUNREACH;

        if (getifaddrs(&all) < 0)
                return -errno;
        for (const struct ifaddrs *one = all; one; one = one->ifa_next) {
                if (!one->ifa_addr || !one->ifa_netmask || one->ifa_addr->sa_family != AF_INET ||
                    (one->ifa_flags & wanted) != wanted)
                        continue;

                /* An address that was added without "brd" has no broadcast address of its own. */
                in_addr_t host_bits = ~address_in(one->ifa_netmask).s_addr;
                if (ntohl(host_bits) > 1) {
                        int sent = send_to(mac,
                                           (struct in_addr){ address_in(one->ifa_addr).s_addr | host_bits });

                        r = r == 0 ? 0 : sent;
                }
        }
        freeifaddrs(all);
        return r;
}

int wake_on_lan_send(const uint8_t mac[static MAC_BYTES], const char *address, Error *error) {
        struct in_addr target;
        int r;

        if (!address)
                r = send_everywhere(mac);
        else
                r = inet_pton(AF_INET, address, &target) == 1 ? send_to(mac, target) : -EINVAL;
        return r < 0 ? error_set(error, r, "The magic packet can't be sent: %s.", g_strerror(-r)) : 0;
}
