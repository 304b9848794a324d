/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* Words what a move is for, and what keeps this host from starting one. */

#include "policy/reasons/phrases.h"

#include "base/alloc.h"
#include "base/words.h"
#include "policy/rules/limits.h"

const char *phrase_purpose(Reason reason) {
        static const char *const purposes[REASON_UNKNOWN + 1] = {
                [REASON_CONSOLIDATE] = " to free a host that the fleet can do without",
                [REASON_OPERATOR] = " at an operator's request",
                [REASON_START] = " to be started there",
                [REASON_ROOM] = " to make room for a new VM",
                [REASON_RETURN] = " to undo an earlier drain",
                [REASON_DRAIN] = " for a drain",
                [REASON_REPAIR] = " to repair a broken rule",
                [REASON_RELIEVE] = " to relieve an overload",
                [REASON_BALANCE] = " to level the load",
                [REASON_DEFRAGMENT] = " to leave a gap for a VM of a host that can then be emptied",
        };

        return strempty(purposes[reason]);
}

char *phrase_halt(const Agent *agent) {
        if (limits_check_host(agent, NULL) == REFUSAL_NONE)
                return NULL;
        if (agent->store_error)
                return xasprintf("larsd can't use its database on %s", agent->name);
        if (!agent->host_up)
                return xasprintf("libvirt doesn't answer on %s", agent->name);
        if (agent->status.sleeping)
                return xasprintf("%s is going to sleep", agent->name);
        if (agent->mover->fuse_blown)
                return xasprintf("larsd has paused itself on %s after failed moves", agent->name);
        return xasprintf("moves are paused on %s", agent->name);
}

char *phrase_delay(const Agent *agent, usec_t now_usec) {
        char *halt = phrase_halt(agent);
        usec_t next_usec = limits_next_start(agent, NULL);

        if (halt || next_usec <= agent->now_usec)
                return halt;
        return xasprintf("%s allows no move for %s",
                         limits_in_window(agent, NULL) ? "MaxMovesPerHour=" : "MoveWindows=",
                         FORMAT_ROUGHLY(usec_sub(next_usec, now_usec)));
}
