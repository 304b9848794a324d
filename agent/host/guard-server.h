/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

/* Answers the hook, which asks before each start of a VM whether the guards allow it. See hooks/guard.h. */

#include "agent/host/spool-reader.h"

typedef struct GuardServer GuardServer;

/* It doesn't listen until it is configured. */
GuardServer *guard_server_new(const AgentHandle *handle,
                              Health *health,
                              const Rosters *rosters,
                              const SpoolReader *spool);
/* Also removes its sockets. */
void guard_server_free(GuardServer *server);

/* Opens or closes its sockets, as the agent's settings and the spool now call for. */
void guard_server_configure(GuardServer *server);

/* Returns whether the hook will ask before libvirt starts a VM that has a move's mark. */
bool guard_server_guards_moves(const GuardServer *server);
