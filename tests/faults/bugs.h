/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

/* Bugs that a test puts into larsd from outside, to show that the simulator would notice them. */

#include "tests/fleet/fleet.h"

typedef enum InjectedBug {
        BUG_NONE,
        BUG_BOOKING_NOT_WRITTEN, /* the target's writes to its journal are confirmed, and not made */
        BUG_ARRIVES_UNPAUSED,    /* a migrated copy runs as soon as it is whole */
        BUG_ALWAYS_FRESH,        /* every commit claims that the source's QEMU didn't run on */
        BUG_AUTOSTART_ALLOWED,   /* the hook lets libvirt start a VM at boot that is being moved */
        BUG_ANY_STOP_IS_OURS,    /* every end of a VM reads as the one that its move asked for */
        BUG_EDITS_OVERLOOKED,    /* no edit is ever seen */
        BUG_JOURNAL_BELIEVED,    /* a move believes its journal, and no mark or log */
        BUG_LEFTOVER_BELIEVED,   /* a file at a leftover's path is taken for that leftover */
        BUG_OVERLAYS_OVERLOOKED, /* no overlay of a leftover is ever seen */
        BUG_DISKS_NEVER_KEPT, /* a target that gives a move up removes the disks, though the guest may have
                                 run on them */

        /* The rest need SIMULATION_RECOVERY. */
        BUG_FENCE_BELIEVED,   /* a fence that has failed counts as one that has succeeded */
        BUG_VOTES_IGNORED,    /* every vote on a claim is in favour */
        BUG_GUARD_NOT_STRICT, /* a host that returns starts its VMs at once */
        BUG_ROSTERS_IGNORED,  /* no host compares its VMs with its peers' */
} InjectedBug;

/* Each of these does nothing unless the bug is one that acts at that point. */

/* Changes an event before the agent takes it. */
void bug_alter_event(InjectedBug bug, Event *event);
/* Changes the writes or messages of an agent's step. */
void bug_alter_actions(InjectedBug bug, Actions *actions);
/* Changes what a task has seen. `edited` may be NULL. */
void bug_alter_observation(InjectedBug bug, const Task *task, Observation *observation, VmManifest **edited);
/* Changes what a task has seen of a leftover. */
void bug_alter_leftover(InjectedBug bug, const Leftover *leftover, LeftoverFacts *facts);
/* Runs a domain that has just arrived. */
void bug_on_notice(InjectedBug bug, TestDomain *domain, TestNotice notice);
