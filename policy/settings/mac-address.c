/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* Parses a MAC address. */

#include "policy/settings/mac-address.h"

#include <glib.h>

bool mac_parse(const char *text, uint8_t ret[static MAC_BYTES]) {
        for (size_t i = 0; i < MAC_BYTES; i++, text += 3) {
                if (!g_ascii_isxdigit(text[0]) || !g_ascii_isxdigit(text[1]) ||
                    (i == MAC_BYTES - 1 ? text[2] != 0 : text[2] != ':' && text[2] != '-'))
                        return false;
                ret[i] = (uint8_t) (16 * g_ascii_xdigit_value(text[0]) + g_ascii_xdigit_value(text[1]));
        }
        return true;
}
