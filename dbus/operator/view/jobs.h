/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

/* Jobs are the long-running work that operators follow: the latest drain, recoveries and searches for room.
 * A dry run is a job too, but is listed nowhere, so that nobody takes it for the drain. So is a VM's start.
 */

#include "dbus/operator/view/backend.h"
#include "policy/agent.h"
#include "policy/reasons/drain-record.h"

/* Returns a new record of the job, or NULL if there is no such job. */
ShownJob *show_job(const BusBackend *backend, uint64_t id);
/* Returns a new record of a drain, which may be only a preview. */
ShownJob *show_drain(const Drain *drain);
/* Returns the id of the job at that index, or 0 past the last. */
uint64_t job_id_at(const BusBackend *backend, size_t index);
