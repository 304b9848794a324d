/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

/* The messages of "larsctl recover". Each may be lost, late or repeated, so whoever asks repeats the
 * question until it has the answer. recover.h says how they fit together. */

#include "policy/core/context.h"
#include "policy/records/recovery.h"
#include "policy/records/refusal.h"
#include "policy/records/roster.h"

#define RECOVERY_REPEAT_USEC USEC_PER_SEC

typedef enum RecoveryStep {
        RECOVERY_STEP_UNKNOWN,  /* from a newer peer; ignored */
        RECOVERY_STEP_SURVEY,   /* from the job's host to all: do you reach the dead hosts? */
        RECOVERY_STEP_SURVEYED, /* the answer */
        RECOVERY_STEP_TRY,      /* from the job's host to a target: could you take this VM? */
        RECOVERY_STEP_TAKE,     /* likewise, once the dead hosts are known to be off: take it */
        RECOVERY_STEP_REPORT,   /* the answer to either */
        RECOVERY_STEP_CLAIM,    /* from the target to all: may I take this VM? */
        RECOVERY_STEP_VOTE,     /* the answer */
} RecoveryStep;

/* How recent a host's copy of a dead host's roster is. */
typedef struct RosterAge {
        char *host;
        uint64_t hash;
        bool known; /* the agent has run since before the dead host fell silent */
        usec_t silent_usec;
} RosterAge;

typedef struct RecoveryMessage {
        RecoveryStep step;
        uint64_t id; /* of the question, which its answer repeats. A survey's is its job's. */

        /* In a question */
        uint64_t job_id;
        char *dead_hosts;  /* with spaces between */
        char *surveyed;    /* likewise: the hosts that have answered the job's survey */
        char *caller;      /* who has asked for the job */
        char *home;        /* the dead host whose roster has the VM */
        RosterEntry *vm;   /* TRY and TAKE */
        GPtrArray *claims; /* CLAIM: a Recovery for each dead host */

        /* In an answer */
        Refusal refusal;
        char *detail;
        char *holder;    /* with REFUSAL_DUPLICATE: the host that has the VM already, if it isn't in doubt */
        bool running;    /* REPORT: the target has taken the VM, and it runs. CLAIM: it is to run. */
        bool locked;     /* REPORT: the target has given the VM up for a lock on one of its disks */
        GPtrArray *ages; /* SURVEYED: RosterAge */
} RecoveryMessage;

/* What ACTION_ANNOUNCE tells of a recovery. */
typedef struct RecoveryNews {
        uint64_t job_id; /* 0 on a target */
        bool job_ended;
        char *vm_id;
        char *vm_name;
        char *text; /* for the log; empty if only the job's object has changed */
        bool bad;
} RecoveryNews;

extern const Schema roster_age_schema, recovery_message_schema, recovery_news_schema;

/* What the parts of a recovery have in common. */
typedef struct RecoveryMailbox {
        GPtrArray *own_messages; /* that this host has sent to itself, and has yet to take */
        usec_t wake_usec;
} RecoveryMailbox;

/* Sends a copy of the message. `host` may be this one. */
void recovery_send(Agent *agent, const char *host, RecoveryMessage message);
/* Announces a copy of the news. */
void recovery_announce(Agent *agent, RecoveryNews news);
/* Returns whether the time `usec` has come. If not, the parts of a recovery will run then. */
bool recovery_due(Agent *agent, usec_t usec);

/* Returns a new list of this host and all its listed peers, except the dead ones. */
char **recovery_living_hosts(const Agent *agent, const char *dead_hosts);
bool recovery_is_peer(const Agent *agent, const char *host);
