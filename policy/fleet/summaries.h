/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

/* Sends this host's Summary when there is news in it, and keeps the peers' in agent->summaries. */

#include "policy/core/context.h"

typedef struct SummarySender SummarySender;

SummarySender *summary_sender_new(void);
/* Frees the sender, and the peers' summaries. */
void summaries_free(Agent *agent);

/* Returns this host's summary as it would be now, but for `vm_sizes`. */
Summary summary_of_own_host(const Agent *agent);
/* Returns a new list for that member. */
GPtrArray *summary_own_vm_sizes(const Agent *agent);
/* Returns a new array of this host's VMs, the largest first. */
GPtrArray *vms_by_size(const Agent *agent);

/* Has the summary checked for news, and sent if there is any: in this step, or a pace after the last one. */
void summaries_send_now(Agent *agent);
void summaries_send_soon(Agent *agent);
/* Does so if it is due. Returns when to call it again. */
usec_t summaries_run(Agent *agent);

/* A summary may lag by a pace. This asks all peers for their figures of this moment. */
void summaries_ask(Agent *agent);
/* Returns whether every summary has come at that time or later. */
bool summaries_are_newer(const Agent *agent, usec_t usec);

/* Keeps a peer's summary unless it is outdated, and sends NOTICE_PEER_SUMMARY. */
void summaries_receive(Agent *agent, Peer *peer, const Summary *summary);
/* Forgets the summary of a peer that is down, or has `connected` anew. */
void summaries_peer_changed(Agent *agent, Peer *peer, bool connected);
/* Sends the peers that have just connected the summary and the evidence that the others have. */
void summaries_introduce(Agent *agent);
