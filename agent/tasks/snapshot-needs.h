/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

/* A VM's snapshots and checkpoints as a manifest gives them: packed, and as needs for the pre-flight. */

#include "agent/tasks/work.h"

/* Fills in manifest->snapshots, and adds their needs. Call it once the VM's own needs are there. */
int snapshots_describe(const Work *work, virDomainPtr domain, VmManifest *manifest);

/* Adds a need for each one that somebody has taken since the offer. */
int snapshots_describe_new(const Work *work, virDomainPtr domain, VmManifest *manifest);
