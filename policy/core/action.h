/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

/* What an agent wants done. Whoever drives it carries the actions out in order. */

#include "policy/records/task.h"

/* What is stored. Each table holds records of one schema, by a key. */
typedef enum Table {
        TABLE_CONSOLIDATION, /* ConsolidationRecord */
        TABLE_EVIDENCE,      /* Evidence: this host's life tables */
        TABLE_MOVER,         /* MoverRecord */
        TABLE_DRAIN,         /* Drain */
        TABLE_ANNOTATIONS,   /* VmAnnotations */
        TABLE_LIVES,         /* Life */
        TABLE_MOVES,         /* Move: the journal */
        TABLE_DECISIONS,     /* Decision */
        TABLE_SLEEPERS,      /* Sleeper: the peers that may sleep */
        TABLE_SLEEP_PERIODS, /* SleepPeriod */
        TABLE_LEFTOVERS,     /* Leftover */
        TABLE_RECOVERIES,    /* Recovery: the ledger */
        TABLE_ROLL,          /* Roll */
        TABLE_ABSENCES,      /* Absence */
        TABLE_DEMAND,        /* DemandRow */
        TABLE_COUNT,
} Table;

/* What an ACTION_ANNOUNCE is about, and what it then holds. */
typedef enum Topic {
        TOPIC_HOST,        /* its state, room or price changed */
        TOPIC_PEER,        /* `name`: its summary or link changed */
        TOPIC_VM,          /* `name` is its id: it came, went, or its prediction or verdict changed */
        TOPIC_MOVE,        /* `record` is a copy of the Move, in a new state */
        TOPIC_DECISION,    /* `record` is a new Decision */
        TOPIC_MOVE_GONE,   /* `record` is a Move that has left agent->moves for the history */
        TOPIC_FUSE,        /* too many moves have failed in a row, so automatic ones stop */
        TOPIC_DRAIN,       /* it got further; `record` is the Drain if it is new or in a new state */
        TOPIC_SEARCH,      /* `record` is a RoomSearch, new or changed */
        TOPIC_SEARCH_GONE, /* `record` is one that room_search() no longer gives */
        TOPIC_POWER,       /* `record` is the Sleeper `name`, which has fallen asleep or got further since */
        TOPIC_DUPLICATE,   /* `record` is a Duplicate, new or changed */
        TOPIC_DUPLICATE_GONE, /* `record` is one that has ended, and its detail says why */
        /* What this host knows of recoveries of its own VMs. `record` is NULL, or a Recovery with news. */
        TOPIC_OWNERSHIP,
        TOPIC_RECOVER, /* `record` is a RecoveryNews */
        TOPIC_ABSENCE, /* the peer `name` has left, or has come back */
} Topic;

typedef enum ActionKind {
        /* Send `record` to the peer `name`, or to every connected peer if that is NULL. */
        ACTION_SEND,
        /* Store `record` in `table` under the key `name`, or delete that row if it is NULL. Writes take
         * effect in order, and those of one step all together or not at all. If `token` isn't 0, answer with
         * EVENT_STORED once the write is durable or has failed. A row with `archive` set is history: it
         * isn't restored, and may be pruned. */
        ACTION_STORE,
        /* Run the Task in `record`, and answer with EVENT_TASK_DONE. */
        ACTION_TASK,
        /* Write the birth time from the Life in `record` into the VM's live metadata. It may fail. */
        ACTION_RECORD_BIRTH,
        /* Run the ScriptRun in `record`, and answer with EVENT_SCRIPT_DONE. */
        ACTION_RUN_SCRIPT,
        /* Something that an operator can see has changed. */
        ACTION_ANNOUNCE,
        /* Put this host to sleep as Sleep= says. If it resumes or fails to, answer with EVENT_SLEEP_ENDED.
         */
        ACTION_SLEEP,
        /* Wake the Sleeper in `record`. If the call can't be made, answer with EVENT_WAKE_FAILED. */
        ACTION_WAKE,
        /* Read what is stored of the roster of the peer `name`, and answer with EVENT_ROSTER_READ. */
        ACTION_READ_ROSTER,
        /* Run FenceCommand= for the peer `name`, and answer with EVENT_FENCE_ENDED. */
        ACTION_FENCE,
} ActionKind;

typedef struct Action {
        ActionKind kind;
        char *name;
        void *record; /* shared: take a reference to keep it */
        Table table;
        bool archive;
        uint64_t token;
        Topic topic;
} Action;

typedef struct Actions {
        GArray *items;    /* Action */
        usec_t wake_usec; /* when to send EVENT_TICK, in place of any earlier time; may be USEC_INFINITY */
} Actions;

/* A zero-initialised Actions is empty. actions_clear() empties it and keeps its memory for the next step,
 * and actions_done() frees that too. */
void actions_clear(Actions *actions);
void actions_done(Actions *actions);

static inline size_t actions_count(const Actions *actions) {
        return actions->items ? actions->items->len : 0;
}

static inline const Action *actions_get(const Actions *actions, size_t index) {
        return &g_array_index(actions->items, Action, index);
}

/* For policy/ itself. Each appends one action, with copies of its strings and a reference to its record. */
void actions_send(Actions *actions, const char *peer, const void *message);
void actions_store(
        Actions *actions, Table table, const char *key, const void *record, bool archive, uint64_t token);
void actions_task(Actions *actions, const Task *task);
void actions_run_script(Actions *actions, const void *run);
void actions_record_birth(Actions *actions, const Life *life);
void actions_announce(Actions *actions, Topic topic, const char *name, const void *record);
void actions_sleep(Actions *actions);
void actions_wake(Actions *actions, const void *sleeper);
void actions_read_roster(Actions *actions, const char *peer, uint64_t token);
void actions_fence(Actions *actions, const char *peer, uint64_t token);
