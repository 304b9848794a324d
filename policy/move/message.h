/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

/* The messages of the handover. Each may be lost, late or repeated, and holds durations, never times,
 * since clocks differ.
 *
 * Each side of a move repeats where it stands until the other catches up: the source in an Order, the
 * target in a Report. */

#include "policy/records/disk-copy.h"
#include "policy/records/move.h"
#include "policy/records/roster.h"

typedef enum OrderStep {
        STEP_UNKNOWN, /* from a newer peer; ignored */
        STEP_OFFER,   /* book room for this VM, or renew the lease */
        STEP_BEGIN,   /* the transfer is about to start */
        STEP_LOAD,    /* the VM is saved or shut off: make a paused copy */
        STEP_COMMIT,  /* the source's copy has ended; only if the order is `fresh` may the target's run */
        STEP_ABORT,
        STEP_FORGET, /* the source holds no open record of this move */
} OrderStep;

typedef struct Order {
        uint64_t move_id;
        OrderStep step;
        Offer *offer; /* with STEP_OFFER */
        bool fresh;   /* with STEP_COMMIT; see Move */
        bool paused;
        usec_t outage_usec; /* with STEP_LOAD and STEP_COMMIT: for how long the guest has stood still; 0 if
                               unknown */
        VmAnnotations *annotations; /* with the offer, and again with STEP_COMMIT */
        Backlog backlog;            /* with STEP_BEGIN */
        VmManifest *edited; /* with STEP_COMMIT: the VM was edited on the source too late to keep it there */
} Order;

typedef enum TargetState {
        TARGET_UNKNOWN, /* the target has no record of this move */
        TARGET_BOOKED,
        TARGET_READY, /* the transfer may start */
        TARGET_LOADED,
        TARGET_ARRIVED,  /* the VM is the target's now */
        TARGET_DROPPED,  /* the target has no copy, will run none, and holds no booking */
        TARGET_IN_DOUBT, /* it holds a paused copy, and waits for the operator */
        TARGET_POSSIBLE, /* the answer to a trial */
} TargetState;

typedef struct Report {
        uint64_t move_id;
        TargetState target_state;
        Refusal refusal;
        char *detail;
        bool begun; /* the target had agreed to the transfer, so its journal holds this state */
        /* With TARGET_ARRIVED: the VM doesn't run. With TARGET_READY: somebody has ended the copy that
         * was loaded, so the source keeps the VM if it still can. */
        bool stopped;
        /* With TARGET_DROPPED, or with `stopped`; see Move. The source neither starts nor defines the VM. */
        bool taken;
        uint64_t edits; /* with TARGET_ARRIVED: the edits_digest() of those that it has made, or 0 */
        uint64_t bytes;
        usec_t switchover_usec; /* see Move */
        usec_t outage_usec; /* with TARGET_ARRIVED: for how long the guest stood still in all; 0 if unknown
                             */
        TargetFindings findings;
} Report;

extern const Names step_names, target_state_names;
extern const Schema order_schema, report_schema;
