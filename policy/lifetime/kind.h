/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

/* The model's insides, for model.c, which observes and predicts, and sharing.c, which stores and sends. */

#include "policy/lifetime/hash-index.h"
#include "policy/lifetime/model.h"

/* A longer group name is cut. */
#define COHORT_NAME_MAX 128

/* Walks over all kinds read only the first few fields, so the tally comes last. */
struct Cohort {
        size_t n_vms;
        bool changed; /* since it was last looked at for news */
        bool unstored;
        usec_t used_usec;     /* when a VM of this kind last ran here */
        usec_t restored_usec; /* time at risk before this was in the stored row */

        /* Own and peers' tallies together, only while it has subjects. */
        GPtrArray *heard; /* Evidence: the peers' rows of this kind, borrowed from their files */
        double news;      /* the exits heard of since the merge, with a little for any other change */
        double merged_exits;
        LifeTable *merged;
        usec_t merged_usec;
        uint64_t revision;

        char *name;
        Evidence *shared; /* the copy that peers have */
        LifeTable own;
};

struct LifetimeModel {
        GPtrArray *cohorts; /* Kind */
        GHashTable *cohorts_by_name;
        GPtrArray *unstored; /* Kind: those that have lost a VM since lifetime_model_store() */
        GPtrArray *watched_vms;
        HashIndex running; /* Kind: those with subjects */
        HashIndex *peers;  /* Evidence: what each has observed */
        size_t n_peers;
        GHashTable *last_use; /* from the id of a VM that has gone to its Use, until its exit is known */
        Hazard common;
        uint64_t revision;
        usec_t faded_usec;
        bool one_curve;
};

bool cohort_has_shifted(const Cohort *cohort);
Cohort *lifetime_model_cohort(LifetimeModel *model, const char *name);
/* A new array of every peer's row of that kind. */
GPtrArray *lifetime_model_heard_of(const LifetimeModel *model, const char *name);
void lifetime_model_count(LifetimeModel *model, usec_t now_usec);
