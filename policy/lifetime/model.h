/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

/* The lifetime model: a tally for each kind of VM that this host has watched, and its peers' tallies beside
 * them. The kinds are all VMs, a shape, a level of use and a group, and each is the prior of the next. */

#include "policy/core/action.h"
#include "policy/lifetime/hazard.h"

/* What one host has itself observed of one kind: a stored row, and a part of a message. */
typedef struct Evidence {
        char *cohort; /* "all", "shape:VCPUS:MIB", "use:LEVEL" or "group:NAME" */
        /* Time at risk is counted up to here, on the observer's clock. Peers use it only to tell the newer
         * of two copies. */
        usec_t until_usec;
        LifeTable table; /* all zero if the observer has forgotten the kind */
} Evidence;

typedef struct EvidenceMessage {
        GPtrArray *rows; /* Evidence */
} EvidenceMessage;

extern const Schema evidence_schema, evidence_message_schema;

/* Kinds without a running VM beyond this many are forgotten, the longest unused first. */
#define IDLE_COHORTS_MAX 128
#define PEER_COHORTS_MAX 4096

typedef enum CpuUse {
        CPU_USE_UNKNOWN,
        CPU_USE_IDLE,
        CPU_USE_LIGHT,
        CPU_USE_HEAVY,
} CpuUse;

typedef enum CohortLevel {
        COHORT_LEVEL_ALL,
        COHORT_LEVEL_SHAPE,
        COHORT_LEVEL_USE,
        COHORT_LEVEL_GROUP,
        COHORT_LEVEL_COUNT,
} CohortLevel;

typedef struct LifetimeModel LifetimeModel;
typedef struct Cohort Cohort;

/* A running VM, as the model sees it. */
typedef struct WatchedVm {
        const Life *life;
        Cohort *cohorts[COHORT_LEVEL_COUNT]; /* NULL where it has none */
        CpuUse use;
        usec_t counted_usec; /* its time at risk is in the tallies up to here */
        uint64_t revision;   /* of the evidence behind `hazard` */
        Hazard hazard;
} WatchedVm;

LifetimeModel *lifetime_model_new(void);
void lifetime_model_free(LifetimeModel *model);
DEFINE_CLEANUP(LifetimeModel *, lifetime_model_free)

/* Predict from COHORT_LEVEL_ALL alone. */
void lifetime_model_use_one_curve(LifetimeModel *model, bool one_curve);
void lifetime_model_restore(LifetimeModel *model, const Evidence *row);

/* An unknown age counts as old. */
double life_age_seconds(const Life *life, usec_t at_usec);

/* `watched` and `life` stay where they are until lifetime_model_unwatch(), which counts up to
 * life->left_usec. */
void lifetime_model_watch(LifetimeModel *model, WatchedVm *watched, const Life *life, usec_t now_usec);
void lifetime_model_unwatch(LifetimeModel *model, WatchedVm *watched);
void lifetime_model_set_use(LifetimeModel *model, WatchedVm *watched, CpuUse use, usec_t now_usec);
void lifetime_model_learn_exit(LifetimeModel *model, const Life *life);

/* Counts all subjects' time at risk up to now, and renews their hazards where the evidence has shifted. */
void lifetime_model_update(LifetimeModel *model, usec_t now_usec);
/* For a VM that doesn't run yet. It changes nothing. */
void lifetime_model_predict(const LifetimeModel *model, Resources size, const char *group, Hazard *ret);
/* For a VM of which nothing is known, as of the last update. */
const Hazard *lifetime_model_common_hazard(const LifetimeModel *model);

/* Stores the kinds that have lost a VM since the last call. It is cheap when there are none. */
void lifetime_model_store(LifetimeModel *model, usec_t now_usec, Actions *actions);
/* Stores and sends the kinds that have news, and lets old evidence fade. */
void lifetime_model_share(LifetimeModel *model, usec_t now_usec, Actions *actions);
/* Sends all that has been shared so far. */
void lifetime_model_introduce(const LifetimeModel *model, const char *peer, Actions *actions);

/* Peers are numbered from 0. Returns whether there is news of a kind that runs here. */
bool lifetime_model_receive(LifetimeModel *model, size_t peer, const EvidenceMessage *message);
void lifetime_model_forget_peer(LifetimeModel *model, size_t peer);
