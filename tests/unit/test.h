/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

/* cmocka, with the headers that it wants before it. */

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "base/macro.h"

#define TEST(name) static void name(_unused_ void **state)

#define assert_near(actual, expected, tolerance)                                                    \
        do {                                                                                        \
                double actual_ = (actual), expected_ = (expected), tolerance_ = (tolerance);        \
                if (!(actual_ >= expected_ - tolerance_ && actual_ <= expected_ + tolerance_))      \
                        fail_msg("%s is %g, not %g ± %g", #actual, actual_, expected_, tolerance_); \
        } while (0)

#define assert_contains(text, part)                                               \
        do {                                                                      \
                const char *text_ = strempty(text), *part_ = (part);              \
                if (!strstr(text_, part_))                                        \
                        fail_msg("\"%s\" does not contain \"%s\"", text_, part_); \
        } while (0)
