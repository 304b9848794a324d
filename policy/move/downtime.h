/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

/* Measures for how long a move keeps its guest from running: from the moment that the source pauses it, or
 * that it has shut down, until either host runs it. The hosts' clocks differ, so the orders say for how
 * long the guest has stood so far, and the target adds the rest and reports the sum.
 *
 * The figure is for the operator. Nothing here changes the course of a move. */

#include "policy/core/context.h"
#include "policy/move/message.h"

/* libvirt has paused or resumed this host's copy of the VM, at that time. */
void downtime_vm_paused(Agent *agent, const char *vm_id, usec_t at_usec);
void downtime_vm_resumed(Agent *agent, const char *vm_id, usec_t at_usec);
/* The source's copy ended at that time. */
void downtime_source_gone(Move *move, usec_t at_usec);
/* Takes a task's result, which makes up for any of those events that was missed. */
void downtime_observed(const Agent *agent, Move *move, const TaskResult *result);

/* Returns for how long the guest has stood still by now, or 0 if it runs or that is unknown. */
usec_t downtime_so_far_usec(const Agent *agent, const Move *move);
/* On the target: takes that figure from an order. */
void downtime_ordered(const Agent *agent, Move *move, const Order *order);
/* The VM has arrived. `reported_usec` is the target's sum, or 0 on the target and from larsd 0.1.0. */
void downtime_arrived(const Agent *agent, Move *move, usec_t reported_usec);
