/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

/* The fleet's events in order of time, as "larsctl history" and "larsctl watch" show them. */

#include "cli/client/fleet.h"
#include "policy/records/absence.h"

/* A record, whose fields are also the keys of its JSON. */
typedef struct TimelineEntry {
        usec_t time_usec;
        char *host;
        char *event;
        char *vm;
        char *text;
        /* The record that the entry was made from. At most one is set. */
        Life *life;
        ShownMove *move;
        Decision *decision;
        Absence *absence;
} TimelineEntry;

/* Asks the query's hosts for their lives, moves, decisions and absences, and returns a list of
 * TimelineEntry, oldest first, which the caller frees. With a `vm` it holds only that VM's events. */
GPtrArray *timeline_collect(FleetQuery *fleet, const char *vm);

/* Tells the decisions in which something happened from the rest. A zero-initialised one is ready for use. */
typedef struct DecisionFilter {
        bool only_moves;    /* for one VM's history, in which its host's closing is no event */
        GHashTable *closed; /* the names of the hosts whose last decision left them closed */
} DecisionFilter;

/* Returns false for a decision that neither moves or would move a VM, nor empties, closes or reopens its
 * host, and true for any other entry. Give it the entries in order of time. */
bool decision_filter_keeps(DecisionFilter *filter, const TimelineEntry *entry);
void decision_filter_done(DecisionFilter *filter);

/* The option that turns the filter off. */
#define ALL_DECISIONS_OPTION(target) \
        FLAG_OPTION("all-decisions", target, "Show also the decisions that changed nothing, as --json does")

/* Appends an entry to the list, and returns it. The entry takes over `text`. */
TimelineEntry *
timeline_add(GPtrArray **entries, usec_t time_usec, const char *host, const char *event, char *text);
