/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

/* The demand of the hosts that this one can see, over the last weeks, and what that past says of the next
 * hours. Demand is the sum of the VMs' sizes. A past moment counts for more the more recent it is, and the
 * more it is like the present: in its hour and weekday, and in how far demand stood from its recent mean. */

#include "policy/core/context.h"
#include "policy/lifetime/payoff.h"

typedef struct DemandHistory DemandHistory;

/* Demand is sampled in periods of this length. */
#define DEMAND_PERIOD_USEC (15 * USEC_PER_MINUTE)
#define DEMAND_ROW_PERIODS 24

/* A row of TABLE_DEMAND: some periods in a row. For each it holds the change in demand by its end, and the
 * highest that the change has been. */
typedef struct DemandRow {
        usec_t begin_usec;
        double watched[DEMAND_ROW_PERIODS]; /* 1, or 0 if nothing is known of the period */
        double vcpus_change[DEMAND_ROW_PERIODS];
        double vcpus_peak[DEMAND_ROW_PERIODS];
        double gib_change[DEMAND_ROW_PERIODS];
        double gib_peak[DEMAND_ROW_PERIODS];
} DemandRow;

extern const Schema demand_row_schema;

DemandHistory *demand_history_new(void);
void demand_history_free(DemandHistory *history);

/* Takes a stored row in, unless it is damaged or too old. Rows may come in any order. */
void demand_history_restore(Agent *agent, const DemandRow *row);
/* Brings the history up to now, and stores the periods that have ended. Call it before a forecast. */
void demand_history_update(Agent *agent);
/* Follows this host's VMs and the peers' summaries. */
void demand_history_on_notice(Agent *agent, const Notice *notice);

/* Returns whether the notice tells that a host's VMs have changed in size, and if so from what to what, as
 * far as that is believed. */
bool demand_change_in(const Agent *agent, const Notice *notice, Resources *ret_from, Resources *ret_to);

/* `curve` is the chance that demand has not yet risen by more than `spare` at each time of the grid, as it
 * would be without a history. This corrects it by how long so much room has lasted in the past. */
void demand_history_refine(const Agent *agent,
                           Resources spare,
                           const TimeGrid *grid,
                           double curve[static GRID_POINTS]);

/* Returns how far demand has usually risen within `ahead_usec` from this time of day. It is nothing until
 * the history is some days long. */
Resources demand_history_usual_rise(const Agent *agent, usec_t ahead_usec);
