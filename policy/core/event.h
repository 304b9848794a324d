/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

/* What happens to an agent. An event only lends its pointers, for the length of the step. */

#include "policy/core/action.h"

/* This host's hardware, as libvirt and the kernel report it. */
typedef struct HostInfo {
        uint64_t cpus;
        uint64_t memory_bytes;
        uint64_t other_memory_bytes; /* in use by whatever isn't a VM */
        int64_t utc_offset_seconds;  /* what to add to the agent's clock for the local time, now */
        uint64_t huge_page_bytes;    /* set aside as huge pages, whether in use or not */
        uint64_t qemu_major;         /* of the QEMU that new VMs get, or 0 if unknown */
        int64_t wall_offset_usec;    /* what to add to the agent's clock for Unix time */
} HostInfo;

/* The route to a peer's migration address. */
typedef struct LinkInfo {
        bool up;
        uint64_t bytes_per_sec;      /* its speed, or 0 if unknown */
        uint64_t used_bytes_per_sec; /* what it carries now, outwards */
} LinkInfo;

/* What the operator asks for. Each comment names the members of Event and RequestOptions that it uses. */
typedef enum Request {
        REQUEST_MOVE,    /* move the VM `name` to `peer`, or to the best host if that is NULL */
        REQUEST_TRIAL,   /* ask `peer` whether it could take the VM `name` */
        REQUEST_KEEP,    /* of the unsettled move `id`: this host keeps the VM */
        REQUEST_DROP,    /* of the unsettled move `id`: this host gives its copy up */
        REQUEST_PAUSE,   /* start no more moves */
        REQUEST_RESUME,  /* undo a pause, and reset the fuse */
        REQUEST_DRAIN,   /* for_usec: the notice, or 0 for at once; dormant_too; fallback */
        REQUEST_UNDRAIN, /* cancel a drain, and leave maintenance; recall */
        REQUEST_COST,    /* on the VM `name`: cost_name, cost_usec, and for_usec or 0 for no expiry */
        REQUEST_ROOM,    /* size, priority, dry_run; for_usec: how long to hold it, or 0 for the default */
        REQUEST_RELEASE, /* the room of the search `id` */
        REQUEST_PLACE, /* `record` is the VmInfo of a VM yet to be started; dry_run; for_usec as for room */
        REQUEST_CHECK_LEFTOVERS,  /* look at them again */
        REQUEST_REMOVE_LEFTOVERS, /* those of the VM `name`, or all if that is NULL */
        REQUEST_CANCEL,           /* the move of the VM `name` */
        REQUEST_TRY_DRAIN,        /* a dry run, with the options of REQUEST_DRAIN */
        REQUEST_CHECK_VMS,        /* find out whether each VM could move */
        REQUEST_RECOVER, /* the VMs of the dead hosts in `name`; powered_off; dormant_too; dry_run; caller */
        REQUEST_SET_ROLL,           /* `record` is the Roll */
        REQUEST_DRAIN_FOR_SHUTDOWN, /* for_usec: the time limit; fallback */
        REQUEST_UNDRAIN_AFTER_BOOT, /* as REQUEST_UNDRAIN, if a shutdown began the maintenance */
        REQUEST_START, /* the dormant VM `name`, on `peer` or on the best host if that is NULL; dry_run */
} Request;

/* The arguments of a request, other than the names of its VM and peer. */
typedef struct RequestOptions {
        usec_t for_usec;
        bool dormant_too;
        bool recall; /* have the VMs that the drain moved sent back */
        bool dry_run;
        bool powered_off;   /* the operator says so of the dead hosts */
        const char *caller; /* who asks, for the log */
        const char *cost_name;
        usec_t cost_usec; /* 0 removes the cost, and USEC_INFINITY is a hold */
        Resources size;
        uint32_t priority;
        DrainFallback fallback;
        bool define_only; /* the new VM isn't started yet, so it gets a host even if none can run it */
        bool creates_now; /* the caller creates it at once, so a VM of that name that has room is its rival
                           */
        bool copy_media;  /* its host gets copies of this host's small read-only files */
        const char *disks_host; /* where its disks that no host has yet will be made, or NULL */
} RequestOptions;

