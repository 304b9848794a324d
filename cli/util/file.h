/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

/* The files that a command writes, such as a report. */

#include <stdio.h>

#include "base/error.h"

DEFINE_CLEANUP(FILE *, fclose)

/* Creates or truncates the file, and returns 0 or -EIO. Call it before any long work, so that a wrong
 * path shows at once. */
int output_open(const char *path, FILE **ret, Error *error);
/* Closes the file, which may be NULL. Returns -EIO if that or any earlier write failed, or else 0. */
int output_close(const char *path, FILE *file, Error *error);

/* Returns whether both paths name one regular file. Either may be NULL, and `b` may be "-" for standard
 * input. */
bool is_same_file(const char *a, const char *b);
