/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

/* Numbers and times as text. Each function returns the text, which is in `buffer` or is a constant. The
 * macros supply a buffer that lasts to the end of the enclosing block. */

#include "base/units.h"

/* In decimal. */
const char *format_number(char buffer[static FORMAT_MAX], uint64_t number);
/* As "2031-05-04 14:30:00" in local time, or "never" for 0. */
const char *format_timestamp(char buffer[static FORMAT_MAX], usec_t usec);
/* As a duration, which may be negative. */
const char *format_seconds(char buffer[static FORMAT_MAX], double seconds);

#define FORMAT_NUMBER(number) format_number((char[FORMAT_MAX]){ 0 }, (number))
#define FORMAT_TIMESTAMP(usec) format_timestamp((char[FORMAT_MAX]){ 0 }, (usec))
#define FORMAT_SECONDS(seconds) format_seconds((char[FORMAT_MAX]){ 0 }, (seconds))
