/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

/* What a survey (survey.h) has found out about each VM. */

#include "policy/core/context.h"

/* A target that has said that it could take the VM. */
typedef struct PassedTrial {
        const Peer *peer;
        Estimate estimate;
        TargetFindings target;
} PassedTrial;

typedef struct VmFindings {
        char *vm_id;
        Vm *stand_in;        /* of a dormant VM, which holds its refusals itself; else NULL */
        GPtrArray *refusals; /* for backoff_exchange() */
        GArray *passed;      /* PassedTrial */
        unsigned refused_trials;

        /* Of its inspection */
        uint64_t inspection_id; /* while that is under way */
        usec_t asked_usec;
        bool inspected;
        VmManifest *manifest; /* NULL if none was needed, or it failed */
} VmFindings;

/* Returns a new table of VmFindings, by the VM's id. */
GHashTable *findings_new(void);
/* Adds an empty entry for a VM that runs here or is dormant. */
VmFindings *findings_insert(GHashTable *findings, const Agent *agent, const char *vm_id);
/* Returns NULL if there is none. `findings` may be NULL. */
VmFindings *findings_of(GHashTable *findings, const char *vm_id);

/* Returns the VM or its stand-in, or NULL if it has since been started or has stopped. */
Vm *findings_vm(const Agent *agent, const VmFindings *found);
/* Returns the trial that passed on that peer, or NULL. */
const PassedTrial *findings_passed(const VmFindings *found, const Peer *peer, Mechanism mechanism);
/* For a dormant VM: checks whether its trials have left a way to that peer, and predicts the move. */
Refusal findings_assess_dormant(
        const Agent *agent, const VmFindings *found, const Peer *peer, Estimate *ret, Error *why);
