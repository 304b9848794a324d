/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* How a roll is stored and shown. */

#include "policy/records/roll.h"

#include "base/alloc.h"

DEFINE_NAMES(roll_state_names,
             [ROLL_STOPPED] = "stopped",
             [ROLL_RUNNING] = "running",
             [ROLL_DONE] = "done",
             [ROLL_ABANDONED] = "abandoned");

DEFINE_NAMES(turn_stage_names,
             [TURN_WAITING] = "waiting",
             [TURN_DRAINING] = "draining",
             [TURN_COMMAND] = "command",
             [TURN_RESTARTING] = "restarting",
             [TURN_UNDRAINING] = "undraining",
             [TURN_DONE] = "done");

DEFINE_NAMES(emptiness_names,
             [EMPTINESS_UNDER_WAY] = "under-way",
             [EMPTINESS_IN_SERVICE] = "in-service",
             [EMPTINESS_BLOCKED] = "blocked",
             [EMPTINESS_NO_ROOM] = "no-room",
             [EMPTINESS_REFILLED] = "refilled",
             [EMPTINESS_EMPTY] = "empty");

DEFINE_SCHEMA(roll_process_schema,
              RollProcess,
              STRING_FIELD("Host", RollProcess, host),
              STRING_FIELD("BootId", RollProcess, boot_id),
              U32_FIELD("PID", RollProcess, pid),
              STRING_FIELD("PIDNamespace", RollProcess, pid_namespace),
              U64_FIELD("StartTicks", RollProcess, start_ticks));

DEFINE_SCHEMA(roll_turn_schema,
              RollTurn,
              STRING_FIELD("Host", RollTurn, host),
              ENUM_FIELD("Stage", RollTurn, stage, turn_stage_names),
              U64_FIELD("RestartUSec", RollTurn, restart_usec),
              STRING_FIELD("Detail", RollTurn, detail),
              STRING_FIELD("BootId", RollTurn, boot_id),
              STRING_FIELD("AgentId", RollTurn, agent_id),
              U32_FIELD("Peers", RollTurn, peers),
              BOOL_FIELD("CutOff", RollTurn, cut_off),
              BOOL_FIELD("WentDown", RollTurn, went_down),
              RECORD_FIELD("Process", RollTurn, process, roll_process_schema));

DEFINE_SCHEMA(roll_schema,
              Roll,
              U64_FIELD("Serial", Roll, serial),
              ENUM_FIELD("State", Roll, state, roll_state_names),
              STRING_FIELD("Detail", Roll, detail),
              U64_FIELD("BegunUSec", Roll, begun_usec),
              STRING_FIELD("CommandDigest", Roll, command_digest),
              STRING_FIELD("RunnerId", Roll, runner_id),
              STRING_FIELD("RunnerHost", Roll, runner_host),
              BOOL_FIELD("ExpectReboot", Roll, expect_reboot),
              U64_FIELD("SettleUSec", Roll, settle_usec),
              LIST_FIELD("Turns", Roll, turns, roll_turn_schema));

DEFINE_SCHEMA(roll_news_schema,
              RollNews,
              RECORD_FIELD("Roll", RollNews, roll, roll_schema),
              U64_FIELD("LeaseUSec", RollNews, lease_usec));

DEFINE_SCHEMA(roll_status_schema,
              RollStatus,
              RECORD_FIELD("Roll", RollStatus, roll, roll_schema),
              U64_FIELD("LeaseUSec", RollStatus, lease_usec),
              STRING_FIELD("BootId", RollStatus, boot_id),
              STRING_FIELD("AgentId", RollStatus, agent_id),
              STRING_FIELD("Problem", RollStatus, problem),
              BOOL_FIELD("ShuttingDown", RollStatus, shutting_down),
              U32_FIELD("Peers", RollStatus, peers),
              ENUM_FIELD("Drain", RollStatus, emptiness, emptiness_names),
              STRING_FIELD("Blocker", RollStatus, blocker));

RollTurn *roll_turn(const Roll *roll, const char *host) {
        if (!roll)
                return NULL;

        LIST_FOREACH(RollTurn, turn, roll->turns)
                if (g_ascii_strcasecmp(strempty(turn->host), host) == 0)
                        return turn;
        return NULL;
}

TurnStage roll_stage(const Roll *roll, const char *host) {
        const RollTurn *turn = roll_is_unfinished(roll) ? roll_turn(roll, host) : NULL;

        return turn ? turn->stage : TURN_DONE;
}

void roll_add_host(Roll *roll, const char *host) {
        RollTurn *turn = record_new(&roll_turn_schema);

        turn->host = xstrdup(host);
        list_append(&roll->turns, turn);
}

Roll *roll_copy(const Roll *roll) {
        Roll *copy = record_copy(roll);

        list_clear(&copy->turns);
        LIST_FOREACH(const RollTurn, turn, roll->turns)
                list_append(&copy->turns, record_copy(turn));
        return copy;
}

size_t roll_count(const Roll *roll, TurnStage stage) {
        size_t count = 0;

        LIST_FOREACH(const RollTurn, turn, roll->turns)
                count += turn->stage == stage;
        return count;
}

size_t roll_count_open(const Roll *roll) {
        return list_length(roll->turns) - roll_count(roll, TURN_WAITING) - roll_count(roll, TURN_DONE);
}

Roll *roll_as_it_stands(const Roll *roll, usec_t lease_usec) {
        Roll *copy = record_copy(roll);

        if (copy && copy->state == ROLL_RUNNING && lease_usec == 0) {
                copy->state = ROLL_STOPPED;
                set_string(&copy->detail, "Its larsctl has ended without a word, as when its host reboots.");
        }
        return copy;
}
