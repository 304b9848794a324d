/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

/* Turns a file's bytes into text, however an editor or a spreadsheet has saved it. */

#include <glib.h>

#include "base/error.h"

/* Returns whether the bytes, which a NUL follows, begin with a byte-order mark of UTF-16. */
bool text_is_utf16(const char *bytes);

/* Converts `size` bytes, which a NUL follows, to UTF-8 if they are UTF-16, and then frees and replaces
 * *bytes. Other text stays as it is. Returns -EILSEQ for what isn't text. The caller frees *bytes either
 * way. */
int text_decode(char **bytes, size_t size);

/* Reads and decodes a file of at most 1 MiB. The text has plain spaces, '\n' between lines and no byte-order
 * mark. Returns -errno, which is -EINVAL for what isn't text. */
int text_file_read(const char *path, GString **ret_text, Error *error);
