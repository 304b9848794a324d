/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

/* The few facts about a paused VM that libvirt doesn't tell, and that its QEMU is asked for directly. Asking
 * makes libvirt mark the process as tainted, which has no effect but a line in its log. */

#include <libvirt/libvirt.h>

#include "base/error.h"

/* Returns 1 if QEMU's run state has this name, such as "paused" or "prelaunch", and 0 if not. */
int monitor_run_state_is(virDomainPtr domain, const char *name, Error *error);

/* Returns 1 if QEMU would abort if this paused VM were saved or migrated, and 0 if not. A migration leaves
 * the disks of its paused copy inactive until that is first resumed, and QEMU before 10.0 asserts that they
 * are active when it gives them up. */
int monitor_would_abort(virDomainPtr domain, Error *error);

/* Returns 1 if QEMU's reply to x-debug-query-block-graph shows an inactive disk, 0 if not, or -errno. */
int block_graph_is_inactive(const char *reply);
