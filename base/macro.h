/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

/* Small helpers that need libc alone, so that the hook can use them too. */

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

#define _cleanup_(function) __attribute__((cleanup(function)))
#define _printf_(format_index, first_index) __attribute__((format(printf, format_index, first_index)))
#define _unused_ __attribute__((unused))

#define ELEMENTSOF(array) (sizeof(array) / sizeof((array)[0]))

/* Evaluates to the pointer and sets its variable to NULL, so that the variable's cleanup frees nothing. */
#define TAKE_PTR(pointer)                           \
        ({                                          \
                typeof(pointer) taken_ = (pointer); \
                (pointer) = NULL;                   \
                taken_;                             \
        })

/* Defines FUNCTIONp, for use in _cleanup_(). */
#define DEFINE_CLEANUP(type, function)                  \
        static inline void function##p(type *pointer) { \
                if (*pointer)                           \
                        function(*pointer);             \
        }

static inline void freep(void *pointer) {
        free(*(void **) pointer);
}
#define _cleanup_free_ _cleanup_(freep)

/* Throughout larsd, a NULL string and an empty one mean the same. */
static inline const char *strempty(const char *text) {
        return text ? text : "";
}

static inline bool isempty(const char *text) {
        return !text || !text[0];
}

static inline bool streq(const char *a, const char *b) {
        return strcmp(strempty(a), strempty(b)) == 0;
}
