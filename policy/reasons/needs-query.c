/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* Sends queries about a new VM's needs, repeats them, and ends each with an answer or an error. */

#include "policy/reasons/needs-query.h"

#include "base/alloc.h"
#include "policy/reasons/needs-answer.h"

/* A tool is waiting. Silence is counted in repeats, so that a stall of this host isn't blamed on a peer. */
#define REPEAT_USEC (500 * USEC_PER_MSEC)
#define UNANSWERED_MAX 6
/* libvirt may have to probe QEMU first. */
#define LOOKUP_USEC (30 * USEC_PER_SEC)
#define FETCH_USEC (5 * USEC_PER_MINUTE)

NeedsInquiry *needs_inquiry_new(Agent *agent, const char *host, NeedsQuery query) {
        NeedsInquiry *inquiry = new0(NeedsInquiry, 1);

        query.id = random_u64(&agent->random) | 1;
        *inquiry = (NeedsInquiry){ agent,
                                   xstrdup(host),
                                   record_from(&needs_query_schema, &query),
                                   .deadline_usec =
                                           agent->now_usec + (query.fetch ? FETCH_USEC : LOOKUP_USEC) };
        g_ptr_array_add(agent->needs_inquiries, inquiry);
        agent_wake_reasons(agent);
        return inquiry;
}

void needs_inquiry_free(NeedsInquiry *inquiry) {
        if (!inquiry)
                return;

        g_ptr_array_remove(inquiry->agent->needs_inquiries, inquiry);
        record_unref(inquiry->query);
        record_unref(inquiry->answer);
        free(inquiry->host);
        free(inquiry);
}

static void fail(NeedsInquiry *inquiry, const char *why) {
        inquiry->answer = record_from(&needs_answer_schema, &(NeedsAnswer){ .error = (char *) why });
        agent_wake_reasons(inquiry->agent);
}

void needs_inquiries_answered(Agent *agent, const char *host, const NeedsAnswer *answer) {
        LIST_FOREACH(NeedsInquiry, inquiry, agent->needs_inquiries) {
                const NeedsQuery *query = inquiry->query;

                if (query->id != answer->id || inquiry->answer || !streq(inquiry->host, host))
                        continue;

                if (answer->pending)
                        inquiry->n_unanswered = 0;
                else if (!answer->error && !query->fetch &&
                         list_length(answer->needs) != list_length(query->needs))
                        fail(inquiry, "Its answer is incomplete.");
                else {
                        inquiry->answer = record_ref(answer);
                        agent_wake_reasons(agent);
                }
        }
}

static void repeat(Agent *agent, NeedsInquiry *inquiry) {
        const Peer *peer = agent_peer(agent, inquiry->host);

        if ((peer && !peer->up) || inquiry->n_unanswered++ == UNANSWERED_MAX)
                fail(inquiry, "It doesn't answer.");
        else if (agent->now_usec >= inquiry->deadline_usec)
                fail(inquiry, "Its libvirt takes too long.");
        else if (peer)
                actions_send(agent->actions, peer->name, inquiry->query);
        else
                needs_answer_query(agent, agent->name, inquiry->query);
}

void needs_inquiries_run(Agent *agent) {
        LIST_FOREACH(NeedsInquiry, inquiry, agent->needs_inquiries)
                while (!inquiry->answer && agent_reasons_due(agent, inquiry->repeat_usec)) {
                        inquiry->repeat_usec = agent->now_usec + REPEAT_USEC;
                        repeat(agent, inquiry);
                }
}
