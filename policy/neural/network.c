/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* The network's layers, and its forward and backward passes. */

#include "policy/neural/network.h"

#include <math.h>

#include "base/alloc.h"

/* A sum of VMs is read in units of a typical host's count. */
#define VM_SUM_SCALE 0.125

DEFINE_NAMES(input_names,
             [INPUT_VM_VCPUS] = "vm-vcpus",
             [INPUT_VM_MEMORY] = "vm-memory",
             [INPUT_VM_AGE] = "vm-age",
             [INPUT_VM_COST] = "vm-cost",
             [INPUT_VM_SURVIVAL_1] = "vm-survival-1",
             [INPUT_VM_SURVIVAL_2] = "vm-survival-2",
             [INPUT_VM_SURVIVAL_3] = "vm-survival-3",
             [INPUT_VM_SURVIVAL_4] = "vm-survival-4",
             [INPUT_HOST_VCPUS] = "host-vcpus-used",
             [INPUT_HOST_MEMORY] = "host-memory-used",
             [INPUT_HOST_VMS] = "host-vms",
             [INPUT_HOST_PRICE] = "host-price",
             [INPUT_HOST_EXIT] = "host-exit",
             [INPUT_HOST_SIZE] = "host-size",
             [INPUT_HOST_CLOSED] = "host-closed",
             [INPUT_HOST_SURPLUS] = "host-surplus",
             [INPUT_HOST_OWN] = "host-own",
             [INPUT_FLEET_BUSY] = "busy-hosts",
             [INPUT_FLEET_MIGRATION_COST] = "migration-cost",
             [INPUT_FLEET_HORIZON] = "horizon",
             [INPUT_EMPTY_RULE] = "rule-lead",
             [INPUT_EMPTY_COST] = "cost",
             [INPUT_EMPTY_BENEFIT] = "benefit",
             [INPUT_EMPTY_GAIN] = "gain",
             [INPUT_EMPTY_STAYING] = "gain-later",
             [INPUT_EMPTY_BUSY_TIME] = "busy-time",
             [INPUT_EMPTY_BUSY_2] = "busy-2",
             [INPUT_EMPTY_BUSY_4] = "busy-4",
             [INPUT_EMPTY_LEAVING_1] = "leaving-1",
             [INPUT_EMPTY_LEAVING_2] = "leaving-2",
             [INPUT_EMPTY_LEAVING_3] = "leaving-3",
             [INPUT_EMPTY_SPARE] = "spare-room",
             [INPUT_EMPTY_AHEAD] = "hosts-ahead",
             [INPUT_EMPTY_WAITED] = "time-surplus",
             [INPUT_EMPTY_DRIFT] = "demand-drift",
             [INPUT_EMPTY_STRAYS] = "strays",
             [INPUT_EMPTY_RISE_1] = "demand-rise-1",
             [INPUT_EMPTY_RISE_2] = "demand-rise-2",
             [INPUT_EMPTY_RISE_3] = "demand-rise-3",
             [INPUT_EMPTY_RISE_4] = "demand-rise-4",
             [INPUT_EMPTY_FALL] = "demand-fall",
             [INPUT_EMPTY_UNREST] = "demand-unrest",
             [INPUT_EMPTY_LASTS_1] = "room-lasts-1",
             [INPUT_EMPTY_LASTS_2] = "room-lasts-2",
             [INPUT_EMPTY_LASTS_3] = "room-lasts-3",
             [INPUT_EMPTY_KEPT] = "promises-kept",
             [INPUT_TARGET_RULE] = "target-rule",
             [INPUT_TARGET_VCPUS_LEFT] = "target-vcpus-left",
             [INPUT_TARGET_MEMORY_LEFT] = "target-memory-left",
             [INPUT_TARGET_OUTLIVES] = "target-outlives",
             [INPUT_TARGET_RANK] = "target-standing",
             [INPUT_TARGET_USABLE] = "target-usable-room");

DEFINE_NAMES(layer_names,
             [LAYER_VM] = "vm",
             [LAYER_HOST] = "host",
             [LAYER_FLEET] = "fleet",
             [LAYER_EMPTY] = "empty",
             [LAYER_TARGET] = "target",
             [LAYER_EMPTY_SCORE] = "empty-score",
             [LAYER_TARGET_SCORE] = "target-score");

#define INPUTS(first, end) (first), (end) - (first)

/* A score reads its action's inputs again, so that a linear correction needn't pass through the hidden
 * units. */
