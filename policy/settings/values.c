/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* Parsers for the types of value that several configuration keys have. */

#include "policy/settings/values.h"

#include <errno.h>
#include <glib.h>

#include "base/alloc.h"
#include "base/command-line.h"
#include "base/text.h"
#include "base/units.h"
#include "policy/settings/key.h"

/* Far above any real count, and far below where sums of counts overflow. */
#define COUNT_MAX 100000
/* In one list. It bounds the size of the settings that travel with a VM. */
#define WORDS_MAX 64

int as_boolean(const char *text, void *value, Error *error) {
        return parse_boolean(text, value, error);
}

static int parse_u32(const char *text, uint32_t minimum, uint32_t maximum, uint32_t *ret, Error *error) {
        uint64_t number;

        int r = parse_unsigned(text, minimum, maximum, &number, error);
        if (r < 0)
                return r;
        *ret = (uint32_t) number;
        return 0;
}

int as_number(const char *text, void *value, Error *error) {
        return parse_u32(text, 0, COUNT_MAX, value, error);
}

int as_count(const char *text, void *value, Error *error) {
        return parse_u32(text, 1, COUNT_MAX, value, error);
}

int as_port(const char *text, void *value, Error *error) {
        return parse_u32(text, 1, UINT16_MAX, value, error);
}

int as_share(const char *text, void *value, Error *error) {
        return parse_share(text, value, error);
}

int as_positive_share(const char *text, void *value, Error *error) {
        double share;

        int r = parse_share(text, &share, error);
        if (r < 0)
                return r;
        if (share < 0.01)
                return error_set(error, -EINVAL, "%s is too little; write 1%% or more.", text);
        *(double *) value = share;
        return 0;
}

int as_size(const char *text, void *value, Error *error) {
        return parse_size(text, value, error);
}

int as_duration(const char *text, void *value, Error *error) {
        int r = parse_duration(text, value, error);
        if (r < 0)
                return r;
        return duration_is_ambiguous(text, error) ? VALUE_WARNING : 0;
}

int as_long_duration(const char *text, void *value, Error *error) {
        return parse_long_duration(text, value, error);
}

int as_positive_duration(const char *text, void *value, Error *error) {
        usec_t usec;

        int r = as_duration(text, &usec, error);
        if (r < 0)
                return r;
        if (usec < USEC_PER_MSEC)
                return error_set(error, -EINVAL, "%s is too short; write 1ms or more.", text);
        *(usec_t *) value = usec;
        return r;
}

int as_text(const char *text, void *value, _unused_ Error *error) {
        set_string(value, isempty(text) ? NULL : text);
        return 0;
}

int as_words(const char *text, void *value, Error *error) {
        g_autofree char *lower = g_ascii_strdown(text, -1);
        g_auto(GStrv) words = g_strsplit_set(lower, WORD_SEPARATORS, -1);
        g_autoptr(GString) joined = g_string_new(NULL);
        size_t count = 0;

        for (char **word = words; *word; word++)
                if (!isempty(*word))
                        g_string_append_printf(joined, count++ > 0 ? " %s" : "%s", *word);
        if (count > WORDS_MAX)
                return error_set(
                        error, -EINVAL, "%.40s... has %zu words; the limit is %d.", text, count, WORDS_MAX);
        return as_text(joined->str, value, error);
}

int as_path(const char *text, void *value, Error *error) {
        if (!isempty(text) && text[0] != '/')
                return error_set(error, -EINVAL, "%s is not an absolute path; start it with a slash.", text);
        return as_text(text, value, error);
}

int as_command(const char *text, void *value, Error *error) {
        _cleanup_free_ char *unquoted = text_unquote(text);

        if (isempty(unquoted))
                return as_text("", value, error);

        int r = command_line_check(text, error);
        return r < 0 ? r : as_text(text, value, error);
}
