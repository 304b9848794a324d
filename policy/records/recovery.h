/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

/* A recovery gives one VM of a dead host to another host, the target. The target and its peers each store
 * this record, so that the dead host learns of it from any of them when it returns. */

#include "base/record.h"
#include "base/units.h"

/* Of a VM or a host in a record. */
#define RECOVERY_NAME_BYTES_MAX 255

/* A record only ever goes to a later state. */
typedef enum RecoveryState {
        /* The target means to take the VM, and may have done so by now. Only the target can tell. */
        RECOVERY_CLAIMED,
        RECOVERY_ABANDONED, /* says the target: it has not started the VM, and will not */
        RECOVERY_DONE,      /* says the target: the VM is its own */
        RECOVERY_CLOSED,    /* says the host that was dead: it has nothing left of the VM to put aside */
} RecoveryState;

typedef struct Recovery {
        uint64_t id; /* random, and chosen by the target */
        char *vm_id;
        char *vm_name;
        char *host; /* the dead one */
        char *target;
        RecoveryState state;
        usec_t claimed_usec;
        usec_t closed_usec;
        char *detail; /* once it is closed: what became of the old definition, if there was one */
        /* For a target whose agent restarts before it has finished */
        bool autostart;
        bool transient;
} Recovery;

extern const Names recovery_state_names;
extern const Schema recovery_schema;

/* Part of a host's ledger, for a peer. */
typedef struct LedgerMessage {
        GPtrArray *recoveries; /* Recovery */
        bool complete;         /* with this message the peer has been sent the whole ledger */

        /* clearance.h explains these. */
        bool asks;     /* for the receiver's whole ledger */
        bool vouches;  /* the sender has missed no recovery of the receiver's VMs */
        bool informed; /* nor of any other host's */
        bool cleared;  /* the sender has learned, since it booted, what became of its own VMs */
} LedgerMessage;

extern const Schema ledger_message_schema;
