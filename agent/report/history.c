/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* Answers the bus's queries about past lives, moves and decisions from the store, a page at a time. */

#include "agent/report/history.h"

#include "base/alloc.h"
#include "policy/records/roster.h"
#include "policy/recovery/ledger.h"

static const struct {
        int table;
        bool newest_first;
} kinds[] = {
        [HISTORY_DECISIONS] = { TABLE_DECISIONS, true },
        [HISTORY_MOVES] = { TABLE_MOVES, true },
        [HISTORY_LIVES] = { TABLE_LIVES, false },
        [HISTORY_SLEEP_PERIODS] = { TABLE_SLEEP_PERIODS, false },
        [HISTORY_ABSENCES] = { TABLE_ABSENCES, false },
        [HISTORY_RECOVERIES] = { TABLE_RECOVERIES, false },
        [HISTORY_ROSTER] = { STORE_TABLE_PEER_VMS, false },
};

typedef struct PendingPage {
        HistoryReply *reply;
        uint32_t limit;
        const Agent *agent;
        char *peer; /* whose roster it is of, if any */
} PendingPage;

static ShownHolding *show_holding(const PendingPage *page, const RosterEntry *entry) {
        const char *target = ledger_recovered_on(page->agent, page->peer, entry->vm_id);

        return record_from(&shown_holding_schema,
                           &(ShownHolding){ entry->vm_id,
                                            entry->name,
                                            entry->running,
                                            entry->definition,
                                            entry->disks,
                                            (char *) name_of(&roster_state_names, (int) entry->state),
                                            .described = roster_entry_is_described(entry),
                                            .autostart = entry->restart && entry->restart->autostart,
                                            .recovered_on = (char *) target,
                                            .transient = entry->running && entry->restart &&
                                                         !entry->restart->persistent });
}

static void on_rows(void *userdata, const GPtrArray *rows, const char *failure) {
        _cleanup_list_ GPtrArray *records = NULL;
        _cleanup_free_ PendingPage *page = userdata;
        uint64_t last = 0;

        for (size_t i = 0; i < MIN(list_length(rows), page->limit); i++) {
                const StoredRow *row = rows->pdata[i];

                list_append(&records,
                            record_schema(row->record) == &roster_entry_schema
                                    ? show_holding(page, row->record)
                                    : record_ref(row->record));
                last = row->number;
        }
        history_reply_finish(page->reply, records, list_length(rows) > page->limit ? last : 0, failure);
        free(page->peer);
}

void history_answer(const Agent *agent, Store *store, const HistoryQuery *query, HistoryReply *reply) {
        _cleanup_free_ char *prefix = xasprintf("%s/", strempty(query->peer));
        PendingPage *page = new0(PendingPage, 1);

        *page = (PendingPage){ reply, MIN(query->limit, UINT32_MAX - 1), agent, xstrdup(query->peer) };
        RowFilter filter = {
                .key_prefix = query->kind == HISTORY_ROSTER ? prefix : NULL,
                .newest_first = kinds[query->kind].newest_first,
                .cursor = query->cursor,
                .since_usec = query->since_usec,
                .limit = page->limit + 1, /* the extra row shows that there is another page */
        };
        store_query(store, kinds[query->kind].table, &filter, on_rows, page);
}
