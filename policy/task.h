/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

/* What the handover asks of libvirt. A task may take for ever, fail, or take effect although it reports a
 * failure, so each one can be repeated, and each ends by observing the copy. Only that observation counts.
 *
 * A move has at most one task under way, but that OBSERVE and CANCEL may run beside a TRANSFER, and RESUME
 * beside an OBSERVE or OBSERVE_PEER. */

#include "policy/move.h"

typedef enum TaskKind {
        /* Source. Gives the parcel, with all needs, and the dirty rate. Changes nothing about the VM. */
        TASK_INSPECT,
        /* Gives only the dirty rate. It belongs to no move: move_id is 0, and of the rest only vm_id is set.
         */
        TASK_MEASURE,
        /* Target. Gives the parcel's needs with `found` filled in. */
        TASK_PROBE,
        /* Source. Stamps the live metadata with the move's id and the birth time, turns autostart off, and
         * then migrates with PAUSED, saves, or shuts down cleanly. Ends when that does. Does none of it to a
         * VM that is no longer as the parcel describes it. */
        TASK_TRANSFER,
        /* Source. Aborts the migration or save, or stops waiting for the shutdown. */
        TASK_CANCEL,
        TASK_OBSERVE,
        /* Target. Observes the source's copy, through the source's libvirtd. */
        TASK_OBSERVE_PEER,
        /* Makes a stamped copy that is paused and has never run: restores the image, or starts the
         * definition. Does nothing if a copy is active already. */
        TASK_LOAD,
        /* Resumes the copy if it is COPY_PAUSED or COPY_FROZEN and bears this move's stamp. Otherwise does
         * nothing, and above all sends no resume that could take effect later. */
        TASK_RESUME,
        /* Makes the VM whole here: defined if it is persistent or `keep_defined` is set, with its autostart,
         * with born_usec in its metadata and no stamp. Removes the image if `remove_image` is set. Fails if
         * a transfer is under way, or if `remove_image` is set and no copy is active. */
        TASK_ADOPT,
        /* Leaves nothing of the VM here that could be started: destroys a copy that bears this move's stamp
         * and isn't running, and undefines the VM. Removes the disks that this move copied here, unless
         * `keep_disks` is set, but never another disk, an image, or UEFI or TPM state. Does nothing to any
         * other active copy, or to a definition that was here before the move. */
        TASK_DISCARD,
        /* Like MEASURE, the rest belong to no move. Each does nothing, and succeeds, unless the VM is as it
         * says. */
        /* Has libvirt save an active VM, and keep the image (a managed save). */
        TASK_SAVE,
        /* Starts a VM that has such an image, in the state in which it was saved. */
        TASK_START,
        /* Starts a VM that isn't active, paused: from its image if it has one. */
        TASK_ROUSE,
        /* Destroys a VM that is paused and whose vCPUs have never run. Fails if they have. */
        TASK_STOP,
        TASK_KIND_COUNT,
} TaskKind;

typedef struct Task {
        TaskKind kind;
        uint64_t move_id;
        bool incoming; /* this host is the move's target */
        char *vm_id;
        char *peer;
        Mechanism mechanism;
        bool trial;
        Parcel *parcel; /* NULL before INSPECT has given it */
        VmSettings *settings;
        char *save_directory;
        bool age_known;
        usec_t born_usec;
        usec_t started_usec;    /* when the transfer started, or 0 */
        uint64_t bytes_per_sec; /* TRANSFER's cap */
        bool keep_defined;
        bool remove_image;
        bool keep_disks;  /* the guest may have written to those that were copied here */
        bool keep_paused; /* SAVE: otherwise the VM will run when it is started, even if it is paused now */
} Task;

typedef enum CopyState {
        COPY_UNKNOWN,  /* libvirt didn't answer */
        COPY_ABSENT,   /* not active; it may still be defined */
        COPY_RUNNING,  /* or in any other active state not listed here */
        COPY_PAUSED,   /* whole: by the operator, or waiting for its commit */
        COPY_FROZEN,   /* on the source, paused by a migration or save that has no job any more */
        COPY_ARRIVING, /* on the target, not whole yet */
        COPY_LEAVING,  /* on the source, with a migration or save job */
} CopyState;

typedef struct Observation {
        CopyState state;
        uint64_t move_id; /* the active copy's stamp, or 0 */
        bool defined;
        bool paused;   /* COPY_LEAVING, and paused by the operator */
        bool migrated; /* COPY_ABSENT, and libvirt recorded that a migration ended it */
        bool image;    /* the parcel's image is there, and whole */

        /* Of the transfer, under way or completed; 0 if unknown. */
        uint64_t bytes;
        uint64_t remaining_bytes;
        usec_t downtime_usec;
} Observation;

typedef struct TaskResult {
        TaskKind kind;
        uint64_t move_id;
        char *vm_id;
        char *error;      /* a sentence; empty on success */
        Observation copy; /* taken after the work; not by MEASURE or PROBE */
        Parcel *parcel;   /* INSPECT */
        GPtrArray *needs; /* PROBE */
        bool dirty_known; /* INSPECT and MEASURE */
        double dirty_bytes_per_sec;
        bool outdated; /* TRANSFER: the VM wasn't as offered, and has not been touched */
} TaskResult;

extern const Names task_kind_names, copy_state_names;
extern const Schema task_schema, task_result_schema;
