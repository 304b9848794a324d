/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

/* Remembers why a VM couldn't move, so that a hopeless offer isn't repeated. A memory lasts longer each time
 * that it is confirmed, and ends when the VM or the settings change. */

#include "policy/agent.h"

/* A NULL `peer` stands for every target. */
void backoff_remember(const Agent *agent,
                      Vm *vm,
                      const char *peer,
                      Mechanism mechanism,
                      Refusal refusal,
                      const char *detail);

/* With a NULL `peer`, only what holds for every target counts. */
Refusal backoff_recall(
        const Agent *agent, const Vm *vm, const char *peer, Mechanism mechanism, Reason reason, Error *why);

/* Whether the peer has refused the VM for having an older QEMU. */
bool backoff_older(const Vm *vm, const char *peer);

/* Forgets what concerns this peer, or everything if it is NULL. */
void backoff_forget(Vm *vm, const char *peer);
