/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

/* The target looks up each thing that an offered VM needs. policy/rules/preflight.h judges what it finds. */

#include "agent/tasks/work.h"

/* TASK_PROBE fills in the result's needs, each with what was found. */
int task_probe(const Work *work);
