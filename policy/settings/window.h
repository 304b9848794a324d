/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

/* Times of the week, as MoveWindows= gives them: "Mon-Fri 22:00-06:00, Sat-Sun". A window belongs to the day
 * on which it opens. */

#include "base/units.h"

/* Gives the time from `local_usec` until a window is open: 0 within a window, and for an empty text.
 * `local_usec` counts from 1970 in local time. Returns -EINVAL if the text is wrong, with a message that
 * starts with the text. */
int windows_wait(const char *text, usec_t local_usec, usec_t *ret_wait_usec, Error *error);
