/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* Splits a command line into words, with GLib's shell parser. */

#include "base/command-line.h"

#include <errno.h>
#include <glib.h>

#include "base/text.h"

static int split(const char *line, char ***ret_words, Error *error) {
        g_auto(GStrv) words = NULL;

        if (!g_shell_parse_argv(strempty(line), NULL, &words, NULL))
                return error_set(error, -EINVAL, "%s is not a command; check its quotes.", strempty(line));
        if (words[0][0] != '/')
                return error_set(
                        error, -EINVAL, "%s is not an absolute path; start it with a slash.", words[0]);
        *ret_words = TAKE_PTR(words);
        return 0;
}

int command_line_check(const char *line, Error *error) {
        _cleanup_free_ char *unquoted = text_unquote(strempty(line));
        g_auto(GStrv) words = NULL;

        return split(line, &words, NULL) >= 0 ? 0 : split(unquoted, &words, error);
}

static bool names_a_file(char **words) {
        return words && g_file_test(words[0], G_FILE_TEST_IS_REGULAR);
}

int command_line_split(const char *line, char ***ret_words, Error *error) {
        _cleanup_free_ char *unquoted = text_unquote(strempty(line));
        g_auto(GStrv) words = NULL, unquoted_words = NULL;

        if (split(line, &words, NULL) < 0)
                return split(unquoted, ret_words, error);

        (void) split(unquoted, &unquoted_words, NULL);
        *ret_words = !names_a_file(words) && names_a_file(unquoted_words) ? TAKE_PTR(unquoted_words)
                                                                          : TAKE_PTR(words);
        return 0;
}
