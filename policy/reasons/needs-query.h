/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

/* Asks one host, which may be this one, to look up or to fetch what a new VM needs. needs-answer.h is the
 * other side. */

#include "policy/core/context.h"
#include "policy/reasons/needs-protocol.h"

/* A query that has been sent. It is listed in agent->needs_inquiries until it is freed. */
typedef struct NeedsInquiry {
        Agent *agent;
        char *host;
        NeedsQuery *query;
        NeedsAnswer *answer; /* NULL until it has ended. Without an error, a lookup's has every need. */
        usec_t deadline_usec;
        usec_t repeat_usec;
        unsigned n_unanswered;
} NeedsInquiry;

/* Sends a copy of the query, with a new id. The reasons run when it has ended. */
NeedsInquiry *needs_inquiry_new(Agent *agent, const char *host, NeedsQuery query);
/* Accepts NULL. */
void needs_inquiry_free(NeedsInquiry *inquiry);

void needs_inquiries_answered(Agent *agent, const char *host, const NeedsAnswer *answer);
/* Repeats queries, and gives up on hosts that are silent or too slow. */
void needs_inquiries_run(Agent *agent);
