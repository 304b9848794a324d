/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

/* Times and sizes, as people write and read them. */

#include "base/error.h"

typedef uint64_t usec_t;

#define USEC_INFINITY UINT64_MAX
#define USEC_PER_MSEC UINT64_C(1000)
#define USEC_PER_SEC UINT64_C(1000000)
#define USEC_PER_MINUTE (60 * USEC_PER_SEC)
#define USEC_PER_HOUR (60 * USEC_PER_MINUTE)
#define USEC_PER_DAY (24 * USEC_PER_HOUR)
#define USEC_PER_MONTH (2629800 * USEC_PER_SEC) /* 30.44 days, as in systemd */
#define USEC_PER_YEAR (365 * USEC_PER_DAY)

#define KIB UINT64_C(1024)
#define MIB (1024 * KIB)
#define GIB (1024 * MIB)

/* These saturate at 0 and USEC_INFINITY. */
static inline usec_t usec_add(usec_t a, usec_t b) {
        return a > USEC_INFINITY - b ? USEC_INFINITY : a + b;
}

static inline usec_t usec_sub(usec_t a, usec_t b) {
        return a > b ? a - b : 0;
}

/* Unlike MIN(), this evaluates each argument once. */
static inline usec_t usec_min(usec_t a, usec_t b) {
        return a < b ? a : b;
}

/* Moves a point in time either way. 0 ("never") and USEC_INFINITY stay, and no other time becomes 0. */
static inline usec_t usec_shift(usec_t at_usec, int64_t shift_usec) {
        if (at_usec == 0 || at_usec == USEC_INFINITY)
                return at_usec;
        if (shift_usec >= 0)
                return usec_add(at_usec, (usec_t) shift_usec);
        return at_usec > -(usec_t) shift_usec ? at_usec + (usec_t) shift_usec : 1;
}

static inline usec_t usec_from_seconds(double seconds) {
        if (!(seconds > 0))
                return 0;
        return seconds < 1e13 ? (usec_t) (seconds * 1e6) : USEC_INFINITY;
}

static inline double usec_to_seconds(usec_t usec) {
        return (double) usec / 1e6;
}

/* Each parser returns 0 and sets its result, or returns -errno. It ignores letter case and surrounding
 * spaces. Its message starts with the text itself, so that the caller can put "Key=" before it: "15 has no
 * unit; write 15min or 15s." */

/* "15min", "1.5h", "1h 30min", "0". */
int parse_duration(const char *text, usec_t *ret_usec, Error *error);
/* Like parse_duration(), but a capital M is months, as in systemd. For spans that are normally days or more.
 */
int parse_long_duration(const char *text, usec_t *ret_usec, Error *error);
/* Returns whether the duration has the unit M, which parse_duration() reads as minutes and systemd as
 * months. If so, fills in `warning`, starting with the text. */
bool duration_is_ambiguous(const char *text, Error *warning);
/* "256G", "512 MiB", "0". Units are powers of 1024. */
int parse_size(const char *text, uint64_t *ret_bytes, Error *error);
/* A whole number, and one that may have decimals. Both limits are allowed values. */
int parse_unsigned(const char *text, uint64_t minimum, uint64_t maximum, uint64_t *ret, Error *error);
int parse_number(const char *text, double minimum, double maximum, double *ret, Error *error);
/* "25%" or "0.25". */
int parse_share(const char *text, double *ret, Error *error);
/* "yes", "true", "on" or "1", and their opposites. */
int parse_boolean(const char *text, bool *ret, Error *error);

#define FORMAT_MAX 64

/* Returns the duration in at most two units, such as "3h 20min" or "1.5s". It may be written into `buffer`.
 */
const char *format_duration(char buffer[static FORMAT_MAX], usec_t usec);
/* Writes a size such as "1.5G" into `buffer`, and returns that. */
const char *format_size(char buffer[static FORMAT_MAX], uint64_t bytes);

/* The text lasts until the end of the enclosing block. */
#define FORMAT_DURATION(usec) format_duration((char[FORMAT_MAX]){ 0 }, (usec))
#define FORMAT_SIZE(bytes) format_size((char[FORMAT_MAX]){ 0 }, (bytes))
