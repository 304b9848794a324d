/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* Says what larsd is doing on this host. What is happening comes before what is only advised or weighed. */

#include "base/alloc.h"
#include "base/words.h"
#include "policy/explain/situation.h"
#include "policy/reasons/consolidate/consolidate.h"
#include "policy/reasons/decision.h"
#include "policy/reasons/drain.h"
#include "policy/reasons/phrases.h"

static char *describe_maintenance(const Agent *agent, usec_t now_usec) {
        const Drain *drain = drain_stored(agent);
        const char *left = FORMAT_QUANTITY(agent->vms->len, "running VM");

        if (drain->state == DRAIN_BLOCKED)
                return xasprintf("The drain of %s is blocked, with %s left.", agent->name, left);
        if (agent->status.draining && drain->deadline_usec > now_usec)
                return xasprintf("larsd is draining %s, with %s left and %s to go. It moves each as late as "
                                 "it safely can, in case the VM ends first.",
                                 agent->name,
                                 left,
                                 FORMAT_ROUGHLY(drain->deadline_usec - now_usec));
        if (agent->status.draining)
                return xasprintf("larsd is draining %s, with %s left.", agent->name, left);
        if (agent->vms->len > 0)
                return xasprintf("%s is in maintenance, but has %s, which its drain no longer moves.",
                                 agent->name,
                                 left);
        return xasprintf("%s is drained and in maintenance: it runs no VMs, and takes none.", agent->name);
}

/* Returns NULL if no VM is on its way in that direction. */
static char *describe_moves(const Agent *agent, bool incoming) {
        const Move *first = NULL;
        bool same_reason = true;
        size_t count = 0;

        LIST_FOREACH(const Move, move, agent->moves) {
                if (move->incoming != incoming || move->state == MOVE_DONE || move_is_trial(move))
                        continue;
                if (move->unsettled)
                        return xasprintf(
                                "The move of %s %s %s is stuck, and larsd keeps trying to settle it.",
                                move->vm_name,
                                incoming ? "from" : "to",
                                move->peer);
                first = first ?: move;
                same_reason &= move->reason == first->reason;
                count++;
        }
        if (!first)
                return NULL;

        const char *purpose = same_reason ? phrase_purpose(first->reason) : "";
        if (count > 1)
                return xasprintf("larsd is moving %zu VMs %s %s%s.",
                                 count,
                                 incoming ? "to" : "off",
                                 agent->name,
                                 purpose);
        return xasprintf("larsd is moving %s from %s to %s%s.",
                         first->vm_name,
                         incoming ? first->peer : agent->name,
                         incoming ? agent->name : first->peer,
                         purpose);
}

/* Returns the decision of a reason other than consolidation whose move is only advised, or has to wait. */
static const Decision *wanted_move(const Agent *agent) {
        for (Reason reason = 0; reason < REASON_COUNT; reason++) {
                const Decision *decision = decision_in_force(agent, reason);

                if (decision && decision_move_is_pending(decision))
                        return decision;
        }
        return NULL;
}

char *situation_of_host(const Agent *agent, usec_t now_usec) {
        if (!agent->host_up)
                return consolidate_summarize(agent, NULL);
        if (agent->status.sleeping)
                return xasprintf("%s is empty and is going to sleep. Its peers wake it when they need room.",
                                 agent->name);
        if (agent->status.maintenance)
                return describe_maintenance(agent, now_usec);

        char *moves = describe_moves(agent, false) ?: describe_moves(agent, true);
        if (moves)
                return moves;

        _cleanup_free_ char *halt = phrase_halt(agent);
        if (halt)
                return xasprintf("larsd starts no moves by itself, since %s.", halt);

        const Decision *wanted = wanted_move(agent);
        if (wanted)
                return xstrdup(wanted->summary);
        return consolidate_summarize(agent, NULL);
}