typedef enum EventKind {
        EVENT_TICK,
        EVENT_SETTINGS, /* `record` is the new Settings */
        EVENT_STOPPING, /* the agent is about to stop; `record` is the Goodbye for its peers */

        /* Before any other event: `record` is a row of `table` that wasn't archived, under the key `name`.
         * Tables come in the order of their enum. */
        EVENT_RESTORE,
        /* The store can't be trusted, for the reason in `name`. The agent goes on learning, and moves
         * nothing. */
        EVENT_STORE_BROKEN,
        EVENT_STORED, /* the write with the token `id`; `name` says why it failed, or is NULL */

        /* libvirt answers, and every change up to now has been reported. Repeat it when `host` changes. */
        EVENT_HOST_UP,
        EVENT_HOST_DOWN, /* libvirt doesn't answer: the VMs are taken to run on */
        EVENT_DORMANT,   /* `record` is the DormantVmList, before EVENT_HOST_UP and whenever it changes */
        EVENT_MEMORY_PRESSURE, /* `share`, of the time that some task waits for memory */

        /* `record` is the VmInfo of an active VM, new or changed. `at_usec` is when it came, if that is
         * known to be before now, as from the hook's spool; else 0. A copy that is still arriving counts. */
        EVENT_VM_SEEN,
        EVENT_VM_GONE,  /* `name` is its id; `ending`; `at_usec` likewise */
        EVENT_VM_USAGE, /* `name` is its id; `usage` */
        /* `record` is what this host's roster says of the VM `name`, or NULL if it is gone. With
         * `migrating_out`, libvirt is sending it to another host. */
        EVENT_ROSTER_ENTRY,
        /* libvirt has logged that this host's live migration of the VM `name` succeeded, and is ending its
         * QEMU. The guest stands still until this is heard, so it doesn't wait for libvirt's own report. */
        EVENT_VM_MIGRATED_OUT,
        /* The guest `name` stopped or began to run at `at_usec`, for whatever cause. */
        EVENT_VM_PAUSED,
        EVENT_VM_RESUMED,
        EVENT_TASK_DONE,   /* `record` is the TaskResult */
        EVENT_SCRIPT_DONE, /* `record` is the ScriptRun; `name` says why it failed, or is NULL */

        /* `name` lists this host's peers, with spaces between. It is NULL while the list isn't known whole.
         */
        EVENT_PEER_LIST,
        /* `name` has two words for each host that is or was listed by an alias: that, and its own name. */
        EVENT_OWN_NAMES,
        EVENT_PEER_UP, /* `peer` has connected, perhaps anew: it may have forgotten all that it was told */
        EVENT_PEER_DOWN,
        EVENT_PEER_LINK,  /* `peer`, `link`; until the first, a link is up and of unknown speed */
        EVENT_MESSAGE,    /* from `peer`, which is authenticated; `record`, which may hold any nonsense */
        EVENT_PEER_HEARD, /* `peer` has sent something, if only a heartbeat */

        EVENT_SLEEP_ENDED,   /* this host has resumed, or `name` says why it didn't sleep */
        EVENT_WAKE_FAILED,   /* `peer` couldn't be called, for the reason in `name` */
        EVENT_PEER_UNLISTED, /* the sleeper `peer` is no longer one of this host's peers */

        /* This host has been cleared since it booted, by the operator or by an earlier run of the agent. */
        EVENT_CLEARED,
        EVENT_START_HELD,  /* the hook has refused to start the VM `name`, which may have been recovered */
        EVENT_HOLD_LIFTED, /* the operator says that the VM `name` is this host's, whatever the ledger has */
        /* The answers to ACTION_READ_ROSTER and ACTION_FENCE for `peer`, with the token `id`. `name` says
         * why it failed, or is NULL. */
        EVENT_ROSTER_READ, /* `record` is the Roster, with definitions; it is empty after a failure */
        EVENT_FENCE_ENDED,

        EVENT_REQUEST, /* the operator's `request`; a VM's `name` is its name or its id */
} EventKind;

typedef struct Event {
        EventKind kind;
        const char *name;
        const char *peer;
        const void *record;
        uint64_t id;
        usec_t at_usec;
        const RequestOptions *options;
        union {
                double share;
                bool migrating_out;
                Table table;
                Ending ending;
                Request request;
                HostInfo host;
                LinkInfo link;
                VmUsage usage;
        };
} Event;

/* What an EVENT_REQUEST gives back. */
typedef struct Answer {
        uint64_t move_id; /* of the move or trial that the request began */
        uint64_t job_id;  /* of the drain, the search for room or the recovery */
        Error error;
} Answer;
