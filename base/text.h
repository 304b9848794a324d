/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

/* Small functions on strings: the names of enum values, quotes, UTF-8, hashing and spelling distance. */

#include "base/macro.h"

/* The names of an enum's values, as the bus, the store and the configuration spell them. */
typedef struct Names {
        const char *const *names;
        size_t count;
        int unknown; /* what a name from a newer release reads as */
} Names;

/* For an enum whose first value means "unknown", or is the safe one to assume. */
#define DEFINE_NAMES(variable, ...)                                    \
        static const char *const variable##_array[] = { __VA_ARGS__ }; \
        const Names variable = { variable##_array, ELEMENTSOF(variable##_array) }

/* For any other enum that peers send. An unknown name reads as the value after the last, so check such a
 * value before indexing an array with it. */
#define DEFINE_OPEN_NAMES(variable, ...)                               \
        static const char *const variable##_array[] = { __VA_ARGS__ }; \
        const Names variable = { variable##_array,                     \
                                 ELEMENTSOF(variable##_array),         \
                                 ELEMENTSOF(variable##_array) }

/* "unknown" for a value that has no name. */
const char *name_of(const Names *names, int value);

/* Ignores letter case. Returns -EINVAL for an unknown name. */
int value_of(const Names *names, const char *name);
/* The same for a name in a record: an unknown one gives names->unknown, and an empty one 0. */
int value_or_unknown(const Names *names, const char *name);

/* Replaces each byte that isn't part of valid UTF-8 with '?', in place. D-Bus carries nothing else. */
void text_repair_utf8(char *text);

/* Returns a copy of the text, without its first and last character if those are one pair of quotes. */
char *text_unquote(const char *text);

/* Returns whether `word` is one of those in `words`, which has spaces between them and may be NULL. */
bool text_has_word(const char *words, const char *word);

/* Returns a hash: FNV-1a with a final mix. It is the same on every host and in every release. */
uint64_t text_hash(const char *text);

/* Returns how many edits turn one text into the other (the Levenshtein distance), ignoring letter case. */
size_t text_distance(const char *a, const char *b);

/* Returns whether the text is a host name that is safe to put into a URI. */
bool is_host_name(const char *text);
