/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

/* One run of "larsctl recover", on the host where it was asked for. It isn't stored: the ledger has all that
 * a second run needs in order to go on. */

#include "policy/recovery/message.h"

typedef enum RecoveryJobState {
        RECOVERY_JOB_SURVEYING,
        RECOVERY_JOB_PLANNING,
        RECOVERY_JOB_FENCING,
        RECOVERY_JOB_STARTING,
        /* The rest are ends. */
        RECOVERY_JOB_PLANNED, /* of a dry run */
        RECOVERY_JOB_DONE,
        RECOVERY_JOB_BLOCKED, /* some VMs can't be recovered */
        RECOVERY_JOB_FAILED,  /* it may not go on, and `failure` says why */
} RecoveryJobState;

/* What becomes of one VM. */
typedef enum RecoveryFate {
        RECOVERY_FATE_PLANNED, /* for `target`, which is NULL while none is chosen */
        RECOVERY_FATE_ORDERED,
        RECOVERY_FATE_RECOVERED,
        RECOVERY_FATE_ELSEWHERE, /* `target` has it already */
        RECOVERY_FATE_DORMANT,   /* it was shut off, and is left */
        RECOVERY_FATE_BLOCKED,
} RecoveryFate;

/* What a host has said of taking a VM. */
typedef struct TargetVerdict {
        Refusal refusal;
        char *detail;
} TargetVerdict;

typedef struct RecoveryItem {
        char *home; /* the dead host whose roster has it */
        RosterEntry *vm;
        RecoveryFate fate;
        char *target;
        Refusal refusal;
        char *detail;
        GHashTable *verdicts; /* TargetVerdict, by the host's name */

        uint64_t order_id; /* of the question that `target` has yet to answer, or 0 */
        usec_t ordered_usec, sent_usec;
        usec_t not_before_usec;
        unsigned clashes; /* with other recoveries */
} RecoveryItem;

typedef struct RecoveryJob {
        uint64_t id;
        char *dead_hosts; /* with spaces between */
        char *caller;
        bool powered_off, dormant_too, dry_run;

        RecoveryJobState state;
        usec_t started_usec, entered_usec, sent_usec;
        usec_t locked_usec; /* when a start first failed for a lock on a disk, or 0 */
        char *failure;
        GString *warnings; /* sentences, one a line */
        GPtrArray *items;  /* RecoveryItem, highest priority first */

        GHashTable *awaited; /* the names of the hosts whose survey, or whose fence, has yet to end */
        GString *surveyed;   /* with spaces between */
        GHashTable *surveys; /* RecoveryMessage: the answers, by the host's name */
        size_t n_unread;     /* rosters */
} RecoveryJob;

extern const Names recovery_job_state_names;

static inline bool recovery_job_has_ended(const RecoveryJob *job) {
        return job->state >= RECOVERY_JOB_PLANNED;
}

static inline uint32_t recovery_item_priority(const RecoveryItem *item) {
        return item->vm->restart && item->vm->restart->settings ? item->vm->restart->settings->priority : 0;
}

RecoveryJob *recovery_job_new(void);
void recovery_job_free(void *pointer);

/* Adds a VM of the dead host `home`, to be planned. */
RecoveryItem *recovery_job_add(RecoveryJob *job, const char *home, const RosterEntry *vm);
void recovery_job_warn(RecoveryJob *job, const char *format, ...) _printf_(2, 3);

/* Gives the item a fate that needs no more work. `target` and `detail` may be NULL. */
void recovery_item_settle(
        RecoveryItem *item, RecoveryFate fate, const char *target, Refusal refusal, const char *detail);
/* Notes what the item's target has said of it. */
void recovery_item_note_verdict(RecoveryItem *item, Refusal refusal, const char *detail);
/* Returns the word for its fate that the bus shows. */
const char *recovery_item_fate_name(const RecoveryItem *item);
