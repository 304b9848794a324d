/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

/* Answers the hook, which asks before each start whether the guards allow it. See hooks/guard.h. */

#include "agent/daemon.h"

GuardServer *guard_server_new(Daemon *daemon);
void guard_server_free(GuardServer *server);

/* Listens if a guard is on, and not otherwise. */
void guard_server_configure(GuardServer *server);

/* Whether libvirt will ask before it starts a VM that bears a move's mark. */
bool guard_server_guards_moves(const GuardServer *server);
