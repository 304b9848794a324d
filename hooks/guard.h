/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

/* The hook's side of the guards. At "prepare" it sends the agent one datagram: a letter for the kind of
 * start, and the domain's XML. The answer is the reason for a refusal, or empty. The socket exists only
 * while a guard is on, and anything but a prompt refusal lets the start through. Needs libc alone.
 *
 * A VM that is being moved from this host has a mark, a file named after its UUID. Its start is asked about
 * at another socket, and needs the agent's consent. That keeps libvirt from starting it at a boot, without a
 * change to the VM's autostart.
 *
 * A VM that was or may have been recovered on another host is held: its start needs the agent's consent at a
 * third socket. That goes for a VM that has the mark of a recovery. While the guard has the mark that it is
 * strict and this boot lacks the mark that it is cleared, it goes for every VM that another host could have
 * started. The hook notes a start that it has held, for the agent to make up later. */

#include "base/macro.h"
#include "hooks/hook.h"

#define GUARD_DIRECTORY RUNSTATEDIR "/larsd"
#define GUARD_SOCKET "guard"
#define LEAVING_SOCKET "leaving"
#define HELD_SOCKET "held"

#define GUARD_STATE_DIRECTORY LOCALSTATEDIR "/lib/larsd"
#define MOVE_MARKS_DIRECTORY GUARD_STATE_DIRECTORY "/moves"
#define LEAVING_SUFFIX ".leaving"
#define RECOVERED_MARKS_DIRECTORY GUARD_STATE_DIRECTORY "/recovered"
#define STRICT_MARK GUARD_STATE_DIRECTORY "/strict"

/* This one lasts for a boot, whereas GUARD_DIRECTORY goes whenever the agent stops. */
#define GUARD_BOOT_DIRECTORY RUNSTATEDIR "/larsd-guard"
#define CLEARED_MARK "cleared"
#define HELD_SUFFIX ".held"

enum {
        GUARD_START = 's',
        GUARD_RESTORE = 'r',
        GUARD_QUESTION_BYTES_MAX = 384 * 1024, /* within the send buffer that Linux grants anyone */
        GUARD_ANSWER_BYTES = 1024,
        GUARD_PATIENCE_MSEC = 500,
        CONSENT_PATIENCE_MSEC = 10000,
};

/* Call it for every operation: "prepare" looks the same for an incoming migration, which only the operation
 * before it gives away. If the start is refused, this says why on standard error, and returns false. */
bool guard_allows(const HookPaths *paths, const char *name, const char *operation);
