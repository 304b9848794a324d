/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

/* What stands behind the operator's bus: the agent and the peer link, which the bus reads directly, and the
 * callbacks through which the daemon does everything else for it. */

#include <systemd/sd-bus.h>

#include "dbus/peer/peer-link.h"
#include "dbus/records/shown-report.h"
#include "dbus/records/shown.h"
#include "policy/agent.h"
#include "policy/reasons/drain-record.h"

typedef enum HistoryKind {
        HISTORY_DECISIONS,     /* Decision, newest first */
        HISTORY_MOVES,         /* Move, open or done, newest first */
        HISTORY_LIVES,         /* Life, all that are stored, oldest first */
        HISTORY_SLEEP_PERIODS, /* SleepPeriod, oldest first */
        HISTORY_ABSENCES,      /* Absence, oldest first */
        HISTORY_RECOVERIES,    /* Recovery, oldest first */
        HISTORY_ROSTER,        /* ShownHolding, with its definition: the VMs that `peer` last reported */
} HistoryKind;

/* Asks the store for one page of records. */
typedef struct HistoryQuery {
        HistoryKind kind;
        const char *peer;
        uint64_t cursor;   /* 0 for the first page, else the `next_cursor` of the page before */
        uint32_t limit;    /* at least 1 */
        usec_t since_usec; /* only records that were last written then or later */
} HistoryQuery;

/* `records` is only lent. `next_cursor` is 0 after the last page. `failure` is NULL, or says what failed. */
typedef void (*HistoryHandler)(void *userdata,
                               const GPtrArray *records,
                               uint64_t next_cursor,
                               const char *failure);

/* Where the answer to a HistoryQuery goes. */
typedef struct HistoryReply HistoryReply;

/* Returns a reply that history_reply_finish() passes to the handler. */
HistoryReply *history_reply_new(HistoryHandler handler, void *userdata);
/* Keeps the handler from being called. The daemon still finishes the reply, which frees it. */
void history_reply_cancel(HistoryReply *reply);
/* Delivers the page and frees the reply. The daemon calls this once for each query, on the event loop's
 * thread, at once or later, even after the bus is freed. */
void history_reply_finish(HistoryReply *reply,
                          const GPtrArray *records,
                          uint64_t next_cursor,
                          const char *failure);

typedef struct OperatorBusCallbacks {
        /* Steps the agent with an EVENT_REQUEST, carries out the actions, and returns as agent_step(). */
        int (*request)(void *userdata, const Event *event, Answer *answer);
        /* Reads a page from the store, and ends in history_reply_finish(). The query is only lent. Its
         * times, and those of the records, are on the wall clock. */
        void (*history)(void *userdata, const HistoryQuery *query, HistoryReply *reply);
        /* Appends what the daemon lacks, with problems_add(). Give notice of TOPIC_HOST when that changes.
         */
        void (*lacks)(void *userdata, GPtrArray **lacks);
        /* Returns when the hook last called, on the wall clock; 0 if it hasn't. */
        usec_t (*hook_called)(void *userdata);
        /* Reads the configuration and the certificates again. Returns 0 or -errno. */
        int (*reload)(void *userdata, Error *error);
        /* Calls operator_bus_finish() once all that the last request stored is on disk. */
        void (*await_stored)(void *userdata, uint64_t token);
        /* Writes a list of valid Settings into the VM's metadata, and calls operator_bus_finish() once the
         * agent has seen them. */
        void (*change_settings)(void *userdata, const char *vm_id, const GPtrArray *changes, uint64_t token);
        /* Parses the XML of a domain that is yet to be started. Returns 0 or -errno. */
        int (*parse_domain)(const char *xml, VmInfo **ret_info, Error *error);
        /* Returns how far the wall clock is ahead of the agent's, in microseconds. */
        int64_t (*wall_offset)(void *userdata);
        /* Returns a new array with a PeerVm for each entry of that name or UUID in any roster, this host's
         * own included. Returns NULL while the rosters are still being read from the store. */
        GArray *(*find_in_rosters)(void *userdata, const char *vm);
        /* Returns a new record with the latest report on the fleet, and sees to a new one if that is older
         * than `max_age_usec`. */
        ShownReport *(*report)(void *userdata, usec_t max_age_usec);
} OperatorBusCallbacks;

/* Describing the decision in force can take milliseconds, so the bus does it once for each review. Likewise
 * it plans a drain at most once for each of the agent's steps, however many VMs it shows. */
typedef struct ViewCache {
        uint64_t revision;
        Decision *decision;
        usec_t drain_usec;
        Drain *drain;
} ViewCache;

typedef struct BusBackend {
        const Agent *agent;
        PeerLink *link;
        OperatorBusCallbacks callbacks;
        void *userdata;
        ViewCache *cache;
        usec_t changed_usec; /* when a VM, a move, a decision or an absence last changed */
} BusBackend;

/* Has the agent carry out the event as an EVENT_REQUEST. Returns 0, or -errno with the agent's refusal in
 * `error`. */
int backend_request(const BusBackend *backend, Event event, Answer *answer, sd_bus_error *error);

/* Returns a new record of consolidation's decision in force, or NULL before the first. */
Decision *backend_decision(const BusBackend *backend);

/* Returns the drain with its plan, or NULL unless the host is in maintenance. It is valid until the next
 * step.
 */
const Drain *backend_drain(const BusBackend *backend);

/* Returns the name by which a peer is listed, given that or its own, or `peer` itself if it isn't listed. */
const char *backend_peer_name(const BusBackend *backend, const char *peer);
