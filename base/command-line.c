/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* Splits a command line into words, with GLib's shell parser. */

#include "base/command-line.h"

#include <errno.h>
#include <glib.h>

int command_line_split(const char *line, char ***ret_words, Error *error) {
        g_auto(GStrv) words = NULL;

        if (!g_shell_parse_argv(strempty(line), NULL, &words, NULL))
                return error_set(error, -EINVAL, "%s is not a command; check its quotes.", strempty(line));
        if (words[0][0] != '/')
                return error_set(
                        error, -EINVAL, "%s is not an absolute path; start it with a slash.", words[0]);
        *ret_words = TAKE_PTR(words);
        return 0;
}
