/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

/* A roll takes hosts in turn: it drains each, has a command run for it, and undrains it. larsctl drives it,
 * and gives every host a copy of this record before each step. So any host can explain the roll, and go on
 * with it after the one that drove it has rebooted. */

#include "base/record.h"
#include "base/text.h"
#include "base/units.h"

/* The record stays far below the size of a message. */
#define ROLL_HOSTS_MAX 4096

typedef enum RollState {
        ROLL_STOPPED, /* by a failure or a signal */
        ROLL_RUNNING,
        ROLL_DONE,
        ROLL_ABANDONED,
} RollState;

typedef enum TurnStage {
        TURN_WAITING,
        TURN_DRAINING,
        TURN_COMMAND,    /* the command has been started */
        TURN_RESTARTING, /* it has ended, and the host may be going down or coming up */
        TURN_UNDRAINING,
        TURN_DONE,
} TurnStage;

/* A command that has been started, so that a later run can look for it. */
typedef struct RollProcess {
        char *host;    /* where it runs */
        char *boot_id; /* that host's */
        uint32_t pid;
        char *pid_namespace;
        uint64_t start_ticks; /* since the boot; a later process with its id has more */
} RollProcess;

/* One host's part in a roll. */
typedef struct RollTurn {
        char *host;
        TurnStage stage;
        usec_t restart_usec; /* how long it took from the command's start until the host was back */
        char *detail;        /* what it waits for; once it is done, the VMs that stay away */

        /* From TURN_COMMAND on. */
        char *boot_id;        /* before the command */
        char *agent_id;       /* likewise; see RollStatus */
        uint32_t peers;       /* likewise */
        bool cut_off;         /* the command ended as one does whose host goes down under it */
        bool went_down;       /* the host has been out of reach since the command ended */
        RollProcess *process; /* while its end hasn't been seen; may be NULL */
} RollTurn;

typedef struct Roll {
        uint64_t serial; /* rises with each change, and from one roll to the next */
        RollState state;
        char *detail;         /* why it stopped */
        usec_t begun_usec;    /* on the wall clock */
        char *command_digest; /* any user may read this record, and a command may hold a password */
        char *runner_id;      /* of the larsctl that wrote it */
        char *runner_host;
        bool expect_reboot; /* this and the next are the options that later runs take over */
        usec_t settle_usec;
        GPtrArray *turns; /* RollTurn */
} Roll;

/* What an agent sends a peer that connects, which may have missed a change. */
typedef struct RollNews {
        Roll *roll;
        usec_t lease_usec; /* as in a RollStatus */
} RollNews;

/* How far a host's drain has come. */
typedef enum Emptiness {
        EMPTINESS_UNDER_WAY, /* also what a newer host's word reads as */
        EMPTINESS_IN_SERVICE,
        EMPTINESS_BLOCKED,
        EMPTINESS_NO_ROOM,  /* blocked, and by nothing else */
        EMPTINESS_REFILLED, /* the drain is done, and somebody has started a VM since */
        EMPTINESS_EMPTY,    /* it has no active VM and no open move */
} Emptiness;

/* What a host says of the roll, and of itself. */
typedef struct RollStatus {
        Roll *roll;        /* the latest that it has, or NULL */
        usec_t lease_usec; /* for how much longer only that record's runner may replace it */
        char *boot_id;
        char *agent_id; /* changes whenever the agent starts */
        char *problem;  /* why the host isn't healthy; empty if it is */
        bool shutting_down;
        uint32_t peers; /* that are up */
        Emptiness emptiness;
        char *blocker; /* of a drain that is blocked: the first cause */
} RollStatus;

extern const Names roll_state_names, turn_stage_names, emptiness_names;
extern const Schema roll_process_schema, roll_turn_schema, roll_schema, roll_news_schema, roll_status_schema;

/* These four accept NULL for the roll. */

static inline bool roll_is_unfinished(const Roll *roll) {
        return roll && (roll->state == ROLL_RUNNING || roll->state == ROLL_STOPPED);
}

/* Returns a new record of the roll, or NULL, in which a running one whose lease has run out is stopped. */
Roll *roll_as_it_stands(const Roll *roll, usec_t lease_usec);

/* Returns NULL if the host has no part in the roll. */
RollTurn *roll_turn(const Roll *roll, const char *host);
/* Returns TURN_DONE for a host that no unfinished roll has a turn for. */
TurnStage roll_stage(const Roll *roll, const char *host);

static inline bool turn_is_open(TurnStage stage) {
        return stage != TURN_WAITING && stage != TURN_DONE;
}

/* Returns whether the turn has gone back to its drain after a command that didn't do its work. */
static inline bool turn_repeats_command(const RollTurn *turn) {
        return turn->stage == TURN_DRAINING && !isempty(turn->boot_id);
}

/* Returns whether the host would stay in maintenance if the roll left it now. */
static inline bool turn_holds_host(const RollTurn *turn) {
        return turn_is_open(turn->stage) && turn->stage != TURN_UNDRAINING;
}

/* Appends a turn that is waiting. */
void roll_add_host(Roll *roll, const char *host);
/* Returns a copy whose turns are its own, so that they can be changed. */
Roll *roll_copy(const Roll *roll);
size_t roll_count(const Roll *roll, TurnStage stage);
size_t roll_count_open(const Roll *roll);
