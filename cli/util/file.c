/* SPDX-License-Identifier: LGPL-2.1-or-later */

/* Opens, closes and compares the files that commands write. */

#include "cli/util/file.h"

#include <errno.h>
#include <stdio.h>
#include <sys/stat.h>

static int output_error(const char *path, Error *error) {
        return error_set(error, -EIO, "%s can't be written: %s.", path, strerror(errno));
}

int output_open(const char *path, FILE **ret, Error *error) {
        FILE *file = fopen(path, "we");

        if (!file)
                return output_error(path, error);
        *ret = file;
        return 0;
}

int output_close(const char *path, FILE *file, Error *error) {
        bool failed = file && ferror(file);

        return file && (fclose(file) != 0 || failed) ? output_error(path, error) : 0;
}

bool is_same_file(const char *a, const char *b) {
        struct stat first, second;

        return a && b && stat(a, &first) == 0 && stat(streq(b, "-") ? "/dev/stdin" : b, &second) == 0 &&
               S_ISREG(first.st_mode) && first.st_dev == second.st_dev && first.st_ino == second.st_ino;
}
