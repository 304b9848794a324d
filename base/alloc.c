/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* Allocation that ends the process when memory runs out. */

#include "base/alloc.h"

#include <stdarg.h>
#include <stdio.h>

void *must_have(void *memory) {
        if (!memory) {
                (void) fputs("Out of memory.\n", stderr);
                abort();
        }
        return memory;
}

void *xcalloc(size_t count, size_t size) {
        return must_have(calloc(count > 0 ? count : 1, size));
}

char *xstrdup(const char *text) {
        return text ? must_have(strdup(text)) : NULL;
}

char *xasprintf(const char *format, ...) {
        char *text;
        va_list arguments;

        va_start(arguments, format);
        int r = vasprintf(&text, format, arguments);
        va_end(arguments);
        return must_have(r < 0 ? NULL : text);
}

void set_string(char **field, const char *text) {
        char *copy = xstrdup(text);

        free(*field);
        *field = copy;
}
