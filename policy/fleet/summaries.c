/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* Tells peers this host's state, room and price, and keeps what they say of theirs. */

#include "policy/fleet/summaries.h"

#include <math.h>

#include "base/alloc.h"
#include "policy/fleet/forecast.h"
#include "policy/lifetime/lifetimes.h"
#include "policy/rules/limits.h"

/* A summary is repeated after this long even without news, in case one was lost. */
#define REPEAT_PACES 1024

struct SummarySender {
        Summary *sent;  /* the last */
        bool overtaken; /* some peer has been told other figures since */
        usec_t sent_usec;
        usec_t due_usec;
        GHashTable *newcomers; /* Peer: connected, and yet to be told anything */
};

SummarySender *summary_sender_new(void) {
        SummarySender *sender = new0(SummarySender, 1);

        sender->newcomers = g_hash_table_new(NULL, NULL);
        return sender;
}

void summaries_free(Agent *agent) {
        ARRAY_FOREACH(const PeerSummary, known, agent->summaries)
                record_unref(known->summary);
        g_array_unref(agent->summaries);
        record_unref(agent->summary_sender->sent);
        g_hash_table_unref(agent->summary_sender->newcomers);
        free(agent->summary_sender);
}

/* --- This host's --- */

Summary summary_of_own_host(const Agent *agent) {
        const LocalStatus *status = &agent->status;
        double age_seconds = usec_to_seconds(usec_sub(agent->now_usec, status->forecast_usec));

        return (Summary){
                .state = status->state,
                .mode = agent->settings->mode,
                .halted = limits_check_host(agent, NULL) != REFUSAL_NONE,
                .surplus = status->surplus,
                .emptying = status->emptying,
                .joining = status->joining,
                .room = agent->room,
                .used = agent->used,
                .booked = agent->booked,
                .n_vms = agent->vms->len,
                .price_seconds = status->price_seconds,
                .effort_seconds = status->effort_seconds,
                .closed_strays = status->closed_strays,
                .empty_strays = status->empty_strays,
                .crowding = status->crowding,
                .savings = status->savings,
                .exit_seconds = fmax(status->exit_seconds - age_seconds, 0),
                .life_class = status->life_class,
                .recycling = status->recycling,
                .has_ledger = true,
                .starts_vms = true,
                .checks_needs = true,
        };
}

static int compare_vm_sizes(const void *a, const void *b) {
        return compare_sizes((*(const Vm *const *) a)->life.size, (*(const Vm *const *) b)->life.size);
}

GPtrArray *vms_by_size(const Agent *agent) {
        GPtrArray *vms = g_ptr_array_sized_new((unsigned) list_length(agent->vms));

        LIST_FOREACH(Vm, vm, agent->vms)
                g_ptr_array_add(vms, vm);
        g_ptr_array_sort(vms, compare_vm_sizes);
        return vms;
}

/* The VMs in a roll's model of the fleet have no forecast. */
static bool is_fixed(const Vm *vm) {
        return vm->forecast && vm->forecast->refusal != REFUSAL_NONE;
}

GPtrArray *summary_own_vm_sizes(const Agent *agent) {
        g_autoptr(GPtrArray) vms = vms_by_size(agent);
        GPtrArray *vm_sizes = NULL;

        LIST_FOREACH(const Vm, vm, vms)
                if (!vm->move)
                        vm_sizes_add(&vm_sizes, vm->life.size, is_fixed(vm));
        return vm_sizes;
}

/* It is no news, so it has the serial of the last that was. */
static void send_present_figures(Agent *agent, const char *peer, bool asks) {
        _cleanup_record_ Summary *summary = record_new(&summary_schema);
        const Summary *sent = agent->summary_sender->sent;

        if (!sent)
                return;

        *summary = summary_of_own_host(agent);
        summary->serial = sent->serial;
        summary->vm_sizes = summary_own_vm_sizes(agent);
        summary->asks = asks;
        agent->summary_sender->overtaken |= summary_differs(
                summary, sent, usec_to_seconds(agent->now_usec - agent->summary_sender->sent_usec));
        actions_send(agent->actions, peer, summary);
}

static bool fixed_vms_differ(const Agent *agent, const Summary *old) {
        uint32_t n_fixed = 0, n_told = 0;

        LIST_FOREACH(const Vm, vm, agent->vms)
                n_fixed += !vm->move && is_fixed(vm);
        LIST_FOREACH(const VmSizeCount, lot, old->vm_sizes)
                n_told += lot->n_fixed;
        return n_fixed != n_told;
}

