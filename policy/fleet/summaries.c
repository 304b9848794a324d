/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* This host's summary, and the view of the fleet that its peers' summaries give. */

#include <math.h>

#include "base/alloc.h"
#include "policy/move/mover.h"
#include "policy/reasons/consolidate/state.h"

/* A summary is repeated after this long even without news, in case one was lost. */
#define REPEAT_PACES 1024
/* The evidence of this many peers that are down is kept. */
#define ABSENT_PEERS_MAX 16

PeerView *view_of(Agent *agent, Peer *peer) {
        if (!peer->view) {
                unsigned index = 0;

                g_ptr_array_find(agent->peers, peer, &index);
                peer->view = new0(PeerView, 1);
                peer->view->index = index;
        }
        return peer->view;
}

bool view_is_partner(const Agent *agent, const Summary *summary) {
        return !summary->halted && (summary->mode == MODE_ACT || agent->settings->mode != MODE_ACT);
}

double view_mean_effort(const Agent *agent) {
        double count = agent->planner->effort_seconds > 0 ? (double) list_length(agent->vms) : 0;
        double sum = agent->planner->effort_seconds * count;

        MEMBER_FOREACH(member, agent->planner) {
                const Summary *summary = member->summary;

                if (summary->effort_seconds > 0) {
                        sum += summary->effort_seconds * summary->n_vms;
                        count += summary->n_vms;
                }
        }
        return count > 0 ? sum / count : 0;
}

Summary view_figures(const Agent *agent) {
        const Planner *planner = agent->planner;

        return (Summary){
                .state = planner->state,
                .mode = agent->settings->mode,
                .halted = mover_ready(agent, NULL) != REFUSAL_NONE,
                .surplus = planner->surplus,
                .emptying = planner->n_ended < planner->n_planned,
                .room = agent->room,
                .used = agent->used,
                .booked = agent->booked,
                .n_vms = (uint32_t) list_length(agent->vms),
                .price_seconds = planner->price_seconds,
                .effort_seconds = planner->effort_seconds,
                .closed_strays = planner->memo.closed_strays,
                .empty_strays = planner->memo.empty_strays,
                .crowding = planner->memo.crowding,
                .exit_seconds =
                        fmax(planner->exit_seconds -
                                     usec_to_seconds(usec_sub(agent->now_usec, planner->forecast_usec)),
                             0),
                .life_class = planner->life_class,
                .recycling = planner->recycling,
        };
}

void view_publish(Agent *agent) {
        Planner *planner = agent->planner;
        const Summary *old = planner->summary;
        usec_t age_usec = agent->now_usec - planner->summary_usec;
        Summary figures = view_figures(agent);

        if (old && age_usec < REPEAT_PACES * planner->pace_usec &&
            !summary_differs(&figures, old, usec_to_seconds(age_usec)))
                return;

        Summary *summary = record_new(&summary_schema);
        *summary = figures;
        summary->serial = old ? old->serial + 1 : 1;
        summary->vm_sizes = view_lots(agent);

        record_unref(planner->summary);
        planner->summary = summary;
        planner->summary_usec = agent->now_usec;
        actions_send(agent->actions, NULL, summary);
        actions_announce(agent->actions, TOPIC_HOST, NULL, NULL);
}

GPtrArray *view_lots(const Agent *agent) {
        g_autoptr(GPtrArray) vms = vms_by_size(agent);
        GPtrArray *vm_sizes = NULL;

        LIST_FOREACH(const Vm, vm, vms)
                if (!vm->move)
                        vm_sizes_add(&vm_sizes, vm->life.size);
        return vm_sizes;
}

static Member *member_of(const Agent *agent, const Peer *peer) {
        return peer->view && peer->view->slot > 0 ? &agent->planner->members[peer->view->slot - 1] : NULL;
}

static void drop_member(Agent *agent, Peer *peer) {
        Planner *planner = agent->planner;
        Member *member = member_of(agent, peer);

        if (!member)
                return;
        record_unref(member->summary);
        *member = planner->members[--planner->n_members];
        member->peer->view->slot = peer->view->slot;
        peer->view->slot = 0;
}

bool view_receive(Agent *agent, Peer *peer, const Summary *summary) {
        Planner *planner = agent->planner;
        Member *member = member_of(agent, peer);

        if (!peer->up || (member && summary->serial < member->summary->serial))
                return false;
        actions_announce(agent->actions, TOPIC_PEER, peer->name, NULL);

        /* Nothing is known of a peer that talks nonsense. */
        if (!summary_is_sane(summary)) {
                drop_member(agent, peer);
                return true;
        }

        if (member)
                demand_change(agent, member->summary->used, summary->used);
        else {
                planner->members = g_renew(Member, planner->members, planner->n_members + 1);
                member = &planner->members[planner->n_members++];
                *member = (Member){ peer, peer->name };
                view_of(agent, peer)->slot = planner->n_members;
        }
        record_assign(&member->summary, summary);
        member->heard_usec = agent->now_usec;
        return true;
}

void view_peer_changed(Agent *agent, Peer *peer, bool connected) {
        Planner *planner = agent->planner;
        PeerView *view = view_of(agent, peer);

        if (connected || !peer->up)
                drop_member(agent, peer);

        /* What a peer that is down has observed stays true. One that connects tells it all again. */
        if (connected) {
                g_ptr_array_remove(planner->absent, peer);
                model_forget_peer(planner->model, view->index);
                view->introduced = false;
                planner->strangers = true;
        } else if (!peer->up && !g_ptr_array_find(planner->absent, peer, NULL))
                g_ptr_array_add(planner->absent, peer);

        if (planner->absent->len > ABSENT_PEERS_MAX) {
                const Peer *longest = g_ptr_array_remove_index(planner->absent, 0);

                model_forget_peer(planner->model, longest->view->index);
        }
}

void view_introduce(Agent *agent) {
        Planner *planner = agent->planner;

        LIST_FOREACH(const Peer, peer, agent->peers) {
                if (!peer->up || !peer->view || peer->view->introduced)
                        continue;
                if (planner->summary)
                        actions_send(agent->actions, peer->name, planner->summary);
                model_introduce(planner->model, peer->name, agent->actions);
                peer->view->introduced = true;
        }
        planner->strangers = false;
}

HostStatus host_status(const Agent *agent, const Peer *peer) {
        if (!peer)
                return (HostStatus){ agent->planner->state,
                                     agent->settings->mode,
                                     agent->room,
                                     resources_add(agent->used, agent->booked),
                                     (uint32_t) list_length(agent->vms),
                                     agent->planner->price_seconds };

        const Member *member = member_of(agent, peer);
        if (!member)
                return (HostStatus){ HOST_UNKNOWN };

        const Summary *summary = member->summary;
        return (HostStatus){ summary->state, summary->mode,
                             summary->room,  resources_add(summary->used, summary->booked),
                             summary->n_vms, summary->price_seconds };
}
