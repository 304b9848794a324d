/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* inih parses the assignments. As distributions build it, it cuts lines at 200 bytes and section names at
 * 50 or at their first ']', and joins an indented line to the one before. So it is fed tidied lines one by
 * one, and headers and the ends of long values are taken from the whole line. */

#include "agent/config/ini-file.h"

#include <errno.h>
#include <glib.h>
#include <ini.h>
#include <stdio.h>

#include "base/alloc.h"
#include "base/text-file.h"

/* Under inih's limit, and far over the longest key. */
#define INIH_LINE_MAX 160

typedef struct Reader {
        IniHandler handler;
        void *userdata;
        Error *error;
        char *section;
        char *line; /* tidied */
        int result;
} Reader;

/* A comment starts a line or follows a space, outside double quotes. */
static char *strip_comment(char *line) {
        bool quoted = false;

        for (char *c = line; *c; c++) {
                if (*c == '"' && (quoted || strchr(c + 1, '"')))
                        quoted = !quoted;
                if (!quoted && (*c == '#' || *c == ';') && (c == line || g_ascii_isspace(c[-1]))) {
                        *c = 0;
                        break;
                }
        }
        return g_strstrip(line);
}

static char *unquote(char *value) {
        size_t length = strlen(value);

        if (length < 2 || !strchr("\"'", value[0]) || strchr(value + 1, value[0]) != value + length - 1)
                return value;
        value[length - 1] = 0;
        return value + 1;
}

static int
on_assignment(void *userdata, _unused_ const char *section, const char *key, _unused_ const char *value) {
        Reader *reader = userdata;
        char *whole_value = unquote(g_strchug(strpbrk(reader->line, "=:") + 1));

        reader->result = reader->handler(
                reader->userdata, strempty(reader->section), key, whole_value, reader->error);
        return true;
}

static int read_header(Reader *reader) {
        char *last = reader->line + strlen(reader->line) - 1;

        if (*last != ']')
                return error_set(reader->error,
                                 -EINVAL,
                                 "%s does not end with ']'; write a section's header as [Name], on a line "
                                 "of its own.",
                                 reader->line);
        *last = 0;
        set_string(&reader->section, g_strstrip(reader->line + 1));
        return reader->handler(reader->userdata, reader->section, NULL, NULL, reader->error);
}

static int read_line(Reader *reader, char *line) {
        char start[INIH_LINE_MAX];

        reader->line = g_strstrip(line);
        if (isempty(line))
                return 0;
        if (!g_utf8_validate(line, -1, NULL))
                return error_set(reader->error, -EINVAL, "%s is not UTF-8; save the file as UTF-8.", line);
        if (line[0] == '[')
                return read_header(reader);

        g_strlcpy(start, line, sizeof start);
        if (ini_parse_string(start, on_assignment, reader) != 0)
                return error_set(reader->error,
                                 -EINVAL,
                                 "%s is not an assignment; write Key=value, or end the line before with a "
                                 "backslash to continue it.",
                                 start);
        return reader->result;
}

/* Joins a line with those that continue it, and advances *index past them. */
static char *join_lines(char **lines, size_t *index) {
        GString *joined = g_string_new(NULL);

        while (lines[*index]) {
                char *line = g_strchug(lines[(*index)++]);

                if (joined->len > 0 && (line[0] == '#' || line[0] == ';'))
                        continue;
                g_string_append(joined, strip_comment(line));
                if (joined->len == 0 || joined->str[joined->len - 1] != '\\')
                        break;
                joined->str[joined->len - 1] = ' ';
        }
        return g_string_free(joined, false);
}

int ini_file_read(const char *path, IniHandler handler, void *userdata, Error *error) {
        g_autoptr(GString) text = NULL;
        Error cause;

        int r = text_file_read(path, &text, error);
        if (r < 0)
                return r;

        g_auto(GStrv) lines = g_strsplit_set(text->str, "\n", -1);
        Reader reader = { handler, userdata, &cause };

        for (size_t index = 0; lines[index] && r >= 0;) {
                size_t number = index + 1;
                g_autofree char *line = join_lines(lines, &index);

                if (read_line(&reader, line) < 0)
                        r = error_set(error, -EINVAL, "%s:%zu: %s", path, number, cause.message);
        }
        free(reader.section);
        return r;
}
