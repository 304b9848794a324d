/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

/* The lifetime model: a life table for each cohort of VMs that this host has watched, and its peers'
 * tables beside them. A VM belongs to up to four cohorts: all VMs, its shape, its level of CPU use and
 * its group. The wider ones are the prior of the narrower ones, so a group with few exits is predicted
 * much like its shape. A VM with a declared life belongs to two more, which learn how declarations turn
 * out: all such VMs, and those of its group. */

#include "policy/lifetime/cohort.h"
#include "policy/lifetime/declared.h"
#include "policy/lifetime/peer-evidence.h"

/* Cohorts without a running VM beyond this many are forgotten, the longest unused first. Those of
 * declarations are counted apart. */
#define IDLE_COHORTS_MAX 128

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
        COHORT_LEVEL_DECLARED,
        COHORT_LEVEL_DECLARED_GROUP,
        COHORT_LEVEL_COUNT,
} CohortLevel;

typedef struct LifetimeModel LifetimeModel;

/* A running VM, as the model sees it. */
typedef struct WatchedVm {
        const Life *life;
        Cohort *cohorts[COHORT_LEVEL_COUNT]; /* NULL where it has none */
        CpuUse use;
        usec_t counted_usec; /* its time at risk is in the tables up to here */
        uint64_t revision;   /* of the evidence behind `hazard` */
        Hazard hazard;
        DeclaredOdds odds; /* if it has a declared life */
} WatchedVm;

LifetimeModel *lifetime_model_new(void);
void lifetime_model_free(LifetimeModel *model);
DEFINE_CLEANUP(LifetimeModel *, lifetime_model_free)

/* Makes the model predict from COHORT_LEVEL_ALL alone. */
void lifetime_model_use_one_curve(LifetimeModel *model, bool one_curve);
/* Takes a stored row as this host's table of its cohort, unless it is damaged. */
void lifetime_model_restore(LifetimeModel *model, const Evidence *row);

/* Returns the VM's age at that time. An unknown age counts as old. */
double life_age_seconds(const Life *life, usec_t at_usec);

/* Returns its declaration in terms of its age. It must have one. */
DeclaredLife life_declared(const Life *life);

/* Initialises `watched`, with a first prediction, and adds it to its cohorts. The model keeps pointers to
 * it and to `life`. */
void lifetime_model_watch(LifetimeModel *model, WatchedVm *watched, const Life *life, usec_t now_usec);
/* Counts the VM's time at risk up to life->left_usec, and drops those pointers. */
void lifetime_model_unwatch(LifetimeModel *model, WatchedVm *watched);
/* Moves the VM into the cohort of that CPU use. */
void lifetime_model_set_use(LifetimeModel *model, WatchedVm *watched, CpuUse use, usec_t now_usec);
/* Counts the end of a life that is no longer watched as an exit, in each of its cohorts. */
void lifetime_model_learn_exit(LifetimeModel *model, const Life *life);

/* Counts every VM's time at risk up to now, and renews their hazards where the evidence has shifted. */
void lifetime_model_update(LifetimeModel *model, usec_t now_usec);
/* Fills in the hazard of a VM that doesn't run yet. It changes nothing. */
void lifetime_model_predict(const LifetimeModel *model, Resources size, const char *group, Hazard *ret);
/* The same for what its declaration is worth. */
void lifetime_model_predict_declared(const LifetimeModel *model, const char *group, DeclaredOdds *ret);
/* Returns the hazard of a VM of which nothing is known, as of the last update. */
const Hazard *lifetime_model_common_hazard(const LifetimeModel *model);

/* Stores the cohorts that have lost a VM since the last call. It is cheap when there are none. */
void lifetime_model_store(LifetimeModel *model, usec_t now_usec, Actions *actions);
/* Stores and sends the cohorts that have changed enough, fades old evidence, and forgets idle cohorts. */
void lifetime_model_share(LifetimeModel *model, usec_t now_usec, Actions *actions);
/* Sends one peer all that has been shared so far. */
void lifetime_model_introduce(const LifetimeModel *model, const char *peer, Actions *actions);

/* Keeps a peer's evidence; peers are numbered from 0. Returns whether it shifts a cohort that runs here. */
bool lifetime_model_receive(LifetimeModel *model, size_t peer, const EvidenceMessage *message);
/* Drops all of that peer's evidence. */
void lifetime_model_forget_peer(LifetimeModel *model, size_t peer);

/* --- For tests and benchmarks. These change nothing. --- */

typedef struct LifetimeModelSize {
        size_t n_cohorts;
        size_t n_peer_rows;
        size_t n_gone_vms; /* whose CPU use is remembered until their exit is known */
} LifetimeModelSize;

LifetimeModelSize lifetime_model_size(const LifetimeModel *model);
/* Returns NULL if this host has no table of that cohort. */
const Cohort *lifetime_model_cohort(const LifetimeModel *model, const char *name);
const PeerEvidence *lifetime_model_peer_evidence(const LifetimeModel *model);
