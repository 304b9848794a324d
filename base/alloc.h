/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

/* Allocation that can't fail. Running out of memory ends the process, as it does in GLib, and the daemon
 * recovers from that as from any crash. So no caller checks the result. Release it with free(). */

#include "base/macro.h"

/* Returns `memory`, which a library has allocated, or ends the process if it is NULL. */
void *must_have(void *memory) __attribute__((returns_nonnull));

/* Returns zeroed memory, even for a count of 0. */
void *xcalloc(size_t count, size_t size) __attribute__((returns_nonnull, malloc));
#define new0(type, count) ((type *) xcalloc((count), sizeof(type)))

/* Returns a copy, or NULL for NULL. */
char *xstrdup(const char *text);
/* Returns a new string, formatted as by printf(). */
char *xasprintf(const char *format, ...) _printf_(1, 2) __attribute__((returns_nonnull));

/* Frees *field and stores a copy of text, which may be NULL or point into *field. */
void set_string(char **field, const char *text);
