/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

#include "dbus/records/shown.h"

/* Draws SurvivalPoints as a chart, with a column for each. */
void print_survival(const GPtrArray *points);
