/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

/* The daemon's log: the journal if systemd has connected it, else standard error. Entries that an operator
 * may search or alert on have a message id, which larsd.catalog explains. */

#include "policy/agent.h"

typedef enum JournalEntry {
        ENTRY_BAD_CONFIG,
        ENTRY_RELOADED,
        ENTRY_RELOAD_FAILED,
        ENTRY_LACK,
        ENTRY_LACK_MENDED,
        ENTRY_STORE_FAILED,
        ENTRY_VM_CAME,
        ENTRY_VM_WENT,
        ENTRY_DECISION,
        ENTRY_MOVE_STEP,
        ENTRY_MOVE_STARTED,
        ENTRY_MOVED,
        ENTRY_NOT_MOVED,
        ENTRY_MOVE_FAILED,
        ENTRY_MOVE_UNSETTLED,
        ENTRY_FUSE,
        ENTRY_PEER_UP,
        ENTRY_PEER_DOWN,
        ENTRY_DRAIN,
        ENTRY_DRAIN_BLOCKED,
        ENTRY_ROOM,
        ENTRY_SLEEP,
        ENTRY_SLEEP_FAILED,
        ENTRY_POWER,
        ENTRY_POWER_FAILED,
        ENTRY_START_REFUSED,
        ENTRY_COMMAND_FAILED,
        ENTRY_DUPLICATE,
        ENTRY_DUPLICATE_GONE,
        ENTRY_RECOVERED_ELSEWHERE,
        ENTRY_HELD_START,
        ENTRY_HELD_START_FAILED,
        ENTRY_RECOVERY,
        ENTRY_RECOVERY_FAILED,
        ENTRY_COUNT,
} JournalEntry;

/* What an entry is about. Any of it may be unset. */
typedef struct JournalFields {
        const char *vm_name;
        const char *vm_id;
        const char *peer;
        uint64_t move_id;
} JournalFields;

/* Chooses between the journal and standard error, and sends base/log.h's messages there too. */
void journal_open(void);
/* Drops the entries that are less urgent than this syslog priority. */
void journal_set_level(int max_priority);

/* Logs one entry of that kind. `about` may be NULL. */
void journal_write(JournalEntry entry, const JournalFields *about, const char *format, ...) _printf_(3, 4);
/* Logs an ACTION_ANNOUNCE, if its topic is one that operators should hear of. */
void journal_notice(const Agent *agent, const Action *action);
/* Logs a task that has ended, unless it belongs to a move, which is logged as a whole. */
void journal_task(const Agent *agent, const TaskResult *result);

/* Returns the entry's MESSAGE_ID. */
const char *journal_message_id(JournalEntry entry);
