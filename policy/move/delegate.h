/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

/* A move that a VM's manager carries out, on both hosts, from the transfer on. It is offered and booked
 * like any other, but larsd touches no copy: it runs MoveCommand=, and then only watches. The command's
 * success proves nothing. The VM has moved once it runs on the target and has left the source. */

#include "policy/core/context.h"
#include "policy/move/message.h"

/* Runs the command once on the source. On either host, ends the move when the VM has arrived or time is
 * up. */
void delegate_advance(Agent *agent, Move *move);

/* MoveCommand= has ended. Unless `failure` is NULL, notes that the move is to be given up. */
void delegate_commanded(Move *move, const char *failure);
/* On the source: notes whether the target says that the VM has arrived. */
void delegate_report(Move *move, const Report *report);
