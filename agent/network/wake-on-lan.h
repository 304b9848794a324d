/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

/* Wake-on-LAN, over UDP, which needs no privilege. */

#include "policy/settings/mac-address.h"
#include "policy/settings/settings.h"

/* Sends the magic packet to that IPv4 address, or with NULL to the broadcast address of every network that
 * this host is on. It doesn't block, and returns -errno only if no packet could be sent. */
int wake_on_lan_send(const uint8_t mac[static MAC_BYTES], const char *address, Error *error);
