/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* Answers the bus's queries about past lives, moves and decisions from the store, a page at a time. */

#include "agent/report/history.h"

#include "base/alloc.h"

static const struct {
        int table;
        bool newest_first;
} kinds[] = {
        [HISTORY_DECISIONS] = { TABLE_DECISIONS, true },
        [HISTORY_MOVES] = { TABLE_MOVES, true },
        [HISTORY_LIVES] = { TABLE_LIVES, false },
        [HISTORY_SLEEP_PERIODS] = { TABLE_SLEEP_PERIODS, false },
        [HISTORY_ROSTER] = { STORE_TABLE_PEER_VMS, false },
};

typedef struct PendingPage {
        HistoryReply *reply;
        uint32_t limit;
} PendingPage;

static void on_rows(void *userdata, const GPtrArray *rows, const char *failure) {
        _cleanup_list_ GPtrArray *records = NULL;
        _cleanup_free_ PendingPage *page = userdata;
        uint64_t last = 0;

        for (size_t i = 0; i < MIN(list_length(rows), page->limit); i++) {
                const StoredRow *row = rows->pdata[i];

                list_append(&records, record_ref(row->record));
                last = row->number;
        }
        history_reply_finish(page->reply, records, list_length(rows) > page->limit ? last : 0, failure);
}

void history_answer(Store *store, const HistoryQuery *query, HistoryReply *reply) {
        _cleanup_free_ char *prefix = xasprintf("%s/", strempty(query->peer));
        PendingPage *page = new0(PendingPage, 1);

        *page = (PendingPage){ reply, MIN(query->limit, UINT32_MAX - 1) };
        RowFilter filter = {
                .key_prefix = query->kind == HISTORY_ROSTER ? prefix : NULL,
                .newest_first = kinds[query->kind].newest_first,
                .cursor = query->cursor,
                .since_usec = query->since_usec,
                .limit = page->limit + 1, /* the extra row shows that there is another page */
        };
        store_query(store, kinds[query->kind].table, &filter, on_rows, page);
}
