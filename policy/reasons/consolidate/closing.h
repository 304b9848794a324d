/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

/* Which hosts close. Every agent ranks the same summaries by the same
 * rule, so they agree without negotiating. */

#include "policy/fleet/targets.h"
#include "policy/reasons/consolidate/demand.h"
#include "policy/reasons/consolidate/joining.h"
#include "policy/reasons/consolidate/rationale.h"

/* Where this host stands among the busy hosts. */
typedef struct ClosingRank {
        bool surplus;        /* the fleet can do without it */
        Rationale rationale; /* if it can't */
        size_t n_busy;
        size_t n_ahead;     /* that close before it */
        double distance;    /* how many more hosts the fleet would have to spare for it to close, roughly */
        Resources spare;    /* the fleet's free room without it */
        double spare_hosts; /* the same */
        bool fragmented;    /* it is among the first to close, and that room would do if it were in larger
                               pieces */
} ClosingRank;

/* A value, which lasts no longer than its Plan may. */
typedef struct Closing {
        ClosingRank rank;
        Plan *plan;
        GPtrArray *hosts;  /* Target: the busy hosts that trade VMs, this one too; if surplus, in closing
                              order */
        GPtrArray *spared; /* Target: those of them that the fleet can do without, up to this one */
} Closing;

/* Ranks the hosts. It changes nothing. */
Closing closing_rank(const Agent *agent, const FleetDemand *demand);
void closing_done(Closing *closing);

/* For a fragmented host: returns the peers' moves that would make it surplus, or none if there are none or
 * another host is cheaper to empty than this one with them. If there are some, `closing` becomes what it
 * would be after them. */
JoiningPlan closing_join_room(Closing *closing);

/* Takes room for the VMs of `source` on the hosts that stay. If they don't all fit, it changes nothing. */
bool closing_fits_on_the_others(const Closing *closing, const Target *source);
/* Returns whether the hosts that stay could still lose SpareHosts= of their number, with the room that the
 * plan has left them. */
bool closing_keeps_spare_hosts(const Closing *closing);
