/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* Small functions on strings. */

#include "base/text.h"

#include <errno.h>
#include <glib.h>

#include "base/alloc.h"

const char *name_of(const Names *names, int value) {
        if (value < 0 || (size_t) value >= names->count || !names->names[value])
                return "unknown";
        return names->names[value];
}

int value_of(const Names *names, const char *name) {
        for (size_t i = 0; i < names->count; i++)
                if (names->names[i] && g_ascii_strcasecmp(names->names[i], strempty(name)) == 0)
                        return (int) i;
        return -EINVAL;
}

int value_or_unknown(const Names *names, const char *name) {
        int value = isempty(name) ? 0 : value_of(names, name);

        return value >= 0 ? value : names->unknown;
}

void text_repair_utf8(char *text) {
        const char *bad;

        for (const char *rest = text; !g_utf8_validate(rest, -1, &bad); rest = bad)
                text[bad - text] = '?';
}

char *text_unquote(const char *text) {
        size_t length = strlen(text);

        if (length < 2 || !strchr("\"'", text[0]) || strchr(text + 1, text[0]) != text + length - 1)
                return xstrdup(text);
        return must_have(strndup(text + 1, length - 2));
}

bool text_has_word(const char *words, const char *word) {
        g_auto(GStrv) list = g_strsplit(strempty(words), " ", -1);

        return g_strv_contains((const char *const *) list, word);
}

uint64_t text_hash(const char *text) {
        uint64_t hash = UINT64_C(0xcbf29ce484222325);

        for (const char *p = strempty(text); *p; p++)
                hash = (hash ^ (unsigned char) *p) * UINT64_C(0x100000001b3);
        hash = (hash ^ (hash >> 32)) * UINT64_C(0x9e3779b97f4a7c15);
        return hash ^ (hash >> 29);
}

size_t text_distance(const char *a, const char *b) {
        size_t length = strlen(b);
        _cleanup_free_ size_t *row = new0(size_t, length + 1);

        for (size_t j = 0; j <= length; j++)
                row[j] = j;
        for (; *a; a++) {
                size_t diagonal = row[0]++;

                for (size_t j = 1; j <= length; j++) {
                        size_t replaced = diagonal + (g_ascii_tolower(*a) != g_ascii_tolower(b[j - 1]));

                        diagonal = row[j];
                        row[j] = MIN(replaced, MIN(row[j], row[j - 1]) + 1);
                }
        }
        return row[length];
}

#define HOST_NAME_CHARACTERS G_CSET_a_2_z G_CSET_A_2_Z G_CSET_DIGITS "-_."
#define HOST_NAME_BYTES_MAX 253

bool is_host_name(const char *text) {
        return g_ascii_isalnum(text[0]) && !text[strspn(text, HOST_NAME_CHARACTERS)] &&
               strlen(text) <= HOST_NAME_BYTES_MAX;
}
