/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

/* Times of the week, as MoveWindows= gives them: "Mon-Fri 22:00-06:00, Sat-Sun". A window belongs to the day
 * on which it opens. */

#include "base/units.h"

/* Gives how long it is from `local_usec`, which counts from 1970 in local time, until a window is open: 0
 * within one, and for an empty text. A message starts with the text, as those of base/units.h do. */
int windows_wait(const char *text, usec_t local_usec, usec_t *ret_wait_usec, Error *error);
