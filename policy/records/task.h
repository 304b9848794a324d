/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

/* What the handover asks of libvirt. A task may take for ever, fail, or take effect although it reports a
 * failure, so each one can be repeated, and each ends by observing this host's copy of the VM. Only that
 * observation counts.
 *
 * A move leaves two traces. Its stamp is its id in the live metadata of a running copy. Its mark is a
 * file on the host, which outlasts the copy and is kept apart from the journal.
 *
 * A move has at most one task under way, except that OBSERVE, CANCEL and ALLOW_DOWNTIME may run beside a
 * TRANSFER, CANCEL beside CREATE_DISKS, and RESUME beside an OBSERVE or OBSERVE_PEER. */

#include "policy/records/disk-copy.h"
#include "policy/records/leftover.h"
#include "policy/records/move.h"

typedef enum TaskKind {
        /* Source. Gives the manifest, with all needs, and the dirty rate. Changes nothing about the VM. */
        TASK_INSPECT,
        /* Gives only the dirty rate. It belongs to no move: move_id is 0, and of the rest only vm_id is set.
         */
        TASK_MEASURE,
        /* Target. Gives the manifest's needs with `found` filled in. */
        TASK_PROBE,
        /* Target. Fetches the read-only files that it lacks, and makes the empty files that a live migration
         * copies disks into. Replaces those of `leftovers` that are this VM's and unused, and fails if any
         * other file is in the way. */
        TASK_CREATE_DISKS,
        /* Source. Leaves the move's mark, stamps the live metadata, turns autostart off unless the
         * manifest is guarded, and then migrates with PAUSED, saves, or shuts down cleanly. Ends when
         * that does. Does none of it to a VM that is no longer as the manifest describes it. */
        TASK_TRANSFER,
        /* Aborts the source's migration or save, its wait for a shutdown, or the target's fetching. */
        TASK_CANCEL,
        /* Source. Lets this move's migration pause the guest for `downtime_usec`. */
        TASK_ALLOW_DOWNTIME,
        TASK_OBSERVE,
        /* Observes the other host's copy, through that host's libvirtd. */
        TASK_OBSERVE_PEER,
        /* Leaves the move's mark, and makes a stamped copy that is paused and has never run: restores the
         * image, or starts the definition. On the target it also defines a persistent VM. Does nothing if a
         * copy is active already. It does nothing to a VM that is superseded, or whose edits on the source
         * aren't the task's. */
        TASK_LOAD,
        /* Resumes the copy if it is COPY_PAUSED or COPY_FROZEN and bears this move's stamp. Otherwise does
         * nothing, and above all sends no resume that could take effect later. */
        TASK_RESUME,
        /* Leaves the VM here as an ordinary one: defined and with autostart as `define` and `autostart`
         * say, with born_usec in its metadata and no stamp. Removes the move's mark, and the image if a
         * copy is active. Fails if a transfer is under way, or if `active` is no longer so. */
        TASK_ADOPT,
        /* Leaves nothing of the VM here that could be started: destroys a copy that bears this move's stamp
         * and isn't running, and undefines the VM, which the source notes in its mark. Removes the disks
         * that this move copied here, unless `keep_disks` is set, but never another disk, an image, or UEFI
         * or TPM state. Does nothing to any other active copy, or to a definition that isn't marked as this
         * move's. On the source it does nothing to a VM that is superseded, or whose edits aren't the
         * task's. */
        TASK_DISCARD,
        /* Target. Gives the VM the changes from `manifest` to `edited`. Fails if it was edited here too, or
         * is being moved again. */
        TASK_EDIT,
        /* Like MEASURE, the rest belong to no move. Each does nothing, and succeeds, if the VM isn't in
         * the state that its comment names. */
        /* Has libvirt save an active VM, and keep the image (a managed save). */
        TASK_SAVE,
        /* Starts a VM that has such an image, in the state in which it was saved. With `active`: resumes a
         * VM that is paused and has no job. */
        TASK_START,
        /* Starts a VM that isn't active, paused: from its image if it has one. */
        TASK_START_PAUSED,
        /* Destroys a VM that is paused and whose vCPUs have never run. Fails if they have. */
        TASK_STOP,
        /* Has the guest agent, if there is one, set the clock of a guest that was saved for a while. */
        TASK_SET_CLOCK,
        /* Gives what a live migration would send of an active VM's local disks. */
        TASK_MEASURE_DISKS,
        /* Belongs to no VM. Gives `leftovers` as they are now, and removes those that ask for it and are
         * unused. */
        TASK_CHECK_LEFTOVERS,
        /* With `active`: has libvirt save the VM as it is (MECHANISM_SUSPEND), or asks its guest to shut
         * down and doesn't wait. With `define` it first defines a transient VM. Without `active`: turns
         * autostart off for a VM that has stopped. */
        TASK_PUT_AWAY,
        /* Undoes that: turns `autostart` on, starts the VM unless its image has gone, and with `define`
         * undefines it again. */
        TASK_BRING_BACK,
        /* Writes the definition of an inactive VM to a file, says where in a remark, and undefines it.
         * `move_id` is the id of the VM's recovery. Gives `copy`, and with `trial` does nothing else. */
        TASK_PUT_ASIDE,
        /* Starts an inactive VM that has autostart or is saved, since the hook has held libvirt's own start.
         */
        TASK_AUTOSTART,
        /* Belongs to no VM. Succeeds if the libvirt of `peer` takes a connection. */
        TASK_REACH_PEER,
        /* Defines a dead host's VM from `manifest`, and with `active` starts it; or removes it again if it
         * doesn't start. It does neither if the VM is here already, or there is no manifest. Then it turns
         * `autostart` on, and without `define` makes a running VM transient. */
        TASK_RECOVER,
        /* Gives the manifest's needs with `found` filled in, for a VM that no host has yet. */
        TASK_FIND_NEEDS,
        /* Copies those needs, which are media, from `peer`, and gives the copies as `leftovers`. */
        TASK_CARRY_MEDIA,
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
        VmManifest *manifest; /* NULL before INSPECT has given it */
        VmManifest *edited;   /* the VM after the edits that are known; NULL if there are none */
        VmSettings *settings;
        char *save_directory;
        bool age_known;
        usec_t born_usec;
        usec_t started_usec;     /* when the transfer started, or 0 */
        uint64_t bytes_per_sec;  /* TRANSFER's cap */
        uint64_t log_bytes;      /* see Move */
        bool leaves_mark;        /* see Move */
        usec_t downtime_usec;    /* TRANSFER and ALLOW_DOWNTIME */
        TargetFindings findings; /* TRANSFER */
        GPtrArray *leftovers;    /* Leftover, for the tasks that look at files or replace them */
        bool skips_dirty_rate;   /* INSPECT */
        bool active;             /* a copy was active at the last observation */
        bool define;             /* ADOPT: if it isn't defined */
        bool autostart;          /* ADOPT: turn it on */
        bool keep_definition;    /* ADOPT and DISCARD: write it to a file, and say where in a remark */
        bool was_off;            /* EDIT: a drain started the VM only in order to move it */
        bool keep_disks;         /* the guest may have written to those that were copied here */
        bool new_password;       /* RECOVER: give its consoles one */
        /* SAVE: otherwise the VM will run when it is started, even if it is paused now. ADOPT: pause it
         * again if libvirt has resumed it after a failed migration. */
        bool keep_paused;
} Task;

