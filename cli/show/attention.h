/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

/* Prints what needs attention. Each list is of ShownAttention. */

#include "dbus/records/attention.h"

/* Prints whether all is well, or how many things need attention. `where` is such as "on kvm1". */
void print_attention_headline(const GPtrArray *items, const char *where);
/* Prints an empty line and up to `limit` items, or nothing if there are none. Neighbours with the same
 * commands share them. */
void print_attention(const GPtrArray *items, size_t limit);
