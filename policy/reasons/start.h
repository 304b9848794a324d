/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

/* The reason "start": runs a shut-off or saved VM of this host on the best host that can run it.
 *
 * Once a host has passed its checks, the VM is started here, paused. It is then resumed here, or moved by
 * the usual handover, in which the target resumes it. So libvirt refuses any other start on this host
 * meanwhile, and the guest runs no instruction until it is where it will stay.
 *
 * A start isn't stored. If the agent is restarted, a move that has begun goes on from its journal, and
 * suspend.h puts any other VM back as it was. */

#include "policy/reasons/start-hosts.h"

typedef enum StartState {
        START_WAITING, /* for an earlier start, whose VM changes which host is best */
        START_INSPECTING,
        START_CHOOSING,
        START_LOADING, /* the VM is being started paused */
        START_RESUMING,
        START_MOVING,
        START_POSSIBLE, /* the end of a dry run */
        START_DONE,
        START_FAILED,
} StartState;

typedef struct Start {
        uint64_t id;
        char *wish; /* the host that the operator named, or NULL */
        bool dry_run;
        StartState state;
        usec_t asked_usec;
        usec_t begun_usec; /* when it stopped waiting */
        usec_t ended_usec;
        char *host;   /* where the VM runs or would run, once it has ended so */
        char *detail; /* why it failed, or a remark */
        bool moved;

        Vm *stand_in; /* for the VM as long as it is dormant */
        bool saved;
        uint64_t inspection_id;
        VmManifest *manifest; /* NULL if the inspection failed or wasn't needed */
        StartHosts hosts;
        bool loaded;      /* larsd has had the VM started paused */
        bool passed;      /* the first of `hosts` has passed its trial */
        uint64_t move_id; /* of the trial or the move under way, or 0 */
} Start;

static inline bool start_has_ended(const Start *start) {
        return start->state >= START_POSSIBLE;
}

/* Begins to start the VM `name` on `host`, or on the best host if that is NULL, and sets answer->job_id.
 * Returns -ENOENT for a name that isn't known, and -EPERM if the VM may not be started. */
int start_begin(Agent *agent, const char *name, const char *host, bool dry_run, Answer *answer);

/* Returns NULL if there is none of that id. A start is kept for a minute after its end. */
const Start *start_find(const Agent *agent, uint64_t id);

/* Returns the start that has the VM of this name or id, or NULL. A dry run has none. */
const Start *start_under_way(const Agent *agent, const char *name);
