/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

/* Answers the hook, which asks before each start whether the guards allow it. See hooks/guard.h. */

#include "agent/daemon.h"

Gate *gate_new(Daemon *daemon);
void gate_free(Gate *gate);

/* Listens if a guard is on, and not otherwise. */
void gate_configure(Gate *gate);

/* Whether libvirt will ask before it starts a VM that bears a move's mark. */
bool gate_guards_moves(const Gate *gate);
