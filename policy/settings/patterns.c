/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* Splits a list of shell patterns, and matches a name against each. */

#include "policy/settings/patterns.h"

#include <fnmatch.h>
#include <glib.h>

#include "base/record.h"
#include "base/text.h"

#define SPACES " \t"
#define PUNCTUATION ",;"

/* Returns the first of `separators` that is outside quotes, outside a set such as [a,b], and not after a
 * backslash. Returns the end of the text if there is none. */
static const char *find_separator(const char *text, const char *separators) {
        const char *c = text;

        for (; *c && !strchr(separators, *c); c++) {
                bool starts_word = c == text || strchr(SPACES PUNCTUATION, c[-1]);

                if (*c == '\\' && c[1])
                        c++;
                else if (*c == '[')
                        c = strchr(c, ']') ?: c;
                else if ((*c == '"' || *c == '\'') && starts_word)
                        c = strchr(c + 1, *c) ?: c;
        }
        return c;
}

/* Returns the parts, without the spaces around them. */
static GPtrArray *split(const char *text, const char *separators) {
        GPtrArray *parts = g_ptr_array_new_with_free_func(g_free);

        while (*(text += strspn(text, separators))) {
                const char *end = find_separator(text, separators);

                g_ptr_array_add(parts, g_strstrip(g_strndup(text, (size_t) (end - text))));
                text = end;
        }
        return parts;
}

/* A name such as "db[1]" is matched by its own text too. */
static bool matches_one(const char *pattern, const char *name) {
        return streq(pattern, name) || fnmatch(pattern, name, 0) == 0;
}

static bool matches_any(const GPtrArray *patterns, const char *name) {
        LIST_FOREACH(const char, pattern, patterns) {
                _cleanup_free_ char *unquoted = text_unquote(pattern);

                if (!isempty(unquoted) && matches_one(unquoted, name))
                        return true;
        }
        return false;
}

/* "Windows *" is one pattern with a space in it. Read as two, it would match every name. */
static bool has_bare_wildcard(const GPtrArray *words) {
        LIST_FOREACH(const char, word, words)
                if (!word[strspn(word, "*?")])
                        return true;
        return false;
}

bool patterns_match(const char *list, const char *name) {
        if (matches_one(list, name))
                return true;

        g_autoptr(GPtrArray) parts = split(list, PUNCTUATION);
        LIST_FOREACH(const char, part, parts) {
                g_autoptr(GPtrArray) words = split(part, SPACES);

                if (!has_bare_wildcard(words) && matches_any(words, name))
                        return true;
        }
        return matches_any(parts, name);
}

static bool has_unquoted(const char *list, const char *text) {
        const char first[] = { text[0], 0 };

        if (!strchr(list, text[0]))
                return false;
        for (const char *c = find_separator(list, first); *c; c = find_separator(c + 1, first))
                if (g_ascii_strncasecmp(c, text, strlen(text)) == 0)
                        return true;
        return false;
}

static const char *find_mistake(const char *list) {
        static const struct {
                const char *signs[5], *advice;
        } mistakes[] = {
                { { "[VM " }, "is read as one header; list the names in one, as in [VM db-1 db-2]" },
                { { "|" }, "takes '|' as part of a name; list names as in [VM db-1 db-2]" },
                { { "{" }, "takes braces as part of a name; write [VM db-1 db-2] or [VM db-[12]]" },
                { { "\u201c", "\u201d", "\u201e", "\u2018", "\u00ab" },
                  "takes typographic quotes as part of a name; write straight ones, as in [VM \"my vm\"]" },
        };

        for (size_t i = 0; i < ELEMENTSOF(mistakes); i++)
                for (size_t j = 0; j < ELEMENTSOF(mistakes[i].signs) && mistakes[i].signs[j]; j++)
                        if (has_unquoted(list, mistakes[i].signs[j]))
                                return mistakes[i].advice;
        if (!list[strspn(list, SPACES PUNCTUATION "\"'")])
                return "names no VM; write a name, or [VM] for all";
        if (has_unquoted(strrchr(list, ']') ?: list, "["))
                return "lacks a ']'; close each set, and put no space before a ';', as in [VM db-[12]; web]";
        return NULL;
}

bool patterns_look_mistaken(const char *list, Error *warning) {
        const char *advice = find_mistake(list);

        if (advice)
                error_format(warning, "%s.", advice);
        return advice;
}
