/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

/* The lifetime model: a tally for each kind of VM that this host has watched, and its peers' tallies beside
 * them. The kinds are all VMs, a shape, a level of use and a group, and each is the prior of the next. */

#include "policy/core/action.h"
#include "policy/lifetime/hazard.h"

/* What one host has itself observed of one kind: a stored row, and a part of a message. */
typedef struct Evidence {
        char *kind; /* "all", "shape:VCPUS:MIB", "use:LEVEL" or "group:NAME" */
        /* Time at risk is counted up to here, on the observer's clock. Peers use it only to tell the newer
         * of two copies. */
        usec_t until_usec;
        Tally tally; /* all zero if the observer has forgotten the kind */
} Evidence;

typedef struct EvidenceMessage {
        GPtrArray *rows; /* Evidence */
} EvidenceMessage;

extern const Schema evidence_schema, evidence_message_schema;

/* Kinds without a running VM beyond this many are forgotten, the longest unused first. */
#define IDLE_KINDS_MAX 128
#define PEER_KINDS_MAX 4096

typedef enum Use {
        USE_UNKNOWN,
        USE_IDLE,
        USE_LIGHT,
        USE_HEAVY,
} Use;

typedef enum Level {
        LEVEL_ALL,
        LEVEL_SHAPE,
        LEVEL_USE,
        LEVEL_GROUP,
        LEVEL_COUNT,
} Level;

typedef struct Model Model;
typedef struct Kind Kind;

/* A running VM, as the model sees it. */
typedef struct Subject {
        const Life *life;
        Kind *kinds[LEVEL_COUNT]; /* NULL where it has none */
        Use use;
        usec_t counted_usec; /* its time at risk is in the tallies up to here */
        uint64_t revision;   /* of the evidence behind `hazard` */
        Hazard hazard;
} Subject;

Model *model_new(void);
void model_free(Model *model);
DEFINE_CLEANUP(Model *, model_free)

/* Predict from LEVEL_ALL alone. */
void model_use_one_curve(Model *model, bool one_curve);
void model_restore(Model *model, const Evidence *row);

/* An unknown age counts as old. */
double life_age_seconds(const Life *life, usec_t at_usec);

/* `subject` and `life` stay where they are until model_unwatch(), which counts up to life->left_usec. */
void model_watch(Model *model, Subject *subject, const Life *life, usec_t now_usec);
void model_unwatch(Model *model, Subject *subject);
void model_set_use(Model *model, Subject *subject, Use use, usec_t now_usec);
void model_learn_exit(Model *model, const Life *life);

/* Counts all subjects' time at risk up to now, and renews their hazards where the evidence has shifted. */
void model_update(Model *model, usec_t now_usec);
/* For a VM that doesn't run yet. It changes nothing. */
void model_predict(const Model *model, Resources size, const char *group, Hazard *ret);
/* For a VM of which nothing is known, as of the last update. */
const Hazard *model_common_hazard(const Model *model);

/* Stores the kinds that have lost a VM since the last call. It is cheap when there are none. */
void model_store(Model *model, usec_t now_usec, Actions *actions);
/* Stores and sends the kinds that have news, and lets old evidence fade. */
void model_share(Model *model, usec_t now_usec, Actions *actions);
/* Sends all that has been shared so far. */
void model_introduce(const Model *model, const char *peer, Actions *actions);

/* Peers are numbered from 0. Returns whether there is news of a kind that runs here. */
bool model_receive(Model *model, size_t peer, const EvidenceMessage *message);
void model_forget_peer(Model *model, size_t peer);
