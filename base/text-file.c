/* SPDX-License-Identifier: LGPL-2.1-or-later */

/* Decodes text, and reads small text files. */

#include "base/text-file.h"

#include <errno.h>
#include <stdio.h>

#include "base/alloc.h"
#include "base/units.h"

/* Room for the names of some ten thousand hosts. */
#define FILE_BYTES_MAX (1024 * 1024)

bool text_is_utf16(const char *bytes) {
        return g_str_has_prefix(bytes, "\xff\xfe") || g_str_has_prefix(bytes, "\xfe\xff");
}

int text_decode(char **bytes, size_t size) {
        if (text_is_utf16(*bytes)) {
                g_autofree char *utf16 = *bytes;

                *bytes = g_convert(utf16, (gssize) size, "UTF-8", "UTF-16", NULL, &size, NULL);
        }
        return *bytes && strlen(*bytes) == size ? 0 : -EILSEQ;
}

/* The buffer grows with the file. One of the limit's size would stay in a daemon's heap once it is freed. */
static int read_bytes(const char *path, char **ret_bytes, size_t *ret_size) {
        FILE *file = fopen(path, "re");
        if (!file)
                return -errno;

        g_autoptr(GString) bytes = g_string_new(NULL);
        char chunk[BUFSIZ];
        while (bytes->len <= FILE_BYTES_MAX && !feof(file) && !ferror(file))
                g_string_append_len(bytes, chunk, (gssize) fread(chunk, 1, sizeof chunk, file));

        int r = ferror(file) ? -errno : 0;
        (void) fclose(file);
        if (r < 0)
                return r;
        if (bytes->len > FILE_BYTES_MAX)
                return -EFBIG;

        *ret_size = bytes->len;
        *ret_bytes = g_string_free(TAKE_PTR(bytes), false);
        return 0;
}

/* In one pass, since g_string_replace() moves the rest of the text for each match. */
static GString *tidy_text(const char *bytes) {
        static const char *const changes[][2] = {
                { "\xef\xbb\xbf", "" },
                { "\xc2\xa0", " " },
                { "\r\n", "\n" },
                { "\r", "\n" },
        };
        GString *text = g_string_new(NULL);

        while (*bytes) {
                size_t i = 0;

                while (i < ELEMENTSOF(changes) &&
                       (*bytes != changes[i][0][0] ||
                        strncmp(bytes, changes[i][0], strlen(changes[i][0])) != 0))
                        i++;
                if (i < ELEMENTSOF(changes)) {
                        g_string_append(text, changes[i][1]);
                        bytes += strlen(changes[i][0]);
                } else
                        g_string_append_c(text, *bytes++);
        }
        return text;
}

int text_file_read(const char *path, GString **ret_text, Error *error) {
        g_autofree char *bytes = NULL;
        size_t size = 0;

        int r = read_bytes(path, &bytes, &size);
        if (r == -EFBIG)
                return error_set(error,
                                 r,
                                 "%s is larger than %s, which is the limit.",
                                 path,
                                 FORMAT_SIZE(FILE_BYTES_MAX));
        if (r < 0)
                return error_set(error, r, "Cannot read %s: %s.", path, g_strerror(-r));

        if (text_decode(&bytes, size) < 0)
                return error_set(error, -EINVAL, "%s is not text. Save it as UTF-8.", path);

        *ret_text = tidy_text(bytes);
        return 0;
}
