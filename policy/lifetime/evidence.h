/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

/* Evidence is what one host has observed of the lifetimes of one cohort of VMs. A host stores its own and
 * sends it to its peers. It passes on only what it observed itself, and a newer copy replaces the older,
 * so nothing counts twice. */

#include "policy/core/action.h"
#include "policy/lifetime/hazard.h"

/* A longer group name is cut. */
#define COHORT_NAME_MAX 128

/* A stored row, and a part of a message. */
typedef struct Evidence {
        /* "all", "shape:VCPUS:MIB", "use:LEVEL" or "group:NAME". The table of "declared" or "declared:GROUP"
         * holds outcomes (declared.h); a release that doesn't know those names never looks them up. */
        char *cohort;
        /* Time at risk is counted up to here, on the observer's clock. Peers use it only to tell the newer
         * of two copies. */
        usec_t until_usec;
        LifeTable table; /* all zero if the observer has forgotten the cohort */
} Evidence;

typedef struct EvidenceMessage {
        GPtrArray *rows; /* Evidence */
} EvidenceMessage;

extern const Schema evidence_schema, evidence_message_schema;

/* Returns whether a row from a peer or the store has a usable name and possible figures. */
bool evidence_is_sane(const Evidence *row);

/* Collects rows for one peer, or for all, into messages of a bounded size. */
typedef struct EvidenceBatch {
        Actions *actions;
        const char *peer; /* NULL for all */
        EvidenceMessage *message;
} EvidenceBatch;

/* Adds a reference to `row`, and sends the message once it is full. */
void evidence_batch_add(EvidenceBatch *batch, const Evidence *row);
/* Sends what is left. Call it after the last row. */
void evidence_batch_flush(EvidenceBatch *batch);
