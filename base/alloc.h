/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

/* Running out of memory ends the process, here as in GLib's containers. That is a crash like any other, from
 * which the journal of moves recovers, so no caller checks an allocation. Release with free(). */

#include "base/macro.h"

/* For what a library has allocated: ends the process if that is NULL. */
void *must_have(void *memory) __attribute__((returns_nonnull));

void *xcalloc(size_t count, size_t size) __attribute__((returns_nonnull, malloc));
#define new0(type, count) ((type *) xcalloc((count), sizeof(type)))

/* NULL gives NULL. */
char *xstrdup(const char *text);
char *xasprintf(const char *format, ...) _printf_(1, 2) __attribute__((returns_nonnull));

/* Frees *field and stores a copy of text, which may be NULL or point into *field. */
void set_string(char **field, const char *text);
