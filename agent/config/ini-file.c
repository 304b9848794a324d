/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* Reads an INI file with GKeyFile.
 *
 * GKeyFile is given one line at a time, because it would merge repeated keys and sections, whose order
 * matters here, and because it reports no line numbers. What it doesn't know of systemd's style is dealt
 * with first: continued lines are joined, comments after a value are dropped, and the characters that it
 * reserves are escaped. */

#include "agent/config/ini-file.h"

#include <errno.h>
#include <glib.h>

#include "base/alloc.h"
#include "base/log.h"
#include "base/text-file.h"
#include "base/text.h"

/* GKeyFile wants a section above any assignment. No line can name this one, since '%' is escaped. */
#define PLACEHOLDER_SECTION "%"

typedef struct IniReader {
        const IniCallbacks *callbacks;
        void *userdata;
        char *section;           /* the latest header's name */
        bool bracket_in_comment; /* the latest line's comment holds a ']' */
} IniReader;

/* --- From the file's lines to GKeyFile's --- */

/* In a command every quote counts, as in a shell. Elsewhere a single quote within a word is an apostrophe.
 */
static bool opens_quote(const char *line, const char *c, bool is_command) {
        return *c == '"' || (*c == '\'' && (is_command || c == line || strchr(" \t=:,;", c[-1])));
}

/* Returns where the line's comment starts, or NULL. That is at a '#' or ';' that starts the line or follows
 * a space, outside quotes. *quote is the quote that is open, or 0, and is carried from line to continued
 * line. */
static char *find_comment(char *line, bool is_command, char *quote) {
        char *in_open_quote = NULL;

        for (char *c = line; *c; c++) {
                if ((*c == '#' || *c == ';') && (c == line || g_ascii_isspace(c[-1]))) {
                        if (!*quote)
                                return c;
                        in_open_quote = in_open_quote ?: c;
                } else if (is_command && *quote != '\'' && *c == '\\' && c[1])
                        c++;
                else if (*c == *quote) {
                        *quote = 0;
                        in_open_quote = NULL;
                } else if (!*quote && opens_quote(line, c, is_command))
                        *quote = *c;
        }
        /* A quote that is not closed hides no comment, unless the line goes on. */
        return g_str_has_suffix(line, "\\") ? NULL : in_open_quote;
}

/* Returns a line joined with those that continue it, without comments. Advances *index past them. */
static char *join_lines(IniReader *reader, char **lines, size_t *index) {
        const char *first = g_strchug(lines[*index]);
        g_autofree char *first_word = g_strndup(first, strcspn(first, " \t=:\\"));
        bool is_command = reader->callbacks->is_command(first_word);
        GString *joined = g_string_new(NULL);
        char quote = 0;

        while (lines[*index]) {
                char *line = g_strstrip(lines[(*index)++]);

                if (joined->len > 0 && (line[0] == '#' || line[0] == ';'))
                        continue;

                char *comment = find_comment(line, is_command, &quote);
                reader->bracket_in_comment = comment && strchr(comment, ']');
                if (comment)
                        *comment = 0;
                g_string_append(joined, g_strchomp(line));
                if (joined->len == 0 || joined->str[joined->len - 1] != '\\')
                        break;
                joined->str[joined->len - 1] = ' ';
        }
        return g_strstrip(g_string_free(joined, false));
}

/* Returns the line as a key file of its own. GKeyFile allows no bracket or tab within a name, as in
 * [VM db-[0-9]], so those are percent-encoded. It also takes only '=' after a key, where ':' is allowed
 * here. */
static GString *to_key_file(const char *line) {
        GString *text = g_string_new("[" PLACEHOLDER_SECTION "]\n");
        bool is_header = line[0] == '[';
        const char *separator = is_header ? NULL : strpbrk(line, "=:");

        /* GKeyFile refuses an empty name, and has its own use for Encoding=. A space before the name, which
         * unescape() strips, leaves both for the caller to judge. */
        g_string_append(text, is_header ? "[%20" : "%20");
        for (const char *c = line + is_header; *c; c++) {
                bool is_inner_bracket = (*c == '[' || *c == ']') && c > line && c[1];

                if (is_inner_bracket || *c == '%' || g_ascii_iscntrl(*c))
                        g_string_append_printf(text, "%%%02X", (unsigned) *c);
                else
                        g_string_append_c(text, c == separator ? '=' : *c);
        }
        return text;
}

/* Returns a name or a value from GKeyFile as the file spells it. Free it with g_free(). */
static char *unescape(const char *text) {
        return g_strstrip(g_uri_unescape_string(text, NULL));
}

/* --- Reading --- */

static int refuse_line(const IniReader *reader, const char *line, Error *error) {
        if (line[0] == '[' && !strchr(line, ']') && reader->bracket_in_comment)
                return error_set(error,
                                 -EINVAL,
                                 "%s is cut short, since a ';' or '#' after a space starts a comment; "
                                 "remove that space, or put the name in quotes.",
                                 line);
        if (line[0] == '[' && !g_str_has_suffix(line, "]"))
                return error_set(error,
                                 -EINVAL,
                                 "%s does not end with ']'; write a section's header as [Name], on a line "
                                 "of its own.",
                                 line);
        return error_set(error,
                         -EINVAL,
                         "%s is not an assignment; write Key=value, or end the line before with a "
                         "backslash to continue it.",
                         line);
}

static int read_line(IniReader *reader, const char *line, Error *error) {
        if (!g_utf8_validate(line, -1, NULL))
                return error_set(error, -EINVAL, "%s is not UTF-8; save the file as UTF-8.", line);

        g_autoptr(GString) text = to_key_file(line);
        g_autoptr(GKeyFile) file = g_key_file_new();
        if (!g_key_file_load_from_data(file, text->str, text->len, G_KEY_FILE_NONE, NULL))
                return refuse_line(reader, line, error);

        g_auto(GStrv) sections = g_key_file_get_groups(file, NULL);
        if (sections[1]) {
                g_free(reader->section);
                reader->section = unescape(sections[1]);
                return reader->callbacks->on_line(reader->userdata, reader->section, NULL, NULL, error);
        }

        g_auto(GStrv) keys = g_key_file_get_keys(file, PLACEHOLDER_SECTION, NULL, NULL);
        if (!keys[0])
                return 0;

        g_autofree char *escaped = g_key_file_get_value(file, PLACEHOLDER_SECTION, keys[0], NULL);
        g_autofree char *key = unescape(keys[0]), *value = unescape(escaped);
        _cleanup_free_ char *plain =
                reader->callbacks->is_command(key) ? xstrdup(value) : text_unquote(value);
        return reader->callbacks->on_line(reader->userdata, strempty(reader->section), key, plain, error);
}

int ini_file_read(const char *path, const IniCallbacks *callbacks, void *userdata, Error *error) {
        g_autoptr(GString) text = NULL;

        int r = text_file_read(path, &text, error);
        if (r < 0)
                return r;

        g_auto(GStrv) lines = g_strsplit_set(text->str, "\n", -1);
        IniReader reader = { callbacks, userdata };

        for (size_t index = 0; lines[index] && r >= 0;) {
                size_t number = index + 1;
                g_autofree char *line = join_lines(&reader, lines, &index);
                Error cause;

                int result = isempty(line) ? 0 : read_line(&reader, line, &cause);
                if (result < 0)
                        r = error_set(error, -EINVAL, "%s:%zu: %s", path, number, cause.message);
                else if (result > 0)
                        log_warning("%s:%zu: %s", path, number, cause.message);
        }
        g_free(reader.section);
        return r;
}
