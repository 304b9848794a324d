/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

/* What the target's latest observation says about its copy, and about what others have done to it.
 * Nothing here changes anything. */

#include "policy/records/task.h"

/* Returns whether the copy was migrated on, saved or shut down, which only happens to one that somebody
 * uses. */
bool copy_has_gone_on(const Observation *copy);

/* Returns whether the VM may have run here or gone on from here, other than as this move's waiting copy. */
bool target_is_taken(const Move *move);

/* Returns whether somebody has ended the copy that was loaded from an image or a definition. Whether that
 * ended the VM or only a copy depends on whether the source has committed, which only the source knows. */
bool target_loaded_copy_was_ended(const Move *move);

/* Returns whether the files that disks are copied into have yet to be made. The source must wait for
 * them. */
bool target_lacks_disks(const Move *move);

/* Returns whether the guest may have written to the disks that were copied here, so that they must stay. */
bool target_may_have_used_disks(const Move *move);
