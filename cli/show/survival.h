/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

/* A chart, in text, of the chance that a VM still runs after each length of time. */

#include "dbus/records/shown.h"

/* Prints a list of ShownSurvivalPoint, one in each column, or nothing if the list is empty. */
void print_survival(const GPtrArray *points);
