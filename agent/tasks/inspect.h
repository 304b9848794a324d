/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

/* The source describes a VM for its move: its manifest, and how fast it dirties its memory. */

#include "agent/tasks/work.h"

/* TASK_INSPECT fills in the result's manifest and dirty rate, and TASK_MEASURE only the rate. */
int task_inspect(const Work *work);
int task_measure(const Work *work);

/* Returns -ESTALE if the task's manifest no longer describes the VM. */
int inspect_unchanged(const Work *work, virDomainPtr domain);
/* Returns 1 if the VM is paused and its QEMU would abort if it were saved or migrated, and 0 if not. */
int inspect_would_abort(const Work *work, virDomainPtr domain);
