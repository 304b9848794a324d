/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

/* Parses the MAC address that a sleeping host is woken by. */

#include "base/macro.h"

#define MAC_BYTES 6

/* Reads six pairs of hex digits, with colons or dashes between them. Returns false for any other text. */
bool mac_parse(const char *text, uint8_t ret[static MAC_BYTES]);
