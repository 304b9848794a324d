/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

/* Remembers why a VM couldn't move, so that a hopeless offer isn't repeated. The wait doubles each time that
 * the same refusal comes again, and ends when the VM or the settings change. */

#include "policy/core/context.h"

/* Starts or lengthens the wait for that peer and mechanism. A NULL `peer` stands for every target. */
void backoff_remember(const Agent *agent,
                      Vm *vm,
                      const char *peer,
                      Mechanism mechanism,
                      Refusal refusal,
                      const char *detail);

/* The same for a move that passed all checks, and then failed or was vetoed. */
void backoff_remember_failure(const Agent *agent, Vm *vm, const char *peer, const Move *move);
/* Returns how long a drain waits before it repeats something that took this long to fail. */
usec_t backoff_drain_wait_usec(usec_t spent_usec);

/* Returns the refusal whose wait still lasts, or REFUSAL_NONE. With a NULL `peer`, only those count that
 * hold for every target. */
Refusal backoff_check(
        const Agent *agent, const Vm *vm, const char *peer, Mechanism mechanism, Reason reason, Error *why);

/* Returns whether the peer has refused the VM for having an older QEMU. */
bool backoff_has_older_qemu(const Vm *vm, const char *peer);

/* Returns why a move of the VM has lately failed or been vetoed, or NULL. */
const char *backoff_failure(const Agent *agent, const Vm *vm);
/* Returns whether that has happened at all since the VM last changed. */
bool backoff_has_failed(const Vm *vm);
/* Returns whether Script= has lately vetoed one. */
bool backoff_has_veto(const Agent *agent, const Vm *vm);

/* Forgets the refusals that concern this peer, or all if it is NULL. */
void backoff_forget(Vm *vm, const char *peer);

/* --- For trials, which work on a list of refusals of their own. A refusal is triable if a trial would show
 * whether its cause has gone, which is not so for a failed transfer or a veto. --- */

bool backoff_has_triable(const Agent *agent, const Vm *vm);
/* Returns a new list, which list_clear() frees. */
GPtrArray *backoff_copy_untriable(const Vm *vm);
/* Swaps the VM's list with another. */
void backoff_exchange(Vm *vm, GPtrArray **list);
/* Makes each triable refusal last at least until then. */
void backoff_extend(Vm *vm, usec_t until_usec);
/* Replaces the VM's triable refusals with those in the list. */
void backoff_replace_triable(Vm *vm, const GPtrArray *list);
