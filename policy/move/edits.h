/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

/* What it means for a move that somebody has edited the VM on the source since it was offered. */

#include "policy/records/move.h"

/* Returns what they did, as a clause such as "renamed the VM". */
const char *edits_describe(const VmManifest *offered, const VmManifest *edited);

/* Returns whether somebody has taken a snapshot or a checkpoint. Those that were offered don't count. */
bool edits_have_snapshots(const VmManifest *edited);

/* Returns whether a disk was replaced by another. The old one may now be the base of a snapshot's
 * overlay, and must not be written to. */
bool edits_replace_disk(const VmManifest *offered, const VmManifest *edited);

/* Whether memory from before the edits can still be restored or run beside the edited definition: not with
 * a replaced disk, and libvirt restores no image under another name. */
bool edits_keep_memory(const VmManifest *offered, const VmManifest *edited);

/* Whether the target can repeat the edits on its running copy. */
bool edits_can_travel(const VmManifest *offered, const VmManifest *edited);

/* Returns a hash that tells one set of edits from another. It is never 0. */
uint64_t edits_digest(const VmManifest *edited);
