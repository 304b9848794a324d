/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

/* Parsers for the common types of value. Each is a ValueParser (key.h), and its comment gives the type of
 * the member that it sets. An empty text sets a string to NULL. A parser that only one key needs stands
 * beside that key's table. */

#include "base/error.h"

/* What separates the words of a list. It includes quotes and semicolons, since one of those left in the name
 * of an affinity group would silently take the VM out of that group. */
#define WORD_SEPARATORS " \t,;\"'"

/* bool: "yes", "no" and the like. */
int as_boolean(const char *text, void *value, Error *error);
/* uint32_t: a whole number from 0. */
int as_number(const char *text, void *value, Error *error);
/* uint32_t: a whole number from 1. */
int as_count(const char *text, void *value, Error *error);
/* uint32_t: a TCP port. */
int as_port(const char *text, void *value, Error *error);
/* double: "25%" or "0.25". */
int as_share(const char *text, void *value, Error *error);
/* double: a share of at least 1%. */
int as_positive_share(const char *text, void *value, Error *error);
/* uint64_t: bytes, as in "1.5G". */
int as_size(const char *text, void *value, Error *error);
/* usec_t: "15min", or "0". The unit M is minutes, with a warning. */
int as_duration(const char *text, void *value, Error *error);
/* usec_t: a duration in which M is months. */
int as_long_duration(const char *text, void *value, Error *error);
/* usec_t: a duration of at least 1ms. */
int as_positive_duration(const char *text, void *value, Error *error);
/* char *: any text. */
int as_text(const char *text, void *value, Error *error);
/* char *: a list of words, which is kept in lower case with single spaces between them. */
int as_words(const char *text, void *value, Error *error);
/* char *: an absolute path. */
int as_path(const char *text, void *value, Error *error);
/* char *: a command line, as base/command-line.h describes it. */
int as_command(const char *text, void *value, Error *error);
