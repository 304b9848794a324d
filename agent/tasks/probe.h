/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

/* The target looks up each thing that an offered VM needs. policy/rules/preflight.h judges what it finds. */

#include "agent/preflight/host-facts.h"
#include "agent/tasks/work.h"

/* TASK_PROBE fills in the result's needs, each with what was found. */
int task_probe(const Work *work);

/* Returns what this host has for a need, as a new string. */
typedef char *(*NeedLookup)(const Work *work, Hypervisor *hypervisor, const Need *need);

/* Gives the task's result a copy of each need of its manifest, with what `look_up` finds. */
int probe_needs(const Work *work, NeedLookup look_up);