const LayerShape layer_shapes[LAYER_COUNT] = {
        [LAYER_VM] = { 0, INPUTS(INPUT_VM_VCPUS, INPUT_HOST_VCPUS), EMBEDDING_UNITS },
        [LAYER_HOST] = { EMBEDDING_UNITS, INPUTS(INPUT_HOST_VCPUS, INPUT_FLEET_BUSY), EMBEDDING_UNITS },
        [LAYER_FLEET] = { EMBEDDING_UNITS, INPUTS(INPUT_FLEET_BUSY, INPUT_EMPTY_RULE), EMBEDDING_UNITS },
        [LAYER_EMPTY] = { (size_t) 2 * EMBEDDING_UNITS,
                          INPUTS(INPUT_EMPTY_RULE, INPUT_TARGET_RULE),
                          ACTION_UNITS },
        [LAYER_TARGET] = { (size_t) 3 * EMBEDDING_UNITS,
                           INPUTS(INPUT_TARGET_RULE, INPUT_COUNT),
                           ACTION_UNITS },
        [LAYER_EMPTY_SCORE] = { ACTION_UNITS, INPUTS(INPUT_EMPTY_RULE, INPUT_TARGET_RULE), 1 },
        [LAYER_TARGET_SCORE] = { ACTION_UNITS, INPUTS(INPUT_TARGET_RULE, INPUT_COUNT), 1 },
};

DEFINE_SCHEMA(network_schema,
              Network,
              DOUBLES_FIELD("Low", Network, low),
              DOUBLES_FIELD("High", Network, high),
              DOUBLES_FIELD("Mean", Network, mean),
              DOUBLES_FIELD("Spread", Network, spread),
              DOUBLES_FIELD("Weights", Network, weights),
              STRING_FIELD("Checksum", Network, checksum));

static size_t fan_in_of(Layer layer) {
        return layer_shapes[layer].n_links + layer_shapes[layer].n_inputs;
}

size_t layer_offset(Layer layer) {
        size_t offset = 0;

        for (Layer earlier = 0; earlier < layer; earlier++)
                offset += (fan_in_of(earlier) + 1) * layer_shapes[earlier].n_units;
        return offset;
}

static bool gives_score(Layer layer) {
        return layer >= LAYER_EMPTY_SCORE;
}

Network *network_new(Random *random) {
        Network *network = record_new(&network_schema);

        for (NetworkInput input = 0; input < INPUT_COUNT; input++)
                network->spread[input] = 1;
        for (Layer layer = 0; !gives_score(layer); layer++)
                for (size_t i = layer_offset(layer); i < layer_offset(layer + 1); i++)
                        network->weights[i] = random_normal(random) / sqrt((double) fan_in_of(layer));
        return network;
}

FeatureGraph *features_new(void) {
        FeatureGraph *features = new0(FeatureGraph, 1);

        features->vms = g_array_new(false, false, sizeof(Vertex));
        features->hosts = g_array_new(false, false, sizeof(Vertex));
        features->fleet.layer = LAYER_FLEET;
        features->candidates = g_array_new(false, false, sizeof(ScoredAction));
        return features;
}

void features_free(FeatureGraph *features) {
        g_array_unref(features->vms);
        g_array_unref(features->hosts);
        g_array_unref(features->candidates);
        free(features);
}

static void visit_vertex(const Vertex *vertex, void (*visit)(void *, NetworkInput, double), void *userdata) {
        const LayerShape *shape = &layer_shapes[vertex->layer];

        for (size_t i = 0; i < shape->n_inputs; i++)
                visit(userdata, (NetworkInput) (shape->first_input + i), vertex->inputs[i]);
}

void features_visit(const FeatureGraph *features,
                    void (*visit)(void *userdata, NetworkInput input, double value),
                    void *userdata) {
        visit_vertex(&features->fleet, visit, userdata);
        ARRAY_FOREACH(const Vertex, host, features->hosts)
                visit_vertex(host, visit, userdata);
        ARRAY_FOREACH(const Vertex, vm, features->vms)
                visit_vertex(vm, visit, userdata);
        ARRAY_FOREACH(const ScoredAction, candidate, features->candidates)
                if (!candidate->waits)
                        visit_vertex(&candidate->vertex, visit, userdata);
}

static void add_scaled(double *sum, const double *values, double factor, size_t count) {
        for (size_t i = 0; i < count; i++)
                sum[i] += factor * values[i];
}

/* Computes the vertex's units, once the links in its `fan_in` are filled in. A unit gives x / √(1 + x²),
 * which is smooth and lies between -1 and 1. */
static void forward(Vertex *vertex, const Network *network) {
        const LayerShape *shape = &layer_shapes[vertex->layer];
        const double *weights = network->weights + layer_offset(vertex->layer);
        size_t width = fan_in_of(vertex->layer);

        for (size_t i = 0, input = shape->first_input; i < shape->n_inputs; i++, input++)
                vertex->fan_in[shape->n_links + i] =
                        (vertex->inputs[i] - network->mean[input]) / network->spread[input];

        for (size_t unit = 0; unit < shape->n_units; unit++, weights += width + 1) {
                double sum = weights[width];

                for (size_t i = 0; i < width; i++)
                        sum += weights[i] * vertex->fan_in[i];
                vertex->units[unit] = gives_score(vertex->layer) ? sum : sum / sqrt(1 + sum * sum);
                vertex->slopes[unit] = 0;
        }
}

