/* SPDX-License-Identifier: LGPL-2.1-or-later */

/* Runs a program with GLib, and turns its standard error into an Error. */

#include "cli/util/subprocess.h"

#include <errno.h>
#include <glib.h>
#include <sys/wait.h>

#include "base/alloc.h"

int subprocess_run(const char *const *argv, char **ret_output, Error *error) {
        g_auto(GStrv) environment = g_environ_setenv(g_get_environ(), "LC_ALL", "C", true);
        g_autofree char *output = NULL, *complaints = NULL;
        g_autoptr(GError) cause = NULL;
        int status;

        if (!g_spawn_sync(NULL,
                          (char **) argv,
                          environment,
                          G_SPAWN_SEARCH_PATH,
                          NULL,
                          NULL,
                          &output,
                          &complaints,
                          &status,
                          &cause))
                return error_set(
                        error, cause->code == G_SPAWN_ERROR_NOENT ? -ENOENT : -EIO, "%s", cause->message);

        if (ret_output)
                *ret_output = xstrdup(output);
        if (WIFEXITED(status) && WEXITSTATUS(status) == 0)
                return 0;

        const char *line = strrchr(g_strstrip(complaints), '\n');
        line = line ? line + 1 : complaints;
        if (g_str_has_prefix(line, "error: "))
                line += strlen("error: ");
        return error_set(error, -EIO, "%s", line);
}
