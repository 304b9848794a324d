/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

/* MetricsFile=, for node_exporter's textfile collector. A label's value is a keyword or a listed peer's
 * name, so the number of series doesn't grow with VMs or with time. */

#include "agent/daemon.h"

Metrics *metrics_new(Daemon *daemon);
/* Removes the file, so that old figures don't pass for new ones. */
void metrics_free(Metrics *metrics);

/* For every ACTION_ANNOUNCE. */
void metrics_notice(Metrics *metrics, const Action *action);
