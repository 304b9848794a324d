/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* Gives the orders of a roll's turns to simulated agents. */

#include "tests/fleet/roller.h"

#include "base/alloc.h"
#include "policy/reasons/drain.h"
#include "policy/roll/keeper.h"

/* As in larsctl. */
#define RECALL_TIMEOUT_USEC (30 * USEC_PER_SEC)

typedef struct TestLane {
        TurnWatch watch;
        usec_t deadline_usec; /* of its drain, or 0 */
        usec_t up_usec;       /* when the host will have booted, or 0 before its command */
        usec_t active_usec;   /* when a VM was last on its way home */
} TestLane;

#define AGENT_FOREACH(each, roller)                                                                   \
        for (size_t each##_index = 0; (roller)->agent((roller)->fleet, each##_index); each##_index++) \
                for (const Agent *each = (roller)->agent((roller)->fleet, each##_index); each; (each) = NULL)

void roller_begin(Roller *roller) {
        roller->lanes = g_hash_table_new_full(g_str_hash, g_str_equal, free, free);
        roller->roll = record_new(&roll_schema);
        roller->roll->runner_id = xstrdup("roller");
        AGENT_FOREACH(agent, roller) {
                roller->roll->serial = MAX(roller->roll->serial, agent->roll ? agent->roll->serial : 0);
                roll_add_host(roller->roll, agent->name);
        }
}

void roller_done(Roller *roller) {
        record_unref(roller->roll);
        g_hash_table_unref(roller->lanes);
}

static const Agent *find_agent(const Roller *roller, const char *host) {
        AGENT_FOREACH(agent, roller)
        if (streq(agent->name, host))
                return agent;
        abort();
}

static void ask(const Roller *roller, const char *host, Request request, RequestOptions options) {
        roller->request(
                roller->fleet, host, &(Event){ EVENT_REQUEST, .options = &options, .request = request });
}

static void write_roll(const Roller *roller) {
        const Roll *stored = roller->agent(roller->fleet, 0)->roll;

        if (roller->by_hand)
                return;

        roller->roll->serial += !stored || !record_equal(stored, roller->roll);
        _cleanup_record_ Roll *copy = roll_copy(roller->roll);
        AGENT_FOREACH(agent, roller)
        roller->request(roller->fleet,
                        agent->name,
                        &(Event){ EVENT_REQUEST, .record = copy, .request = REQUEST_SET_ROLL });
}

RollPlan *roller_plan(const Roller *roller, usec_t now_usec) {
        _cleanup_list_ GPtrArray *hosts = NULL;
        RollOptions options = roller->options;

        AGENT_FOREACH(agent, roller)
        list_append(&hosts, roll_facts(agent, now_usec));
        options.within_usec = usec_sub(roller->deadline_usec, now_usec);
        return roll_plan(roller->roll, hosts, &options);
}

static TestLane *lane_of(const Roller *roller, const char *host) {
        TestLane *lane = g_hash_table_lookup(roller->lanes, host);

        if (!lane) {
                lane = new0(TestLane, 1);
                lane->watch.restart = (RestartWatch){ false, USEC_PER_MINUTE, USEC_PER_HOUR };
                g_hash_table_insert(roller->lanes, xstrdup(host), lane);
        }
        return lane;
}

static bool begin_batch(Roller *roller, usec_t now_usec) {
        RollTurn *first = NULL;

        if (roller->by_hand) {
                LIST_FOREACH(RollTurn, turn, roller->roll->turns)
                        if (turn->stage == TURN_WAITING && (!first || strcmp(turn->host, first->host) < 0))
                                first = turn;
                g_assert(first);
                first->stage = TURN_DRAINING;
                return true;
        }

        _cleanup_record_ RollPlan *plan = roller_plan(roller, now_usec);
        LIST_FOREACH(const RollStep, step, plan->steps)
                lane_of(roller, step->host)->deadline_usec =
                        step->notice_usec > 0 ? now_usec + step->notice_usec : 0;
        return roll_begin_batch(roller->roll, plan, &roller->failure);
}

static bool is_home(Roller *roller, TestLane *lane, const Agent *home, usec_t now_usec) {
        size_t away = 0;

        LIST_FOREACH(const Move, move, home->moves)
                if (move->state != MOVE_DONE)
                        lane->active_usec = now_usec;
        LIST_FOREACH(const DrainStep, step, roller->options.no_return ? NULL : drain_stored(home)->steps)
                AGENT_FOREACH(agent, roller)
        away += agent != home && step->fate == FATE_MOVED && agent_vm(agent, step->vm_id);
        if (away > 0 && now_usec <= lane->active_usec + RECALL_TIMEOUT_USEC)
                return false;

        roller->not_home += away;
        return true;
}

static bool others_go_on(const Roller *roller, const RollTurn *turn) {
        LIST_FOREACH(const RollTurn, other, roller->roll->turns)
                if (other != turn && turn_is_open(other->stage) &&
                    !lane_of(roller, other->host)->watch.out_of_room)
                        return true;
        return false;
}

/* Returns false if the turn has failed. */
static bool step_turn(Roller *roller, RollTurn *turn, usec_t now_usec) {
        const Agent *agent = find_agent(roller, turn->host);
        TestLane *lane = lane_of(roller, turn->host);
        _cleanup_record_ RollStatus *status = now_usec < lane->up_usec ? NULL : roll_status(agent, now_usec);

        if (status)
                status->boot_id = xstrdup(lane->up_usec > 0 ? "new" : "old");
        if (turn->stage == TURN_UNDRAINING && lane->watch.work == WORK_UNDER_WAY &&
            is_home(roller, lane, agent, now_usec))
                lane->watch.work = WORK_DONE;

        lane->watch.others_go_on = others_go_on(roller, turn);
        TurnOrder order = turn_step(&lane->watch, turn, status, false, now_usec, &roller->failure);
        if (order == ORDER_WAIT || order == ORDER_STOP)
                return order == ORDER_WAIT;

        write_roll(roller);
        lane->watch.work = order == ORDER_COMMAND ? WORK_CUT_OFF : WORK_UNDER_WAY;
        lane->active_usec = now_usec;
        if (order == ORDER_DRAIN)
                ask(roller,
                    turn->host,
                    REQUEST_DRAIN,
                    (RequestOptions){ usec_sub(lane->deadline_usec, now_usec) });
        else if (order == ORDER_UNDRAIN)
                ask(roller,
                    turn->host,
                    REQUEST_UNDRAIN,
                    (RequestOptions){ .recall = !roller->options.no_return });
        else {
                g_assert(agent->vms->len == 0);
                lane->up_usec = now_usec + roller->reboot_usec;
                if (roller->reboot)
                        roller->reboot(roller->fleet, turn->host);
        }
        return true;
}

RollState roller_step(Roller *roller, usec_t now_usec) {
        Roll *roll = roller->roll;
        bool going = true;

        LIST_FOREACH(const RollTurn, turn, roll->state == ROLL_STOPPED ? roll->turns : NULL)
                if (turn->stage == TURN_DRAINING)
                        g_hash_table_remove(roller->lanes, turn->host);
        roll->state = ROLL_RUNNING;

        if (roll_count_open(roll) == 0)
                going = begin_batch(roller, now_usec);
        roller->most_open = MAX(roller->most_open, roll_count_open(roll));
        LIST_FOREACH(RollTurn, turn, roll->turns)
                going = going && (!turn_is_open(turn->stage) || step_turn(roller, turn, now_usec));

        if (!going)
                roll->state = ROLL_STOPPED;
        else if (roll_count(roll, TURN_DONE) == roll->turns->len)
                roll->state = ROLL_DONE;
        write_roll(roller);
        return roll->state;
}
