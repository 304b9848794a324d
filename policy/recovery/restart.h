/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

/* Whether a dead host's VM can be restarted elsewhere, and what it loses by that. The verdict on a target is
 * the pre-flight's, as for a move by restart. */

#include "policy/core/context.h"
#include "policy/records/roster.h"

/* For the VM's own host: adds to what libvirt has shown of the VM all that the agent knows. `own` is the
 * list of Setting from its metadata, and `manager` may be NULL. */
void restart_complete_facts(const Agent *agent,
                            const RosterEntry *vm,
                            const GPtrArray *own,
                            const char *manager,
                            RestartFacts *facts);

/* Returns REFUSAL_NONE unless something keeps the VM from every host. `home` is the dead host. The other
 * functions here may be given only a VM that has passed this. */
Refusal restart_check(const Agent *agent, const char *home, const RosterEntry *vm, Error *why);

/* Returns a new manifest, for TASK_PROBE and TASK_RECOVER. */
VmManifest *restart_manifest(const RosterEntry *vm);
/* Returns new settings to go with it, under which nothing is copied from the dead host. */
VmSettings *restart_settings(const RosterEntry *vm);

/* Judges the needs that TASK_PROBE has looked up on this host. */
Refusal restart_check_found(const Agent *agent, const RosterEntry *vm, const GPtrArray *needs, Error *why);

/* Returns sentences on what stays behind on the dead host, as a new string, or NULL. */
char *restart_remark(const RosterEntry *vm);
