/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* Tells peers this host's labels, affinity groups, CPU load, huge pages and drain state, and keeps theirs.
 */

#include "policy/fleet/profile.h"

#include <math.h>

#include "base/alloc.h"
#include "policy/host/backoff.h"
#include "policy/host/load.h"
#include "policy/host/room.h"
#include "policy/rules/affinity.h"
#include "policy/rules/huge-pages.h"

/* A change in demand of this share of the host's CPUs is news. */
#define DEMAND_NEWS_SHARE 0.03
/* Far more groups than a host has VMs. */
#define AFFINITY_RULES_MAX 8192
/* They are searched for every VM that could go there. */
#define LABELS_BYTES_MAX (16 * KIB)
/* Some 900 UUIDs. */
#define RECALLED_BYTES_MAX (32 * KIB)

static bool is_crowded(const Agent *agent) {
        size_t count = 0;

        LIST_FOREACH(const Move, move, agent->moves)
                count += reason_info(move->reason)->evacuates && move_is_booking(agent, move);
        return count > agent->settings->slots;
}

static GPtrArray *list_placed(const Agent *agent) {
        GPtrArray *list = NULL;

        LIST_FOREACH(const HeldRoom, held, agent->held_room) {
                if (isempty(held->vm_name) || held->size.vcpus == 0 || list_length(list) == PLACED_VMS_MAX)
                        continue;

                PlacedVm *placed = record_new(&placed_vm_schema);
                *placed = (PlacedVm){ xstrdup(held->vm_name), held->size };
                list_append(&list, placed);
        }
        return list;
}

static bool differs(const Profile *profile, const Profile *old) {
        return !streq(profile->labels, old->labels) || !list_equal(profile->affinity, old->affinity) ||
               profile->cpus != old->cpus || profile->overloaded != old->overloaded ||
               profile->crowded != old->crowded || profile->draining != old->draining ||
               profile->recalling != old->recalling ||
               !streq(strempty(profile->recalled), strempty(old->recalled)) ||
               profile->huge_page_bytes != old->huge_page_bytes ||
               profile->free_memory.ordinary_bytes != old->free_memory.ordinary_bytes ||
               profile->free_memory.huge_bytes != old->free_memory.huge_bytes ||
               !list_equal(profile->placed, old->placed) ||
               fabs(demand_peak(profile->demand) - demand_peak(old->demand)) >
                       DEMAND_NEWS_SHARE * (double) old->cpus;
}

void profile_send_news(Agent *agent) {
        static const Profile empty = { 0 };
        const Profile *old = agent->sent_profile ? agent->sent_profile : &empty;
        bool cpus_matter = agent->room.vcpus > agent->host.cpus || agent->settings->goal == GOAL_BALANCE;
        _cleanup_list_ GPtrArray *affinity = affinity_of_host(agent, NULL), *placed = list_placed(agent);
        Profile now = {
                .serial = old->serial + 1,
                .labels = agent->settings->labels,
                .affinity = affinity,
                .cpus = cpus_matter ? agent->host.cpus : 0,
                .demand = cpus_matter ? load_demand(agent, NULL) : (Demand){ 0 },
                .overloaded = load_is_overloaded(agent),
                .crowded = is_crowded(agent),
                .draining = agent->status.draining,
                .recalling = agent->status.recall_until_usec > agent->now_usec,
                .recalled = agent->status.recalled->len <= RECALLED_BYTES_MAX ? agent->status.recalled->str
                                                                              : NULL,
                .huge_page_bytes = agent->host.huge_page_bytes,
                .free_memory = agent->host.huge_page_bytes > 0 ? huge_pages_free_here(agent, NULL)
                                                               : (MemoryKinds){ 0 },
                .placed = placed,
        };

        if (!differs(&now, old))
                return;

        record_unref(agent->sent_profile);
        agent->sent_profile = record_new(&profile_schema);
        *agent->sent_profile = now;
        agent->sent_profile->labels = xstrdup(now.labels);
        agent->sent_profile->recalled = xstrdup(now.recalled);
        agent->sent_profile->affinity = TAKE_PTR(affinity);
        agent->sent_profile->placed = TAKE_PTR(placed);
        actions_send(agent->actions, NULL, agent->sent_profile);
}

void profile_receive(Agent *agent, Peer *peer, const Profile *profile) {
        const Profile *old = profile_of(peer);

        if (!peer->up || profile->serial < old->serial ||
            list_length(profile->affinity) > AFFINITY_RULES_MAX ||
            list_length(profile->placed) > PLACED_VMS_MAX ||
            strlen(strempty(profile->labels)) > LABELS_BYTES_MAX ||
            strlen(strempty(profile->recalled)) > RECALLED_BYTES_MAX || !isfinite(profile->demand.cpus) ||
            !isfinite(profile->demand.variance) || profile->demand.cpus < 0 || profile->demand.variance < 0)
                return;

        if (!streq(profile->labels, old->labels) || !list_equal(profile->affinity, old->affinity) ||
            profile->recalling != old->recalling ||
            !streq(strempty(profile->recalled), strempty(old->recalled))) {
                agent_wake_reasons(agent);
                agent_request_review(agent, TRIGGER_FLEET, peer->name);
        }

        /* Whatever it refused before its maintenance may have been mended. */
        if (profile->recalling && !old->recalling)
                LIST_FOREACH(Vm, vm, agent->vms)
                        backoff_forget(vm, peer->name);
        record_assign(&peer->profile, profile);
}

void profile_peer_changed(Agent *agent, Peer *peer) {
        record_assign(&peer->profile, NULL);
        if (peer->up && agent->sent_profile)
                actions_send(agent->actions, peer->name, agent->sent_profile);
}
