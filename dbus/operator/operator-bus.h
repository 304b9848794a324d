/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

/* org.larsd.Agent1 on the system bus. It reads the agent directly, between steps, and asks the daemon for
 * the rest. It connects when there is a bus, and again if that restarts; the agent works without it. */

#include "dbus/peer/peer-link.h"
#include "dbus/records/shown.h"
#include "policy/agent.h"

/* Appends a ShownProblem to the list. */
void problems_add(GPtrArray **lacks, const char *kind, const char *format, ...) _printf_(3, 4);

typedef enum HistoryKind {
        HISTORY_DECISIONS,     /* Decision, newest first */
        HISTORY_MOVES,         /* Move, open or done, newest first */
        HISTORY_LIVES,         /* Life, all that are stored, oldest first */
        HISTORY_SLEEP_PERIODS, /* SleepPeriod, oldest first */
        HISTORY_ROSTER,        /* RosterEntry, with its definition: what `peer` last said that it had */
} HistoryKind;

typedef struct HistoryQuery {
        HistoryKind kind;
        const char *peer;
        uint64_t cursor;   /* 0 for the first page, else the `next_cursor` of the page before */
        uint32_t limit;    /* at least 1 */
        usec_t since_usec; /* only records that were last written then or later */
} HistoryQuery;

typedef struct HistoryReply HistoryReply;

/* Call it once for each query, on the event loop's thread, at once or later, even after the bus is freed. It
 * only borrows `records`. `next_cursor` is 0 after the last page. `failure` is NULL, or says what failed. */
void history_reply_finish(HistoryReply *reply,
                          const GPtrArray *records,
                          uint64_t next_cursor,
                          const char *failure);

typedef struct OperatorBusCallbacks {
        /* Steps the agent with an EVENT_REQUEST, carries out the actions, and returns as agent_step(). */
        int (*request)(void *userdata, const Event *event, Answer *answer);
        /* The query is only lent for the call. */
        void (*history)(void *userdata, const HistoryQuery *query, HistoryReply *reply);
        /* Appends with problems_add(). Give notice of TOPIC_HOST when they change. */
        void (*lacks)(void *userdata, GPtrArray **lacks);
        /* When the hook last called, on the wall clock; 0 if it hasn't. */
        usec_t (*hook_called)(void *userdata);
        int (*reload)(void *userdata, Error *error);
        /* These two end in operator_bus_finish(). The first waits until all that the last request stored is
         * durable. */
        void (*await_stored)(void *userdata, uint64_t token);
        /* Writes Settings, which are valid, into the VM's metadata, and waits until the agent has seen them.
         */
        void (*change_settings)(void *userdata, const char *vm_id, const GPtrArray *changes, uint64_t token);
        /* Reads the XML of a domain that is yet to be started. */
        int (*parse_domain)(const char *xml, VmInfo **ret_info, Error *error);
} OperatorBusCallbacks;

typedef struct OperatorBus OperatorBus;

/* The agent and the link must outlive it. No callback is made from within a function of this header. */
OperatorBus *operator_bus_new(sd_event *event,
                              const Agent *agent,
                              PeerLink *link,
                              const OperatorBusCallbacks *callbacks,
                              void *userdata);
void operator_bus_free(OperatorBus *bus);
DEFINE_CLEANUP(OperatorBus *, operator_bus_free)

/* For every ACTION_ANNOUNCE, with its fields, and with TOPIC_PEER when the link reports `changed`. */
void operator_bus_notice(OperatorBus *bus, Topic topic, const char *name, const void *record);

/* Answers the call that a callback was given this token for. `failure` is NULL, or says what failed. */
void operator_bus_finish(OperatorBus *bus, uint64_t token, const char *failure);

/* Why the agent isn't on the bus. NULL if it is, or if the first attempt is still under way. */
const char *operator_bus_error(const OperatorBus *bus);
/* Whether the first attempt has ended, either way. Report readiness only then, so that whoever waits for the
 * service finds it on the bus. */
bool operator_bus_settled(const OperatorBus *bus);
