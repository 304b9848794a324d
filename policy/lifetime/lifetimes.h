/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

/* How long this host's VMs will live. This joins the model to the agent: it feeds it the VMs' comings and
 * goings, shares its evidence with peers, and answers questions from it. */

#include "policy/core/context.h"
#include "policy/lifetime/model.h"
#include "policy/lifetime/payoff.h"

typedef struct Lifetimes Lifetimes;

/* What "larsctl simulate" puts in the model's place, to show what prediction is worth. All zero is the
 * model. */
typedef struct Predictor {
        /* Ignore groups, shapes, use and declarations: one lifetime curve serves all VMs, each at its own
         * age. */
        bool one_curve;
        /* If set, this returns when the VM ends, on the agent's clock, or USEC_INFINITY. `vm_id` is NULL for
         * the new VM that is being placed. */
        usec_t (*end_of)(void *userdata, const char *vm_id);
        void *userdata;
} Predictor;

/* Call it before the agent's first step. */
void lifetime_set_predictor(Agent *agent, const Predictor *predictor);

/* --- Predictions. These change nothing. --- */

/* Returns the chance that the VM still runs `ahead_usec` after `now_usec`. */
double lifetime_survival(const Agent *agent, const Vm *vm, usec_t now_usec, usec_t ahead_usec);
/* Return the time from `now_usec` by which the VM will have ended with that probability. */
double lifetime_remaining_seconds(const Agent *agent, const Vm *vm, usec_t now_usec, double probability);
usec_t lifetime_remaining(const Agent *agent, const Vm *vm, usec_t now_usec, double probability);
/* Returns the median life of a VM that starts at `now_usec`. */
double lifetime_of_new_vm_seconds(
        const Agent *agent, usec_t now_usec, Resources size, const char *group, Declaration declared);
/* Returns the time in which the VM's prediction changes much by itself: its age, or less as it nears an end
 * that its declaration foretells. */
double lifetime_scale_seconds(const Agent *agent, const Vm *vm);

/* Fills in the VM's survival at each point of the grid. */
void lifetime_curve(const Agent *agent, const Vm *vm, const TimeGrid *grid, double ret[static GRID_POINTS]);
/* The same for one draw from the model's uncertainty. With one seed, the VMs of a group draw alike. */
void lifetime_draw_curve(const Agent *agent,
                         const Vm *vm,
                         const TimeGrid *grid,
                         uint64_t seed,
                         DrawCache *draws,
                         double ret[static GRID_POINTS]);
/* The same for a new VM of which nothing is known. */
void lifetime_curve_of_any_vm(const Agent *agent, const TimeGrid *grid, double ret[static GRID_POINTS]);

/* About how many VMs a prediction rests on. Old evidence counts for less. */
typedef struct PredictionBasis {
        double vms;          /* that were followed beyond the VM's age, here or on a peer */
        double group_vms;    /* those of them that were of its group */
        double declarations; /* like its own, that have been put to the test */
} PredictionBasis;

PredictionBasis lifetime_basis(const Vm *vm, usec_t now_usec);
/* Returns whether the prediction rests neither on a declaration that still holds nor on enough history. */
bool lifetime_is_guess(const Vm *vm, usec_t now_usec);

/* Returns the model itself, for measuring its size. */
const LifetimeModel *lifetimes_model(const Agent *agent);

/* --- Learning --- */

Lifetimes *lifetimes_new(void);
/* Call it while the agent's VMs still exist. */
void lifetimes_free(Agent *agent);

void lifetimes_restore(Agent *agent, const Evidence *row);
/* Learns from the notices about VMs. */
void lifetimes_on_notice(Agent *agent, const Notice *notice);
/* Counts the time that the VMs have lived since the last call, and renews their predictions. */
void lifetimes_update(Agent *agent);
/* Stores what the exits since the last call have taught. It is cheap when there are none. */
void lifetimes_store(Agent *agent);

/* --- Sharing --- */

/* Takes a peer's evidence in. Sends NOTICE_NEW_EVIDENCE if it bears on a VM of this host. */
void lifetimes_receive(Agent *agent, const Peer *peer, const EvidenceMessage *message);
/* Call it after peer->up has changed, or the peer has `connected` anew. */
void lifetimes_peer_changed(Agent *agent, Peer *peer, bool connected);
/* Sends a peer that has just connected all the evidence that the others have been sent. */
void lifetimes_introduce(Agent *agent, const Peer *peer);
/* Sends new evidence to the peers, if that is due after an update. Returns when to call it again. */
usec_t lifetimes_share(Agent *agent);
