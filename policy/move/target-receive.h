/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

/* The target in MOVE_RECEIVING: it prepares for the VM, and waits with a paused copy for the commit. */

#include "policy/core/context.h"

/* Makes the files for copied disks, loads a saved or shut-off VM, or watches a migration arrive. Enters
 * MOVE_ADOPTING if the copy runs already, and MOVE_DROPPING if the move is lost. */
void target_advance_receiving(Agent *agent, Move *move);

/* Takes what the source's libvirtd says of its copy. Enters MOVE_ADOPTING if this very migration ended
 * that copy, and MOVE_DROPPING if it runs on. */
void target_observed_source(Agent *agent, Move *move, const Observation *source);

/* Makes a paused copy of a saved or shut-off VM. Drops the move if that has failed, or if somebody has
 * ended an earlier copy. */
void target_load(Agent *agent, Move *move);
