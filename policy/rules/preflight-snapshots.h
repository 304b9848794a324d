/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

/* The verdicts on snapshots and checkpoints, for the table in preflight.c. Each is a NeedTest. */

#include "policy/rules/need-check.h"

/* The values of a NEED_SNAPSHOT or a NEED_CHECKPOINT. With the first two, the need names the root of a tree
 * that the manifest carries. With no value, the manifest doesn't carry it. */
#define SNAPSHOTS_INTERNAL "internal"
#define SNAPSHOTS_EXTERNAL "external" /* some of the VM's snapshots have files of their own */
#define SNAPSHOTS_SECRET "secret"     /* this one holds a secret that the VM's definition doesn't */
#define SNAPSHOTS_TOO_MANY "too-many" /* they don't fit in a manifest */

bool snapshots_can_leave(const NeedContext *c);
bool snapshot_file_is_shared(const NeedContext *c);
