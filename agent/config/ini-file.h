/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

/* Reads an INI file as people save and type them: any line ending, a byte-order mark, UTF-16, indentation,
 * comments after a value, quotes around one, and lines of any length that a backslash may continue. */

#include "base/error.h"

typedef struct IniCallbacks {
        /* Called for each header and assignment, in the file's order. `key` is NULL for a header, and
         * `section` is empty before the first. Returning -errno ends the reading, and returning
         * more than 0 logs `error` as a warning. */
        int (*on_line)(
                void *userdata, const char *section, const char *key, const char *value, Error *error);
        /* Returns whether the key's value is a command line. That is quoted as in a shell, and is passed on
         * with all its quotes. */
        bool (*is_command)(const char *key);
} IniCallbacks;

/* Returns -ENOENT if there is no such file, another -errno if it can't be read, and -EINVAL for a wrong
 * line, with a message that starts "FILE:LINE: ". */
int ini_file_read(const char *path, const IniCallbacks *callbacks, void *userdata, Error *error);
