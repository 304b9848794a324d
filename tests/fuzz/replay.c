/* SPDX-License-Identifier: LGPL-2.1-or-later */

/* Stands in for libFuzzer, so that the targets run with any compiler: gives a target each of its seeds,
 * whole and cut short at every length. */

#include <errno.h>
#include <glib.h>
#include <stdio.h>

#include "tests/fuzz/fuzz.h"

static void replay(const char *directory, const char *name) {
        g_autofree char *path = g_build_filename(directory, name, NULL), *seed = NULL;
        size_t size;

        fprintf(stderr, "%s\n", path);
        g_assert_true(g_file_get_contents(path, &seed, &size, NULL));
        for (size_t length = 0; length <= size; length++) {
                /* A copy of the exact size lets ASan see a read past its end. */
                g_autofree uint8_t *input = g_memdup2(seed, length);

                LLVMFuzzerTestOneInput(input ?: (const uint8_t *) "", length);
        }
}

int main(void) {
        const char *target = program_invocation_short_name + strlen("fuzz-");
        g_autofree char *directory =
                g_build_filename(g_getenv("srcdir") ?: ".", "tests/fuzz/seeds", target, NULL);
        g_autoptr(GDir) listing = g_dir_open(directory, 0, NULL);
        size_t n_seeds = 0;

        for (const char *name; listing && (name = g_dir_read_name(listing)); n_seeds++)
                replay(directory, name);
        if (n_seeds == 0)
                fprintf(stderr, "%s has no seeds.\n", directory);
        return n_seeds == 0;
}
