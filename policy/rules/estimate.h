/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

/* Chooses how a VM would be moved, and predicts how long that takes and how long the guest stands still. The
 * predictions are corrected by how past moves turned out. */

#include "policy/rules/affinity.h"

/* Returns what moves for this reason may use of the link to `target`, all together. With a NULL target it
 * answers for the best link that is up. */
uint64_t estimate_bandwidth(const Agent *agent, const Peer *target, Reason reason);

/* Predicts a move by one mechanism. Refuses a live migration that wouldn't converge. */
Refusal estimate_move(const Agent *agent,
                      const Vm *vm,
                      const GPtrArray *needs,
                      Mechanism mechanism,
                      uint64_t bytes_per_sec,
                      Estimate *ret,
                      Error *why);

/* Checks whether the VM can go to the destination, as far as is known here, and predicts its move by the
 * cheapest mechanism that is left. It weighs the rules, the VM's needs, the link, the dirty rate and earlier
 * refusals. With a NULL destination it answers for the best target that there could be. `ret` and `why` may
 * be NULL.
 *
 * It doesn't know whether the peer takes VMs or has room, so ask fleet/targets.h about a particular one. */
Refusal estimate_cheapest(const Agent *agent,
                          const Vm *vm,
                          const Destination *destination,
                          Reason reason,
                          Estimate *ret,
                          Error *why);

/* Returns one figure by which to compare moves: the transfer's duration, with downtime weighing heavily. */
double estimate_effort_seconds(const Estimate *estimate);

/* Returns for how long the guest is predicted not to run. To compare moves, the estimate counts a restart's
 * shutdown as downtime, since the guest's services are stopping; this leaves it out. */
usec_t estimate_standstill_usec(const Estimate *estimate);

/* Changes the corrections in `record` by how a completed move turned out. */
void estimate_learn(MoverRecord *record, const Move *move);

/* Returns whether the VM's dirty rate should be measured before this move's offer. A drain simply tries a
 * small VM that has given no trouble. */
bool estimate_needs_dirty_rate(const Agent *agent, const Move *move);
