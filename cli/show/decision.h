/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

/* Describes an agent's decisions in words. */

#include "cli/client/client.h"

/* Prints the decision on emptying the host, with its trigger and figures. With NULL it says that there is
 * none yet. */
void print_decision(const Decision *decision);
/* Prints a list of Decision, one for each other reason to move VMs. With a `vm_id` it prints only those
 * that concern that VM. */
void print_reasons(const GPtrArray *decisions, const char *vm_id);
