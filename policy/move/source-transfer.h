/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

/* The source while its VM leaves: until a migration has ended, or until the target has loaded the VM that
 * was saved or shut down. libvirt's return code decides nothing. What counts is how the copy here ended. */

#include "policy/core/context.h"

/* In MOVE_TRANSFERRING: starts the transfer once the journal holds the move, watches it, and then enters
 * the state that its end calls for. */
void source_advance_transferring(Agent *agent, Move *move);
/* Takes a task's result in that state. Withdraws the move if somebody has edited the VM. */
void source_transfer_observed(Agent *agent, Move *move, const TaskResult *result);

/* In MOVE_LOADING: repeats the order to load, or enters MOVE_RETURNING if the move has to be given up. */
void source_advance_loading(Agent *agent, Move *move);
