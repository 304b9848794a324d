/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

/* IP addresses and subnets. Network= names the migration network by its subnet, so that one file serves
 * every host. */

#include <netinet/in.h>

#include "base/macro.h"

typedef struct Subnet {
        int family;
        uint8_t address[sizeof(struct in6_addr)];
        unsigned prefix_bits;
} Subnet;

/* Reads "192.0.2.0/24", "2001:db8::/32" or a single address. Returns -EINVAL for anything else. */
int subnet_parse(const char *text, Subnet *ret);
/* Returns whether the text is one IPv4 or IPv6 address. */
bool is_ip_address(const char *text);

/* Returns this host's address within the subnet, or NULL if it has none. The caller frees it. */
char *subnet_find_own_address(const Subnet *subnet);
