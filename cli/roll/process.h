/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

/* Recognises a roll's command after the larsctl that started it has gone. */

#include <sys/types.h>

#include "cli/roll/crew.h"
#include "policy/roll/turn.h"

/* Returns a new record of a process of this host, or NULL if /proc doesn't show it. */
RollProcess *process_identify(const Crew *crew, pid_t pid);
/* `process` may be NULL. */
EarlierCommand process_look_for(const Crew *crew, const RollProcess *process);
