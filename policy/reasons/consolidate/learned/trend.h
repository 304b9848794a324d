/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

/* The recent course of the fleet's demand. The rule takes demand for a random walk, but real demand has
 * bursts that pass and swings that last, so the network is shown where it has come from. */

#include "policy/core/context.h"

#define TREND_SPANS 4

/* Of one resource, in hosts. */
typedef struct Trend {
        double pending;           /* the change that the rest doesn't hold yet */
        double rise[TREND_SPANS]; /* over its mean in ever longer spans */
        double fall;              /* from its recent peak */
        double unrest;            /* the sum of recent squared changes */
} Trend;

/* All zero at first. */
typedef struct Trends {
        Trend vcpus, memory;
        usec_t updated_usec;
} Trends;

/* Notes that one host's VMs have gone from the size `from` to `to`. */
void trends_note_change(const Agent *agent, Trends *trends, Resources from, Resources to);
/* Brings the figures up to now. */
void trends_update(const Agent *agent, Trends *trends);
