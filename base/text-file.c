/* SPDX-License-Identifier: LGPL-2.1-or-later */
#include "base/text-file.h"

#include <errno.h>
#include <stdio.h>

#include "base/alloc.h"

/* Room for the names of some ten thousand hosts. */
#define FILE_BYTES_MAX (1024 * 1024)

static int read_bytes(const char *path, char *buffer, size_t *ret_size) {
        FILE *file = fopen(path, "re");
        if (!file)
                return -errno;

        *ret_size = fread(buffer, 1, FILE_BYTES_MAX + 1, file);
        int r = ferror(file) ? -errno : 0;
        (void) fclose(file);
        return r == 0 && *ret_size > FILE_BYTES_MAX ? -EFBIG : r;
}

int text_file_read(const char *path, GString **ret_text, Error *error) {
        _cleanup_free_ char *bytes = new0(char, FILE_BYTES_MAX + 2);
        size_t size = 0;

        int r = read_bytes(path, bytes, &size);
        if (r < 0)
                return error_set(error, r, "Cannot read %s: %s.", path, g_strerror(-r));

        if (g_str_has_prefix(bytes, "\xff\xfe") || g_str_has_prefix(bytes, "\xfe\xff")) {
                g_autofree char *converted =
                        g_convert(bytes, (gssize) size, "UTF-8", "UTF-16", NULL, &size, NULL);
                set_string(&bytes, converted);
        }
        if (!bytes || strlen(bytes) != size)
                return error_set(error, -EINVAL, "%s is not text. Save it as UTF-8.", path);

        GString *text = g_string_new(bytes);
        g_string_replace(text, "\xef\xbb\xbf", "", 0);
        g_string_replace(text, "\xc2\xa0", " ", 0);
        g_string_replace(text, "\r\n", "\n", 0);
        g_strdelimit(text->str, "\r", '\n');
        *ret_text = text;
        return 0;
}
