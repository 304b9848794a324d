/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* Accepts or refuses a new record of the roll, and says how this host stands. */

#include "policy/roll/keeper.h"

#include <errno.h>

#include "base/alloc.h"
#include "policy/reasons/drain.h"
#include "policy/roll/course.h"
#include "policy/rules/limits.h"

#define ROLL_BYTES_MAX (2 * MIB)

static bool is_sane(const Roll *roll) {
        LIST_FOREACH(const RollTurn, turn, roll->turns)
                if (!turn || isempty(turn->host))
                        return false;
        return roll->turns && roll->turns->len <= ROLL_HOSTS_MAX && record_bytes(roll) <= ROLL_BYTES_MAX &&
               !isempty(roll->runner_id) && roll->serial <= INT64_MAX;
}

static void keep(Agent *agent, const Roll *roll, usec_t lease_usec) {
        bool was_running = agent_roll_is_running(agent);

        agent->roll_lease_usec = roll->state == ROLL_RUNNING ? agent->now_usec + lease_usec : 0;
        if (!record_equal(agent->roll, roll)) {
                record_assign(&agent->roll, roll);
                actions_store(agent->actions, TABLE_ROLL, "roll", roll, false, 0);
                agent->power_wake_usec = 0;
        }
        if (was_running != agent_roll_is_running(agent)) {
                agent_wake_reasons(agent);
                agent_request_review(agent, TRIGGER_SETTINGS, NULL);
        }
}

int roll_put(Agent *agent, const Roll *roll, Error *error) {
        const Roll *old = agent->roll;
        bool same = old && record_equal(old, roll), was_running = agent_roll_is_running(agent);

        if (!is_sane(roll))
                return error_set(error,
                                 -EINVAL,
                                 "A roll needs a RunnerId, and from 1 to %d Turns that each name a Host.",
                                 ROLL_HOSTS_MAX);
        if (old && !same && was_running && !streq(roll->runner_id, old->runner_id))
                return error_set(error,
                                 -EPERM,
                                 "Another \"larsctl roll\" is running, on %s, and only one can at a time.",
                                 strempty(old->runner_host));
        if (old && !same && roll->serial <= old->serial)
                return error_set(error,
                                 -EPERM,
                                 "Another \"larsctl roll\" has run meanwhile, on %s.",
                                 strempty(old->runner_host));

        keep(agent, roll, ROLL_LEASE_USEC);
        return 0;
}

void roll_tell(Agent *agent, const Peer *peer) {
        if (!agent->roll)
                return;

        _cleanup_record_ RollNews *news = record_new(&roll_news_schema);
        *news = (RollNews){ record_ref(agent->roll), usec_sub(agent->roll_lease_usec, agent->now_usec) };
        actions_send(agent->actions, peer->name, news);
}

void roll_receive(Agent *agent, const RollNews *news) {
        const Roll *roll = news->roll;

        if (!roll || !is_sane(roll) || !agent->settings->remote_changes ||
            roll_later(agent->roll, roll) == agent->roll)
                return;
        /* A runner that has this host's lease keeps it, as it would against another's call. */
        if (!agent_roll_is_running(agent) || streq(roll->runner_id, agent->roll->runner_id))
                keep(agent, roll, MIN(news->lease_usec, ROLL_LEASE_USEC));
}

static Emptiness emptiness_of(const Agent *agent) {
        DrainState state = drain_stored(agent)->state;

        if (!agent->status.maintenance)
                return EMPTINESS_IN_SERVICE;
        if (state == DRAIN_BLOCKED)
                return EMPTINESS_BLOCKED;
        if (state != DRAIN_DONE || !agent->host_up)
                return EMPTINESS_UNDER_WAY;

        LIST_FOREACH(const Move, move, agent->moves)
                if (move->state != MOVE_DONE && !move_is_trial(move))
                        return EMPTINESS_UNDER_WAY;
        return agent->vms->len > 0 ? EMPTINESS_REFILLED : EMPTINESS_EMPTY;
}

static void describe_blockers(RollStatus *status, const Agent *agent, usec_t now_usec) {
        _cleanup_record_ Drain *drain = drain_describe(agent, now_usec);
        bool only_room = true, can_move = false;

        LIST_FOREACH(const DrainStep, step, drain->steps) {
                can_move |= step->fate == FATE_MOVE || step->fate == FATE_END;
                if (step->fate != FATE_BLOCKED)
                        continue;
                only_room &= step->refusal == REFUSAL_NO_ROOM;
                if (!status->blocker)
                        status->blocker =
                                xasprintf("%s can't move. %s", step->vm_name, strempty(step->detail));
        }

        /* The cause has gone, and the drain will notice at its next look. */
        if (!status->blocker && can_move)
                status->emptiness = EMPTINESS_UNDER_WAY;
        else if (!status->blocker)
                status->blocker =
                        xstrdup("A move is unsettled, or a VM stopped on its way; see \"larsctl moves\".");
        else if (only_room)
                status->emptiness = EMPTINESS_NO_ROOM;
}

RollStatus *roll_status(const Agent *agent, usec_t now_usec) {
        RollStatus *status = record_new(&roll_status_schema);
        Error why;

        *status = (RollStatus){
                .roll = record_ref(agent->roll),
                .lease_usec = usec_sub(agent->roll_lease_usec, now_usec),
                .problem = limits_check_host(agent, &why) == REFUSAL_NONE ? NULL : xstrdup(why.message),
                .emptiness = emptiness_of(agent),
        };
        if (status->emptiness == EMPTINESS_BLOCKED)
                describe_blockers(status, agent, now_usec);
        LIST_FOREACH(const Peer, peer, agent->peers)
                status->peers += peer->up;
        return status;
}
