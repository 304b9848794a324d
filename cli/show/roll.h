/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

/* Describes a roll and its plan in words. */

#include "policy/roll/plan.h"

/* Prints the items of "larsctl status" for an unfinished roll. */
void print_roll(const Roll *roll);
/* Names the VMs that the turns that are done haven't brought home. */
void print_vms_left_away(const Roll *roll);

/* Prints the turns, the moves and the totals. `deadline_usec` is on the wall clock, or 0. */
void print_roll_plan(const RollPlan *plan, usec_t deadline_usec);
