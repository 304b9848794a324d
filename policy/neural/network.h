/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

/* The learned policy's graph network. Each VM is embedded, the VMs are summed into their host, and the hosts
 * into the fleet. A candidate action's score is what the hand-made rule thinks of it, plus a correction that
 * the network reads off those embeddings. This is arithmetic alone.
 *
 * Model files hold weights for these very inputs and layers, so a change to either needs a new format. */

#include "base/random.h"
#include "base/record.h"

/* reasons/consolidate/learned/features.c says what each one is. */
typedef enum NetworkInput {
        INPUT_VM_VCPUS,
        INPUT_VM_MEMORY,
        INPUT_VM_AGE,
        INPUT_VM_COST,
        INPUT_VM_SURVIVAL_1,
        INPUT_VM_SURVIVAL_2,
        INPUT_VM_SURVIVAL_3,
        INPUT_VM_SURVIVAL_4,

        INPUT_HOST_VCPUS,
        INPUT_HOST_MEMORY,
        INPUT_HOST_VMS,
        INPUT_HOST_PRICE,
        INPUT_HOST_EXIT,
        INPUT_HOST_SIZE,
        INPUT_HOST_CLOSED,
        INPUT_HOST_SURPLUS,
        INPUT_HOST_OWN,

        INPUT_FLEET_BUSY,
        INPUT_FLEET_MIGRATION_COST,
        INPUT_FLEET_HORIZON,

        INPUT_EMPTY_RULE,
        INPUT_EMPTY_COST,
        INPUT_EMPTY_BENEFIT,
        INPUT_EMPTY_GAIN,
        INPUT_EMPTY_STAYING,
        INPUT_EMPTY_BUSY_TIME,
        INPUT_EMPTY_BUSY_2,
        INPUT_EMPTY_BUSY_4,
        INPUT_EMPTY_LEAVING_1,
        INPUT_EMPTY_LEAVING_2,
        INPUT_EMPTY_LEAVING_3,
        INPUT_EMPTY_SPARE,
        INPUT_EMPTY_AHEAD,
        INPUT_EMPTY_WAITED,
        INPUT_EMPTY_DRIFT,
        INPUT_EMPTY_STRAYS,
        INPUT_EMPTY_RISE_1,
        INPUT_EMPTY_RISE_2,
        INPUT_EMPTY_RISE_3,
        INPUT_EMPTY_RISE_4,
        INPUT_EMPTY_FALL,
        INPUT_EMPTY_UNREST,
        INPUT_EMPTY_LASTS_1,
        INPUT_EMPTY_LASTS_2,
        INPUT_EMPTY_LASTS_3,
        INPUT_EMPTY_KEPT,

        INPUT_TARGET_RULE,
        INPUT_TARGET_VCPUS_LEFT,
        INPUT_TARGET_MEMORY_LEFT,
        INPUT_TARGET_OUTLIVES,
        INPUT_TARGET_RANK,
        INPUT_TARGET_USABLE,

        INPUT_COUNT,
} NetworkInput;

typedef enum Layer {
        LAYER_VM,
        LAYER_HOST,
        LAYER_FLEET,
        LAYER_EMPTY,  /* of the action "empty this host now" */
        LAYER_TARGET, /* of the action "send this VM to that host" */
        LAYER_EMPTY_SCORE,
        LAYER_TARGET_SCORE,
        LAYER_COUNT,
} Layer;

#define EMBEDDING_UNITS 8
#define ACTION_UNITS 16
#define VERTEX_INPUTS_MAX (INPUT_TARGET_RULE - INPUT_EMPTY_RULE)
#define FAN_IN_MAX (3 * EMBEDDING_UNITS + VERTEX_INPUTS_MAX)
#define WEIGHT_COUNT 1562

/* A layer reads `n_links` units of earlier layers, then its inputs, then a constant 1. */
typedef struct LayerShape {
        size_t n_links;
        NetworkInput first_input;
        size_t n_inputs;
        size_t n_units;
} LayerShape;

extern const Names input_names, layer_names;
extern const LayerShape layer_shapes[LAYER_COUNT];

/* Returns the index at which a layer's weights begin. LAYER_COUNT gives the end of all. */
size_t layer_offset(Layer layer);

typedef struct Network {
        /* The range, mean and spread that each input had in training. */
        double low[INPUT_COUNT];
        double high[INPUT_COUNT];
        double mean[INPUT_COUNT];
        double spread[INPUT_COUNT];

        double weights[WEIGHT_COUNT];
        char *checksum; /* of its file, if it has one */
} Network;

extern const Schema network_schema;

/* Returns a new record with random hidden weights. It corrects nothing yet, so it agrees with the rule. */
Network *network_new(Random *random);

/* One VM, host, fleet or action in the graph: its inputs, and what its layer has computed from them. */
typedef struct Vertex {
        Layer layer;
        double inputs[VERTEX_INPUTS_MAX]; /* from the layer's first */

        double fan_in[FAN_IN_MAX];
        double units[ACTION_UNITS];
        double slopes[ACTION_UNITS]; /* the derivative, by each unit, of what is being differentiated */
} Vertex;

/* Sets an input, which must belong to the vertex's layer: vertex_set(&vertex, INPUT_VM_AGE, 0.5). */
static inline void vertex_set(Vertex *vertex, NetworkInput input, double value) {
        vertex->inputs[input - layer_shapes[vertex->layer].first_input] = value;
}

/* One thing that the agent may do: wait, empty this host, or send a VM to a host. */
typedef struct ScoredAction {
        bool waits; /* the action of waiting, which has no vertex and scores 0 */
        size_t vm;  /* for LAYER_TARGET */
        size_t host;
        double rule_score;
        Vertex vertex, last;
        double score;
        double slope; /* the derivative by the score, for features_add_gradient() */
} ScoredAction;

/* What one agent knows, and what it may do. It knows only its own host's VMs. */
typedef struct FeatureGraph {
        GArray *vms;   /* Vertex */
        GArray *hosts; /* Vertex */
        size_t own;    /* among the hosts */
        Vertex fleet;
        GArray *candidates; /* ScoredAction */
} FeatureGraph;

FeatureGraph *features_new(void);
void features_free(FeatureGraph *features);
DEFINE_CLEANUP(FeatureGraph *, features_free)

/* Calls `visit` for each input of each vertex. */
void features_visit(const FeatureGraph *features,
                    void (*visit)(void *userdata, NetworkInput input, double value),
                    void *userdata);

/* Computes the units of every VM and host, and of the fleet. */
void features_embed(FeatureGraph *features, const Network *network);
/* After features_embed(): sets each candidate's score, and returns the index of the best. */
size_t features_score(FeatureGraph *features, const Network *network);
/* After features_score(): adds the gradient of Σ slope · score, by the weights. */
void features_add_gradient(FeatureGraph *features,
                           const Network *network,
                           double gradient[static WEIGHT_COUNT]);
