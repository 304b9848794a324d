/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

/* Why a VM stays. A refusal is a code, for programs and for deciding when to try again, and a sentence. */

#include "base/error.h"
#include "base/text.h"

typedef enum Refusal {
        REFUSAL_OTHER, /* what a code from a newer peer reads as */
        REFUSAL_NONE,
        REFUSAL_NO_ROOM,
        REFUSAL_NOT_TAKING, /* the target is closed, empty, paused or only advising */
        REFUSAL_BUSY,       /* a job, a backup or another move is under way */
        REFUSAL_DUPLICATE,  /* the target has a VM of that name or UUID, or the VM is active twice */
        REFUSAL_SETTINGS,   /* the VM's settings, or the configuration */
        REFUSAL_MANAGED,    /* it belongs to a manager */
        REFUSAL_CPU,
        REFUSAL_MACHINE, /* machine type, emulator, firmware or QEMU's version */
        REFUSAL_MEMORY,  /* huge pages, NUMA or pinning */
        REFUSAL_NETWORK,
        REFUSAL_SECRET,
        REFUSAL_STORAGE,
        REFUSAL_DEVICE,
        REFUSAL_STATE,    /* snapshots, checkpoints, UEFI or TPM state would be left behind */
        REFUSAL_TOO_BUSY, /* it dirties memory faster than the link carries it */
        REFUSAL_UNREACHABLE,
        REFUSAL_STALE,  /* the VM or the decision has changed since */
        REFUSAL_FAILED, /* a move was tried and failed */
        REFUSAL_RULE,   /* a pin, a hold, a label, an affinity rule, or the rest after a move */
        REFUSAL_OLDER,  /* the target's QEMU is older, so it is only a last resort */
} Refusal;

/* Returns whether the cause may go away by itself, as a lack of room, a job or a silent peer may. */
static inline bool refusal_is_transient(Refusal refusal) {
        return refusal == REFUSAL_NO_ROOM || refusal == REFUSAL_NOT_TAKING || refusal == REFUSAL_BUSY ||
               refusal == REFUSAL_UNREACHABLE || refusal == REFUSAL_STALE;
}

extern const Names refusal_names;

/* return refuse(why, REFUSAL_STORAGE, "%s is missing.", path); */
#define refuse(why, refusal, ...) error_set((why), (refusal), __VA_ARGS__)