/* Adds the vertex's part to `gradient`, zeroes the slopes of its units, and fills in those of its links. */
static void
backward(Vertex *vertex, const Network *network, double *gradient, double ret_links[static FAN_IN_MAX]) {
        const LayerShape *shape = &layer_shapes[vertex->layer];
        size_t width = fan_in_of(vertex->layer), offset = layer_offset(vertex->layer);

        memset(ret_links, 0, shape->n_links * sizeof(double));
        for (size_t unit = 0; unit < shape->n_units; unit++, offset += width + 1) {
                double rest = gives_score(vertex->layer) ? 1 : 1 - vertex->units[unit] * vertex->units[unit];
                double slope = vertex->slopes[unit] * rest * sqrt(rest);

                vertex->slopes[unit] = 0;
                add_scaled(gradient + offset, vertex->fan_in, slope, width);
                gradient[offset + width] += slope;
                add_scaled(ret_links, network->weights + offset, slope, shape->n_links);
        }
}

static void sum_into(Vertex *vertex, const GArray *parts, double factor) {
        memset(vertex->fan_in, 0, EMBEDDING_UNITS * sizeof(double));
        for (size_t i = 0; parts && i < parts->len; i++)
                add_scaled(vertex->fan_in, g_array_index(parts, Vertex, i).units, factor, EMBEDDING_UNITS);
}

/* The sum of the hosts is divided by their number, which is an input of its own. */
void features_embed(FeatureGraph *features, const Network *network) {
        ARRAY_FOREACH(Vertex, vm, features->vms)
                forward(vm, network);
        for (size_t i = 0; i < features->hosts->len; i++) {
                Vertex *host = &g_array_index(features->hosts, Vertex, i);

                sum_into(host, i == features->own ? features->vms : NULL, VM_SUM_SCALE);
                forward(host, network);
        }
        sum_into(&features->fleet, features->hosts, 1.0 / features->hosts->len);
        forward(&features->fleet, network);
}

/* The embeddings that an action reads: the fleet's, its host's, and its VM's if it has one. */
static size_t links_of(FeatureGraph *features, const ScoredAction *candidate, Vertex *ret[static 3]) {
        ret[0] = &features->fleet;
        ret[1] = &g_array_index(features->hosts, Vertex, candidate->host);
        ret[2] = &g_array_index(features->vms, Vertex, candidate->vm);
        return layer_shapes[candidate->vertex.layer].n_links / EMBEDDING_UNITS;
}

static double correction(FeatureGraph *features, ScoredAction *candidate, const Network *network) {
        Vertex *vertex = &candidate->vertex, *last = &candidate->last, *links[3];

        for (size_t i = links_of(features, candidate, links); i-- > 0;)
                memcpy(vertex->fan_in + i * EMBEDDING_UNITS,
                       links[i]->units,
                       EMBEDDING_UNITS * sizeof(double));
        forward(vertex, network);

        last->layer = vertex->layer == LAYER_EMPTY ? LAYER_EMPTY_SCORE : LAYER_TARGET_SCORE;
        memcpy(last->inputs, vertex->inputs, sizeof(vertex->inputs));
        memcpy(last->fan_in, vertex->units, sizeof(vertex->units));
        forward(last, network);
        return last->units[0];
}

size_t features_score(FeatureGraph *features, const Network *network) {
        ScoredAction *all = &g_array_index(features->candidates, ScoredAction, 0);
        size_t best = 0;

        for (size_t i = 0; i < features->candidates->len; i++) {
                all[i].score = all[i].waits ? 0 : all[i].rule_score + correction(features, &all[i], network);
                if (all[i].score > all[best].score)
                        best = i;
        }
        return best;
}

void features_add_gradient(FeatureGraph *features,
                           const Network *network,
                           double gradient[static WEIGHT_COUNT]) {
        double slopes[FAN_IN_MAX], unused[FAN_IN_MAX];
        Vertex *links[3];

        ARRAY_FOREACH(ScoredAction, candidate, features->candidates) {
                if (candidate->waits)
                        continue;
                candidate->last.slopes[0] = candidate->slope;
                backward(&candidate->last, network, gradient, slopes);
                add_scaled(candidate->vertex.slopes, slopes, 1, ACTION_UNITS);
                backward(&candidate->vertex, network, gradient, slopes);
                for (size_t i = links_of(features, candidate, links); i-- > 0;)
                        add_scaled(links[i]->slopes, slopes + i * EMBEDDING_UNITS, 1, EMBEDDING_UNITS);
        }

        backward(&features->fleet, network, gradient, slopes);
        ARRAY_FOREACH(Vertex, host, features->hosts)
                add_scaled(host->slopes, slopes, 1.0 / features->hosts->len, EMBEDDING_UNITS);
        for (size_t i = 0; i < features->hosts->len; i++)
                backward(&g_array_index(features->hosts, Vertex, i),
                         network,
                         gradient,
                         i == features->own ? slopes : unused);
        ARRAY_FOREACH(Vertex, vm, features->vms) {
                add_scaled(vm->slopes, slopes, VM_SUM_SCALE, EMBEDDING_UNITS);
                backward(vm, network, gradient, unused);
        }
}
