/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

/* Describes decisions in words. Consolidation's decision may be NULL, as it is before the first. */

#include "dbus/records/shown.h"
#include "policy/records/decision.h"

/* Prints what would change consolidation's decision, if it says. */
void print_remedy(const Decision *decision);
/* Prints an empty line, and then that decision's figures and the host's price, with their unit explained. */
void print_figures(const ShownHost *host, const Decision *decision);
/* Prints the other reasons' decisions: those about one VM, or all if `vm_id` is NULL. Without `verbose` it
 * leaves out the figures, and any summary that is part of the text `said`. */
void print_reasons(const GPtrArray *decisions, const char *vm_id, const char *said, bool verbose);

/* For tables: the decision's cost, or "blocked" if that stands for a VM that can't move. */
const char *format_decision_cost(char buffer[static FORMAT_MAX], const Decision *decision);
#define FORMAT_DECISION_COST(decision) format_decision_cost((char[FORMAT_MAX]){ 0 }, (decision))
