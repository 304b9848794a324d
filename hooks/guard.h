/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

/* The hook's side of the guards. At "prepare" it sends the agent one datagram: a letter for the kind of
 * start, and the domain's XML. The answer is the reason for a refusal, or empty. The socket exists only
 * while a guard is on, and anything but a prompt refusal lets the start through. Needs libc alone. */

#include "base/macro.h"

#define GUARD_DIRECTORY RUNSTATEDIR "/larsd"
#define GUARD_SOCKET "guard"

enum {
        GUARD_START = 's',
        GUARD_RESTORE = 'r',
        GUARD_QUESTION_BYTES_MAX = 384 * 1024, /* within the send buffer that Linux grants anyone */
        GUARD_ANSWER_BYTES = 1024,
        GUARD_PATIENCE_MSEC = 500,
};

/* Call it for every operation: "prepare" looks the same for an incoming migration, which only the operation
 * before it gives away. If the start is refused, this says why on standard error, and returns false. */
bool guard_allows(const char *directory, const char *name, const char *operation);
