/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

/* What a reason to move VMs consists of. Its file defines a ReasonOps, and its row in records/reason-table.h
 * names that. A reason proposes VMs and scores targets; the selector, the rules and the mover do the rest.
 */

#include "policy/core/context.h"

/* Any member may be NULL. */
typedef struct ReasonOps {
        /* Make and free the reason's private state, which is kept in agent->reason_states. */
        void *(*state_new)(Agent *agent);
        void (*state_free)(void *state);

        /* See every event after the lower parts have, and every notice. */
        void (*on_event)(Agent *agent, const Event *event);
        void (*on_notice)(Agent *agent, const Notice *notice);

        /* Decides, and proposes moves. It runs while libvirt answers, whenever something has woken the
         * reasons or a time given to agent_reasons_due() has come. */
        void (*run)(Agent *agent);

        /* For a reason that keeps its own timers. It runs at the end of every step once libvirt has first
         * answered, so it must return at once if nothing is due. Returns when it next has work. */
        usec_t (*poll)(Agent *agent);

        /* Returns whether a booked move is still wanted, just before its transfer starts. It must neither
         * propose nor cancel moves. */
        bool (*confirm)(Agent *agent, const Move *move, Error *why);
} ReasonOps;

#define REASON(enumerator, ops, ...) extern const ReasonOps ops;
#include "policy/records/reason-table.h"
#undef REASON
