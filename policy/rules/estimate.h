/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

/* Predicts how long a move takes and how long the guest stands still, and learns from the difference. */

#include "policy/move/mover.h"

/* What moves for this reason may use of the link to `target`, all together. `target` may be NULL. */
uint64_t estimate_bandwidth(const Agent *agent, const Peer *target, Reason reason);

/* Refuses a live migration that wouldn't converge. */
Refusal estimate_move(const Agent *agent,
                      const Vm *vm,
                      const GPtrArray *needs,
                      Mechanism mechanism,
                      uint64_t bytes_per_sec,
                      Estimate *ret,
                      Error *why);

/* mover_assess() for any reason. */
Refusal estimate_cheapest(
        const Agent *agent, const Vm *vm, const Peer *target, Reason reason, Estimate *ret, Error *why);

/* Corrects later estimates by how a completed move turned out. */
void estimate_learn(MoverRecord *memo, const Move *move);
