/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

/* The hook's side of the guards. At "prepare" it sends the agent one datagram: a letter for the kind of
 * start, and the domain's XML. The answer is the reason for a refusal, or empty. The socket exists only
 * while a guard is on, and anything but a prompt refusal lets the start through. Needs libc alone.
 *
 * A VM that is being moved from this host has a mark, a file named after its UUID. Its start is asked about
 * at another socket, and needs the agent's consent. That keeps libvirt from starting it at a boot, without a
 * change to the VM's autostart. */

#include "base/macro.h"

#define GUARD_DIRECTORY RUNSTATEDIR "/larsd"
#define GUARD_SOCKET "guard"
#define LEAVING_SOCKET "leaving"
#define MOVE_MARKS_DIRECTORY LOCALSTATEDIR "/lib/larsd/moves"
#define LEAVING_SUFFIX ".leaving"

enum {
        GUARD_START = 's',
        GUARD_RESTORE = 'r',
        GUARD_QUESTION_BYTES_MAX = 384 * 1024, /* within the send buffer that Linux grants anyone */
        GUARD_ANSWER_BYTES = 1024,
        GUARD_PATIENCE_MSEC = 500,
        LEAVING_PATIENCE_MSEC = 10000,
};

/* Call it for every operation: "prepare" looks the same for an incoming migration, which only the operation
 * before it gives away. If the start is refused, this says why on standard error, and returns false. */
bool guard_allows(const char *directory, const char *marks, const char *name, const char *operation);
