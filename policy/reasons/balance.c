/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* Goal=balance: moves a VM from a fuller host to an emptier one, if the level load that it buys over its
 * remaining life beats its cost. A host's load is the larger of its shares of memory and of CPUs. */

#include <math.h>

#include "policy/fleet/profile.h"
#include "policy/reasons/state.h"
#include "policy/rules/rules.h"

/* Both hosts must end up this far below where the source was, so a move can never be worth undoing. */
#define GAIN_MIN 0.05

static double load_of(Resources used, Resources room, double cpus_used, uint64_t cpus) {
        return fmax((double) used.memory_bytes / (double) MAX(room.memory_bytes, 1),
                    cpus_used / (double) MAX(cpus, 1));
}

/* How much the sum of the squares of the two loads falls, which is the gain in host time a second. */
static double
levelling(const Agent *agent, const Berth *berth, Resources size, double cpus, double own_cpus) {
        const Profile *profile = profile_of(berth->peer);
        Resources room = berth->status.room, used = resources_sub(room, berth->free);
        uint64_t its_cpus = profile->cpus > 0 ? profile->cpus : room.vcpus;

        double here = load_of(agent->used, agent->room, own_cpus, agent->host.cpus);
        double there = load_of(used, room, profile->demand.cpus, its_cpus);
        double here_after =
                load_of(resources_sub(agent->used, size), agent->room, own_cpus - cpus, agent->host.cpus);
        double there_after = load_of(resources_add(used, size), room, profile->demand.cpus + cpus, its_cpus);

        if (there_after > here - GAIN_MIN || here_after >= here)
                return 0;
        return here * here + there * there - here_after * here_after - there_after * there_after;
}

static void consider(const Berths *berths, const Vm *vm, double own_cpus, Proposal *best) {
        const Agent *agent = berths->agent;
        g_autoptr(GPtrArray) party = rules_party(agent, vm, true);
        double cost = party_cost_seconds(agent, party),
               lasting = party_lasting_seconds(agent, party, NULL, NULL);

        BERTH_FOREACH(berth, berths) {
                double gain = lasting *
                              levelling(agent, berth, party_size(party), party_demand(party).cpus, own_cpus);

                if (gain - cost <= best->gain_seconds - best->cost_seconds ||
                    berths_admit(berths, berth, party, NULL) != REFUSAL_NONE)
                        continue;

                motion_done(best);
                *best = (Proposal){ g_ptr_array_ref(party), berth->peer, gain, cost };
                error_format(&best->why,
                             "Moving %s to %s levels their load, which is worth %s of host time for a cost "
                             "of %s.",
                             vm->life.name,
                             berth->peer->name,
                             FORMAT_DURATION(usec_from_seconds(gain)),
                             FORMAT_DURATION(usec_from_seconds(cost)));
        }
}

void balance_run(Agent *agent) {
        if (agent->settings->goal != GOAL_BALANCE || agent->vms->len == 0) {
                reasons_rest(agent, REASON_BALANCE);
                return;
        }
        if (mover_outgoing(agent) > 0 || agent->n_bookings > 0 || !reasons_may_plan(agent, REASON_BALANCE))
                return;

        _cleanup_berths_ Berths berths = berths_of(agent, REASON_BALANCE);
        _cleanup_motion_ Proposal best = {
                .why = { "No move would level the load enough to pay for itself." }
        };
        double own_cpus = profile_demand(agent, NULL).cpus;

        LIST_FOREACH(const Vm, vm, agent->vms)
                consider(&berths, vm, own_cpus, &best);
        reasons_decide(agent, REASON_BALANCE, &best);
}
