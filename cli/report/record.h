/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

/* Turns a fleet's report into the record that GetReport returns. */

#include "cli/report/fleet-report.h"
#include "dbus/records/shown-report.h"

/* Returns a new record, as of the end of the report's history. A longer history doesn't make it larger. */
ShownReport *report_to_record(const FleetReport *report);
