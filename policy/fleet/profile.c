/* SPDX-License-Identifier: LGPL-2.1-or-later */
#include "policy/fleet/profile.h"

#include <math.h>

#include "base/alloc.h"
#include "policy/reasons/consolidate/consolidate.h"
#include "policy/reasons/state.h"

/* A change in demand of this share of the host's CPUs is news. */
#define DEMAND_NEWS_SHARE 0.03
/* Far more groups than a host has VMs. */
#define AFFINITY_RULES_MAX 8192
/* They are searched for every VM that could go there. */
#define LABELS_BYTES_MAX (16 * KIB)

DEFINE_SCHEMA(profile_schema,
              Profile,
              U64_FIELD("Serial", Profile, serial),
              STRING_FIELD("Labels", Profile, labels),
              LIST_FIELD("Ties", Profile, affinity, affinity_rule_schema),
              U64_FIELD("CPUs", Profile, cpus),
              STRUCT_FIELD("Demand", Profile, demand, demand_schema),
              BOOL_FIELD("Overloaded", Profile, overloaded),
              BOOL_FIELD("Crowded", Profile, crowded),
              BOOL_FIELD("Draining", Profile, draining),
              BOOL_FIELD("Recalling", Profile, recalling));

static const Profile empty = { 0 };

const Profile *profile_of(const Peer *peer) {
        return peer->profile ? peer->profile : &empty;
}

const AffinityRule *affinity_find(const GPtrArray *affinity, const char *group, bool apart) {
        LIST_FOREACH(const AffinityRule, rule, affinity)
                if (rule->apart == apart && streq(rule->group, group))
                        return rule;
        return NULL;
}

/* Peers' bookings can bring tens of thousands of groups, so the list has an index. */
typedef struct Sums {
        GPtrArray *affinity;
        GHashTable *index[2]; /* by `apart`, then by group; NULL until needed */
} Sums;

static void count_ties(Sums *sums, const VmSettings *settings) {
        LIST_FOREACH(const AffinityRule, rule, settings->affinity) {
                GHashTable **index = &sums->index[rule->apart];

                if (!*index)
                        *index = g_hash_table_new(g_str_hash, g_str_equal);

                AffinityRule *sum = g_hash_table_lookup(*index, strempty(rule->group));
                if (!sum) {
                        sum = record_copy(rule);
                        sum->count = 0;
                        list_append(&sums->affinity, sum);
                        g_hash_table_insert(*index, (char *) strempty(sum->group), sum);
                }
                sum->hard |= rule->hard;
                sum->count++;
        }
}

bool move_is_booking(const Agent *agent, const Move *move) {
        return move->incoming && move->state >= MOVE_BOOKED && move->state < MOVE_DROPPING &&
               !agent_vm(agent, move->vm_id);
}

GPtrArray *profile_ties(const Agent *agent, const Move *except) {
        Sums sums = { 0 };

        LIST_FOREACH(const Vm, vm, agent->vms)
                count_ties(&sums, vm->settings);
        LIST_FOREACH(const Move, move, agent->moves)
                if (move != except && move_is_booking(agent, move))
                        count_ties(&sums, move->offer->settings);

        g_autoptr(GPtrArray) expected = room_expected(agent);
        LIST_FOREACH(const VmSettings, settings, expected)
                count_ties(&sums, settings);

        for (size_t i = 0; i < ELEMENTSOF(sums.index); i++)
                g_clear_pointer(&sums.index[i], g_hash_table_unref);
        return sums.affinity;
}

Demand profile_demand(const Agent *agent, const Move *except) {
        Demand demand = { 0 };

        LIST_FOREACH(const Vm, vm, agent->vms)
                demand = demand_sum(demand, vm->demand);
        LIST_FOREACH(const Move, move, agent->moves)
                if (move != except && move_is_booking(agent, move))
                        demand = demand_sum(demand,
                                            demand_within(move->offer->demand, move->offer->manifest->size));
        return demand;
}

static bool is_crowded(const Agent *agent) {
        size_t count = 0;

        LIST_FOREACH(const Move, move, agent->moves)
                count += move->reason == REASON_DRAIN && move_is_booking(agent, move);
        return count > agent->settings->slots;
}

static bool differs(const Profile *profile, const Profile *old) {
        return !streq(profile->labels, old->labels) || !list_equal(profile->affinity, old->affinity) ||
               profile->cpus != old->cpus || profile->overloaded != old->overloaded ||
               profile->crowded != old->crowded || profile->draining != old->draining ||
               profile->recalling != old->recalling ||
               fabs(demand_peak(profile->demand) - demand_peak(old->demand)) >
                       DEMAND_NEWS_SHARE * (double) old->cpus;
}

void profile_publish(Agent *agent) {
        Reasons *reasons = agent->reasons;
        const Profile *old = reasons->profile ? reasons->profile : &empty;
        bool cpus_matter = agent->room.vcpus > agent->host.cpus || agent->settings->goal == GOAL_BALANCE;
        _cleanup_list_ GPtrArray *affinity = profile_ties(agent, NULL);
        Profile now = {
                .serial = old->serial + 1,
                .labels = agent->settings->labels,
                .affinity = affinity,
                .cpus = cpus_matter ? agent->host.cpus : 0,
                .demand = cpus_matter ? profile_demand(agent, NULL) : (Demand){ 0 },
                .overloaded = overload_is_sustained(agent),
                .crowded = is_crowded(agent),
                .draining = drain_is_running(agent),
                .recalling = drain_is_recalling(agent),
        };

        if (!differs(&now, old))
                return;

        record_unref(reasons->profile);
        reasons->profile = record_new(&profile_schema);
        *reasons->profile = now;
        reasons->profile->labels = xstrdup(now.labels);
        reasons->profile->affinity = TAKE_PTR(affinity);
        actions_send(agent->actions, NULL, reasons->profile);
}

void profile_receive(Agent *agent, Peer *peer, const Profile *profile) {
        const Profile *old = profile_of(peer);

        if (!peer->up || profile->serial < old->serial ||
            list_length(profile->affinity) > AFFINITY_RULES_MAX ||
            strlen(strempty(profile->labels)) > LABELS_BYTES_MAX || !isfinite(profile->demand.cpus) ||
            !isfinite(profile->demand.variance) || profile->demand.cpus < 0 || profile->demand.variance < 0)
                return;

        if (!streq(profile->labels, old->labels) || !list_equal(profile->affinity, old->affinity) ||
            profile->recalling != old->recalling) {
                reasons_changed(agent);
                planner_changed(agent, TRIGGER_FLEET, peer->name);
        }
        record_assign(&peer->profile, profile);
}

void profile_peer_changed(Agent *agent, Peer *peer) {
        record_assign(&peer->profile, NULL);
        if (peer->up && agent->reasons->profile)
                actions_send(agent->actions, peer->name, agent->reasons->profile);
}
