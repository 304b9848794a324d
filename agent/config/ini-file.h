/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

/* Reads an INI file as people save and type them: any line ending, a byte-order mark, UTF-16, indentation,
 * comments after a value, quotes around one, and lines of any length that a backslash may continue. */

#include "base/error.h"

/* `key` is NULL for a section's header, and `section` is empty before the first. A failure ends the reading,
 * and "FILE:LINE: " is put before its message. */
typedef int (*IniHandler)(
        void *userdata, const char *section, const char *key, const char *value, Error *error);

/* Returns -ENOENT only if there is no such file. */
int ini_file_read(const char *path, IniHandler handler, void *userdata, Error *error);