static void send_news(Agent *agent) {
        SummarySender *sender = agent->summary_sender;
        const Summary *old = sender->sent;
        usec_t age_usec = agent->now_usec - sender->sent_usec;
        Summary figures = summary_of_own_host(agent);

        if (old && !sender->overtaken && age_usec < REPEAT_PACES * agent->pace_usec &&
            !summary_differs(&figures, old, usec_to_seconds(age_usec)) && !fixed_vms_differ(agent, old))
                return;

        Summary *summary = record_new(&summary_schema);
        *summary = figures;
        summary->serial = old ? old->serial + 1 : 1;
        summary->vm_sizes = summary_own_vm_sizes(agent);

        record_unref(sender->sent);
        sender->sent = summary;
        sender->overtaken = false;
        sender->sent_usec = agent->now_usec;
        actions_send(agent->actions, NULL, summary);
        actions_announce(agent->actions, TOPIC_HOST, NULL, NULL);
}

void summaries_send_now(Agent *agent) {
        agent->summary_sender->due_usec = 0;
}

void summaries_ask(Agent *agent) {
        send_present_figures(agent, NULL, true);
}

bool summaries_are_newer(const Agent *agent, usec_t usec) {
        ARRAY_FOREACH(const PeerSummary, known, agent->summaries)
                if (known->received_usec < usec)
                        return false;
        return true;
}

void summaries_send_soon(Agent *agent) {
        SummarySender *sender = agent->summary_sender;

        sender->due_usec = MIN(sender->due_usec, sender->sent_usec + agent->pace_usec);
}

usec_t summaries_run(Agent *agent) {
        SummarySender *sender = agent->summary_sender;

        if (agent->now_usec >= sender->due_usec) {
                send_news(agent);
                sender->due_usec = USEC_INFINITY;
        }
        return sender->due_usec;
}

void summaries_introduce(Agent *agent) {
        SummarySender *sender = agent->summary_sender;

        if (g_hash_table_size(sender->newcomers) == 0)
                return;

        LIST_FOREACH(const Peer, peer, agent->peers) {
                if (!g_hash_table_remove(sender->newcomers, peer) || !peer->up)
                        continue;
                if (sender->sent)
                        actions_send(agent->actions, peer->name, sender->sent);
                lifetimes_introduce(agent, peer);
        }
}

/* --- The peers' --- */

static void forget(Agent *agent, Peer *peer) {
        const PeerSummary *known = agent_peer_summary(agent, peer);

        if (!known)
                return;

        /* The last one takes its place. */
        record_unref(known->summary);
        g_array_index(agent->summaries, PeerSummary, agent->summaries->len - 1).peer->summary_slot =
                peer->summary_slot;
        g_array_remove_index_fast(agent->summaries, (unsigned) peer->summary_slot - 1);
        peer->summary_slot = 0;
}

static void keep(Agent *agent, Peer *peer, const Summary *summary) {
        if (peer->summary_slot == 0) {
                g_array_append_vals(agent->summaries, &(PeerSummary){ peer, peer->name }, 1);
                peer->summary_slot = agent->summaries->len;
        }

        PeerSummary *known = agent_peer_summary(agent, peer);
        record_assign(&known->summary, summary);
        known->received_usec = agent->now_usec;
}

void summaries_receive(Agent *agent, Peer *peer, const Summary *summary) {
        const PeerSummary *known = agent_peer_summary(agent, peer);

        if (!peer->up || (known && summary->serial < known->summary->serial))
                return;

        if (summary->asks)
                send_present_figures(agent, peer->name, false);

        /* Nothing is known of a peer that talks nonsense. */
        _cleanup_record_ Summary *old = known ? record_ref(known->summary) : NULL;
        bool sane = summary_is_sane(summary);
        if (sane)
                keep(agent, peer, summary);
        else
                forget(agent, peer);

        actions_announce(agent->actions, TOPIC_PEER, peer->name, NULL);
        agent_notify(agent,
                     (Notice){ NOTICE_PEER_SUMMARY,
                               .detail = peer->name,
                               .old_summary = old,
                               .new_summary = sane ? summary : NULL });
}

void summaries_peer_changed(Agent *agent, Peer *peer, bool connected) {
        if (connected || !peer->up)
                forget(agent, peer);
        if (connected)
                g_hash_table_add(agent->summary_sender->newcomers, peer);
}
