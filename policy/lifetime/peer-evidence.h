/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

/* The latest evidence that each peer has sent, by cohort. Peers are numbered from 0. */

#include "policy/lifetime/evidence.h"

/* The most rows that are kept of one peer. */
#define PEER_COHORTS_MAX 4096

typedef struct PeerEvidence PeerEvidence;

/* Is called as `row` replaces `old`; either may be NULL. `hash` is the text_hash() of the cohort's name.
 * Returns whether the change matters to the caller. */
typedef bool (*PeerRowHandler)(void *userdata, uint64_t hash, const Evidence *old, const Evidence *row);

PeerEvidence *peer_evidence_new(PeerRowHandler handler, void *userdata);
/* Calls the handler for each row that it drops. */
void peer_evidence_free(PeerEvidence *evidence);

/* Keeps each row that is sane and no older than the one that it replaces. A blank row removes that one.
 * Returns whether the handler returned true for any. */
bool peer_evidence_receive(PeerEvidence *evidence, size_t peer, const EvidenceMessage *message);
/* Drops all of a peer's rows, and calls the handler for each. */
void peer_evidence_forget(PeerEvidence *evidence, size_t peer);

/* Returns a new array of every peer's row of that cohort. The rows are borrowed. */
GPtrArray *peer_evidence_of(const PeerEvidence *evidence, const char *cohort);
/* Returns how many rows are kept, of all peers together. */
size_t peer_evidence_count(const PeerEvidence *evidence);
