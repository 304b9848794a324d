/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

/* The part that copied disks play in a move: their size beforehand, the space for them on the target, and
 * the bytes that they took. */

#include "policy/core/context.h"
#include "policy/move/message.h"

/* Source. Keeps what the target has found, and adds what it must fetch to a trial's estimate. */
void copied_disks_note_findings(Move *move, const Report *report);
