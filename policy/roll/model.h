/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

/* The fleet as a roll would leave it at some hour of the night. It decides nothing itself: for each drain it
 * shows the selector (fleet/targets.h) what that host's agent would see then. */

#include "policy/fleet/targets.h"
#include "policy/roll/facts.h"

typedef struct ModelHost ModelHost;

typedef struct ModelVm {
        Vm vm; /* first, so that the selector's Vm is the ModelVm */
        const RollVm *facts;
        ModelHost *host;
        ModelHost *origin; /* where model_revert() puts it */
        bool stays;        /* a drain doesn't try to move it; the caller may set this */
        bool stranded;     /* an earlier turn has left it where it can't move again */
} ModelVm;

struct ModelHost {
        const RollHost *facts;
        RollTurn *turn; /* in the model's roll, or NULL; the host takes no VMs while that is open */
        GPtrArray *vms; /* ModelVm */

        /* model.c's own */
        GPtrArray *neighbours; /* ModelHost */
        Peer peer;
        Summary *summary; /* NULL if it is outdated, and then so is the peer's profile */
        bool reopens;     /* it is out of service only for a turn that the model takes as done */
};

typedef struct FleetModel {
        Roll *roll;       /* its own copy */
        GPtrArray *hosts; /* ModelHost */
        GPtrArray *vms;   /* ModelVm */
        Settings *settings;
        GHashTable *no_annotations; /* stays empty */
} FleetModel;

/* Borrows `hosts`, a list of RollHost. Turns that are open count as done. */
FleetModel *model_new(const Roll *roll, const GPtrArray *hosts);
void model_free(FleetModel *model);
DEFINE_CLEANUP(FleetModel *, model_free)

/* Returns NULL for a host that gave no facts. */
ModelHost *model_host(const FleetModel *model, const char *name);

/* Told of each VM of a drain. `why` is NULL if the VM has moved to vm->host. */
typedef void (*DepartureHandler)(const ModelVm *vm, const char *why, void *userdata);

/* Moves the host's VMs as its drain would. */
void model_drain(FleetModel *model, ModelHost *host, DepartureHandler handler, void *userdata);

/* Returns whether the hosts in service around a drained one could lose `count` more. */
bool model_has_spares(FleetModel *model, const ModelHost *drained, uint32_t count);

/* Returns whether a VM that a move has brought to its present host can't leave that again. */
bool model_is_one_way(const ModelVm *vm);

/* Brings home the VMs of the hosts whose turns were open. */
void model_recall(FleetModel *model);

/* Keep, or take back, all moves since the last call of either. */
void model_commit(FleetModel *model);
void model_revert(FleetModel *model);
/* Keeps those of these moves that are one way, and marks their VMs as stranded. */
void model_strand(FleetModel *model);
