/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

/* A leftover is a file that a VM has left behind on the host that it moved from, or that the
 * host has fetched for a VM. */

#include "base/record.h"
#include "base/text.h"
#include "base/units.h"

typedef enum LeftoverKind {
        LEFTOVER_DISK,
        LEFTOVER_UEFI,
        LEFTOVER_TPM,
        /* These two were fetched. Their version is their digest, since libvirt changes their owners. */
        LEFTOVER_MEDIUM,
        LEFTOVER_BASE, /* new VMs may be made from it, so it only ever makes way for another of its name */
} LeftoverKind;

typedef enum LeftoverState {
        LEFTOVER_UNKNOWN, /* it hasn't been looked at, or couldn't be */
        LEFTOVER_UNUSED,  /* the only state in which larsd removes or replaces it */
        LEFTOVER_IN_USE,
        LEFTOVER_CHANGED,
        LEFTOVER_GONE, /* the file is gone or is its VM's again, so the record goes too */
} LeftoverState;

typedef struct Leftover {
        char *name; /* as its VM's XML has it: a path, or "pool/volume" */
        char *path; /* empty until it has been looked at */
        LeftoverKind kind;
        char *vm_id;
        char *vm_name;
        char *peer; /* where the VM went */
        usec_t left_usec;
        uint64_t log_bytes; /* see Move */
        char *version;      /* of the file as the move left it; empty until that has been proved */
        uint64_t bytes;     /* that it takes on the disk */
        LeftoverState state;
        char *detail;  /* why it stays, as a sentence */
        bool remove;   /* in a task: remove it if it is unused */
        bool carried;  /* a medium that was copied for a new VM, and lasts no longer than the original on
                          `peer` */
        bool orphaned; /* that original is gone, so a VM that holds the copy doesn't keep it */
} Leftover;

/* What was seen of a leftover's file just now. */
typedef struct LeftoverFacts {
        const char *error; /* a sentence, if the rest couldn't be established */
        const char *path;
        bool exists;
        bool plain; /* it is a regular file on a local file system, and no symbolic link */
        const char *version;
        uint64_t bytes;
        /* The VM hasn't been started here since its move, and nothing has written to the file since the VM
         * stopped. This is only needed for a leftover without a version. */
        bool untouched;
        bool vm_is_here;  /* a VM with its UUID is defined or active on this host, and uses it */
        const char *user; /* "the VM web" or "the overlay /path", or NULL */
} LeftoverFacts;

static inline bool leftover_was_fetched(const Leftover *leftover) {
        return leftover->kind == LEFTOVER_MEDIUM || leftover->kind == LEFTOVER_BASE;
}

/* Whether the operator is shown it, and may have it removed. */
static inline bool leftover_is_listed(const Leftover *leftover) {
        return leftover->kind != LEFTOVER_BASE &&
               (leftover->kind != LEFTOVER_MEDIUM || leftover->state != LEFTOVER_IN_USE);
}

/* Whether a move of this VM may put its own file in the place of the leftover, if that is unused. */
static inline bool leftover_yields_to(const Leftover *leftover, const char *vm_id) {
        return leftover_was_fetched(leftover) || streq(leftover->vm_id, vm_id);
}

/* Returns a new record: the leftover in the state that the facts show. */
Leftover *leftover_judge(const Leftover *recorded, const LeftoverFacts *facts);

extern const Names leftover_kind_names, leftover_state_names;
extern const Schema leftover_schema;
