/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

/* Counts and durations as they are written in a sentence. */

#include "base/units.h"

/* Returns the ending of a noun of which there are so many: "s", or "" for one. */
static inline const char *plural(uint64_t count) {
        return count == 1 ? "" : "s";
}

/* Writes "1 VM" or "3 VMs" into `buffer`, and returns that. The noun's plural must end in "s". */
const char *format_quantity(char buffer[static FORMAT_MAX], uint64_t count, const char *noun);
/* Returns a rounded duration, such as "about 20 minutes" or "a few seconds". It may be in `buffer`. */
const char *format_roughly(char buffer[static FORMAT_MAX], usec_t usec);

/* The text lasts until the end of the enclosing block. */
#define FORMAT_QUANTITY(count, noun) format_quantity((char[FORMAT_MAX]){ 0 }, (count), (noun))
#define FORMAT_ROUGHLY(usec) format_roughly((char[FORMAT_MAX]){ 0 }, (usec))