typedef enum CopyState {
        COPY_UNKNOWN,  /* libvirt didn't answer */
        COPY_ABSENT,   /* not active; it may still be defined */
        COPY_RUNNING,  /* or in any other active state not listed here */
        COPY_PAUSED,   /* complete, and paused by the operator or until its commit */
        COPY_FROZEN,   /* on the source, paused by a migration or save that has no job any more */
        COPY_ARRIVING, /* on the target, and still incomplete */
        COPY_LEAVING,  /* on the source, with a migration or save job */
} CopyState;

/* How a QEMU process ended. */
typedef enum StopCause {
        STOP_UNKNOWN, /* none has, or nothing tells, as after the host's crash */
        STOP_CRASHED, /* it died, was killed or failed to start */
        STOP_SHUTDOWN,
        STOP_DESTROYED,
        STOP_SAVED,
        STOP_MIGRATED,
} StopCause;

/* Returns whether a person or a tool asked for this end. */
static inline bool stop_was_requested(StopCause stop) {
        return stop != STOP_UNKNOWN && stop != STOP_CRASHED;
}

/* What libvirt and the move's mark show of the VM on one host. */
typedef struct Observation {
        CopyState state;
        uint64_t move_id; /* the active copy's stamp, or 0 */
        bool original;    /* it is the process that TRANSFER stamped, not one that the move has made */
        bool defined;
        bool paused; /* COPY_LEAVING, and paused by the operator */
        bool image;  /* the manifest's image is there, and whole */

        /* The move's mark is on this host. It is kept outside the journal, from before the move first
         * touches the VM here until it has let go, so a journal from a backup finds none. */
        bool marked;
        bool retired;     /* the mark says that the move has given the VM up here, and undefined it */
        bool was_defined; /* the mark says that the move has defined the VM here, on the target */
        bool has_run;     /* the mark says that the VM may have run since this move stopped it */

        /* With COPY_ABSENT, of the time since the transfer began */
        StopCause stop;  /* of the last process */
        bool migrated;   /* this move's migration, and no other, ended the source's */
        bool started;    /* libvirt has started a process for the VM on this host */
        bool superseded; /* somebody else has started the VM on this host */

        /* Of the transfer, under way or completed; 0 if unknown. */
        uint64_t bytes;
        uint64_t memory_bytes;  /* the part of `bytes` that isn't copied disks */
        uint64_t written_bytes; /* by the guest to its copied disks, since its QEMU started */
        uint64_t remaining_bytes;
        uint64_t memory_total_bytes; /* that a pass goes over */
        uint64_t pass;               /* over the guest's memory, from 1 */
        usec_t downtime_usec;
} Observation;

typedef struct TaskResult {
        TaskKind kind;
        uint64_t move_id;
        char *vm_id;
        char *error;          /* a sentence; empty on success */
        Observation copy;     /* taken after the work; not by MEASURE or PROBE */
        VmManifest *manifest; /* INSPECT */
        GPtrArray *needs;     /* PROBE and FIND_NEEDS */
        uint64_t log_bytes;   /* INSPECT and PROBE; see Move */
        uint32_t connections; /* PROBE: see TargetFindings */
        uint64_t disk_bytes;  /* MEASURE_DISKS; and what CREATE_DISKS has fetched */
        GPtrArray *leftovers; /* Leftover: the task's, as far as it has looked at them */
        bool dirty_known;     /* INSPECT and MEASURE */
        double dirty_bytes_per_sec;
        bool outdated; /* TRANSFER: the VM wasn't as offered, and has not been touched */
        bool locked;   /* RECOVER: the start has failed for a lock on one of the VM's disks */
        bool acted; /* RESUME has resumed it, SAVE has saved it, or libvirt has answered TRANSFER's call, so
                       that no job of this move's is left */
        VmManifest *
                /* With `copy`, on a marked source: the VM as it is defined now, if not as offered. */
                edited;
        char *remark; /* a sentence about something that the task has left for the operator */
} TaskResult;

extern const Names task_kind_names, copy_state_names, stop_cause_names;
extern const Schema task_schema, task_result_schema;
