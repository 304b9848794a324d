/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

/* What the fleet saved, or would have, for "larsctl status". The figures are those of the local agent's
 * latest report. Nothing is asked for unless `host` has IdleWatts=, and neither function can fail. */

#include "cli/client/client.h"
#include "cli/print/json.h"

/* Prints the savings in kWh and money, or why they aren't known. */
void print_savings(sd_bus *bus, const ShownHost *host);

/* Returns a new object with the report's figures, without its timelines, or NULL. */
json_object *savings_to_json(sd_bus *bus, const ShownHost *host);
