/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

/* A cohort is a set of VMs that are taken to live alike, such as those of one shape or one group. It
 * holds this host's life table of them and, while one of them runs here, the sum of that and the peers'
 * tables. The model keeps the cohorts. */

#include "policy/lifetime/evidence.h"

/* The cohort of all VMs with a declared life, and the start of the names of those of one group. */
#define COHORT_DECLARED "declared"

/* Adding up 64 peers' tables is the costliest part of a prediction, so it waits until this share of a
 * cohort's exits is new. */
#define MERGE_NEW_SHARE 0.03

/* Loops over all cohorts read only the first few members, so the large table comes last. */
typedef struct Cohort {
        size_t n_vms; /* that run here */
        bool changed; /* since the model last looked for something to share */
        bool unstored;
        bool declared;        /* its tables hold the outcomes of declarations, and not ages */
        usec_t used_usec;     /* when one of its VMs last ran here */
        usec_t restored_usec; /* time at risk before this was in the stored row */

        /* These are kept only while n_vms > 0. */
        GPtrArray *peer_rows; /* Evidence, borrowed from PeerEvidence */
        double new_exits;     /* since the last merge, with a little added for any other change */
        double merged_exits;
        LifeTable *merged; /* `own` and `peer_rows` together */
        usec_t merged_usec;
        uint64_t revision; /* of `merged` */

        char *name;
        Evidence *shared; /* the copy that peers have */
        LifeTable own;
} Cohort;

Cohort *cohort_new(const char *name);
void cohort_free(void *pointer);

/* Puts `row` in place of `old` among the peers' rows; either may be NULL. Adds to `new_exits`. */
void cohort_replace_peer_row(Cohort *cohort, const Evidence *old, const Evidence *row);

/* Returns the exits in one of the cohort's tables. */
double cohort_exits(const Cohort *cohort, const LifeTable *table);
/* Returns whether enough exits are new for the tables to be merged again. */
bool cohort_has_shifted(const Cohort *cohort);
/* Returns whether this host's table has grown or faded so far that peers need a new copy. */
bool cohort_needs_sharing(const Cohort *cohort);
/* Returns a new row with this host's table. */
Evidence *cohort_to_row(const Cohort *cohort, usec_t now_usec);
