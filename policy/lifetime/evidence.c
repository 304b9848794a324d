/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* Stores, checks and sends the VM lifetimes that a host has observed. */

#include "policy/lifetime/evidence.h"

/* Keeps a message near 32 KiB. */
#define ROWS_PER_MESSAGE 64

DEFINE_SCHEMA(evidence_schema,
              Evidence,
              STRING_FIELD("Kind", Evidence, cohort),
              U64_FIELD("UntilUSec", Evidence, until_usec),
              DOUBLES_FIELD("Exits", Evidence, table.exits),
              DOUBLES_FIELD("SecondsAtRisk", Evidence, table.seconds));

DEFINE_SCHEMA(evidence_message_schema,
              EvidenceMessage,
              LIST_FIELD("Rows", EvidenceMessage, rows, evidence_schema));

bool evidence_is_sane(const Evidence *row) {
        return !isempty(row->cohort) && strlen(row->cohort) < COHORT_NAME_MAX &&
               life_table_is_sane(&row->table);
}

void evidence_batch_flush(EvidenceBatch *batch) {
        if (batch->message)
                actions_send(batch->actions, batch->peer, batch->message);
        record_unref(TAKE_PTR(batch->message));
}

void evidence_batch_add(EvidenceBatch *batch, const Evidence *row) {
        if (!batch->message)
                batch->message = record_new(&evidence_message_schema);
        list_append(&batch->message->rows, record_ref(row));
        if (list_length(batch->message->rows) == ROWS_PER_MESSAGE)
                evidence_batch_flush(batch);
}
