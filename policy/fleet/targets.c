/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* Chooses targets for every reason but consolidation. Unlike that, these may open a closed or an empty host.
 */

#include <errno.h>

#include "policy/fleet/profile.h"
#include "policy/host/backoff.h"
#include "policy/reasons/state.h"
#include "policy/rules/estimate.h"
#include "policy/rules/rules.h"

/* A target's score is under 1 for how well the party fits, and these on top. The lowest wins. */
#define CROWDED_PENALTY 1.0
#define CLOSED_PENALTY 2.0
#define EMPTY_PENALTY 4.0
#define SOFT_RULE_PENALTY 8.0
#define OLDER_QEMU_PENALTY 16.0

/* What this host has offered or sent there, and the peer's summary can't show yet. */
static Resources unreported(const Agent *agent, const Peer *peer) {
        Resources size = { 0 };

        LIST_FOREACH(const Move, move, agent->moves) {
                if (move->incoming || move->offer->trial || !streq(move->peer, peer->name) ||
                    (move->state == MOVE_DONE && move->outcome != OUTCOME_MOVED))
                        continue;

                const Vm *vm = agent_vm(agent, move->vm_id);
                if (move->state == MOVE_INSPECTING && vm)
                        size = resources_add(size, vm->life.size);
                else if (move->offer->manifest && move->offered_usec > peer->summary_usec)
                        size = resources_add(size, move->offer->manifest->size);
        }
        return size;
}

Berths berths_of(const Agent *agent, Reason reason) {
        Berths berths = { agent, reason, g_array_new(false, false, sizeof(Berth)) };

        LIST_FOREACH(Peer, peer, agent->peers) {
                HostStatus status = host_status(agent, peer);

                if (status.state == HOST_UNKNOWN || status.state == HOST_MAINTENANCE ||
                    (reason_is_automatic(reason) && agent->settings->mode == MODE_ACT &&
                     status.mode != MODE_ACT))
                        continue;

                Berth berth = { peer,
                                status,
                                resources_sub(status.room,
                                              resources_add(status.used, unreported(agent, peer))) };
                g_array_append_val(berths.items, berth);
        }
        return berths;
}

void berths_done(Berths *berths) {
        LIST_FOREACH(Vm, vm, berths->agent->vms)
                vm->heading = NULL;
        g_array_unref(berths->items);
}

void berths_bind(Berths *berths, const GPtrArray *party, Peer *peer) {
        LIST_FOREACH(Vm, vm, party) {
                BERTH_FOREACH(berth, berths)
                        if (berth->peer == peer)
                                berth->free = resources_sub(berth->free, vm->life.size);
                        else if (berth->peer == vm->heading)
                                berth->free = resources_add(berth->free, vm->life.size);
                vm->heading = peer;
        }
}

static Refusal assess_party(const Berths *berths, const GPtrArray *party, const Peer *target, Error *why) {
        Refusal refusal = REFUSAL_NONE;

        LIST_FOREACH(Vm, vm, party) {
                refusal = vm->move ? refuse(why, REFUSAL_BUSY, "It has an open move.")
                                   : estimate_cheapest(berths->agent, vm, target, berths->reason, NULL, why);
                if (refusal != REFUSAL_NONE) {
                        if (why && vm_index > 0)
                                error_format(why, "It is kept with %s: %s", vm->life.name, why->message);
                        break;
                }
                vm->heading = (Peer *) target;
        }
        LIST_FOREACH(Vm, vm, party)
                vm->heading = NULL;
        return refusal;
}

Refusal berths_admit(const Berths *berths, const Berth *berth, const GPtrArray *party, Error *why) {
        if (!resources_fit(party_size(party), berth->free))
                return refuse(why, REFUSAL_NO_ROOM, "%s has no room for it.", berth->peer->name);
        return assess_party(berths, party, berth->peer, why);
}

static double penalty_of(const Berths *berths, const Berth *berth, const GPtrArray *party) {
        double penalty = profile_of(berth->peer)->crowded ? CROWDED_PENALTY : 0;

        /* Only a fleet that is being packed minds another busy host. */
        if (berths->agent->settings->goal == GOAL_CONSOLIDATE &&
            berth->free.vcpus == berth->status.room.vcpus)
                penalty += EMPTY_PENALTY;
        else if (berth->status.state == HOST_CLOSED && berth->status.mode == MODE_ACT)
                penalty += CLOSED_PENALTY;

        LIST_FOREACH(const Vm, vm, party) {
                if (rules_prefer(berths->agent, vm, berth->peer, berths->reason, NULL) != REFUSAL_NONE)
                        penalty += SOFT_RULE_PENALTY;
                if (backoff_older(vm, berth->peer->name))
                        penalty += OLDER_QEMU_PENALTY;
        }
        return penalty;
}

/* Packing wants a tight fit, relief the coolest host, and the other goals the roomiest. */
static double fit_of(const Berths *berths, const Berth *berth, const GPtrArray *party) {
        const Profile *profile = profile_of(berth->peer);
        Resources left = resources_sub(berth->free, party_size(party));

        if (berths->reason == REASON_RELIEVE && profile->cpus > 0)
                return MIN(demand_peak(profile->demand) / (double) profile->cpus, 0.99);
        if (berths->agent->settings->goal == GOAL_CONSOLIDATE)
                return 0.99 * resources_load(left, berth->status.room);
        return 0.99 * resources_load(resources_sub(berth->status.room, left), berth->status.room);
}

typedef struct Candidate {
        Peer *peer;
        double score;
} Candidate;

static int compare_candidates(const void *left, const void *right) {
        const Candidate *a = left, *b = right;

        if (a->score != b->score)
                return a->score < b->score ? -1 : 1;
        return strcmp(a->peer->name, b->peer->name);
}

Refusal
berths_rank(const Berths *berths, const GPtrArray *party, Peer *ret[static ALTERNATES_MAX + 2], Error *why) {
        g_autoptr(GArray) candidates = g_array_new(false, false, sizeof(Candidate));

        ret[0] = NULL;
        Refusal worst = assess_party(berths, party, NULL, why);
        if (worst != REFUSAL_NONE)
                return worst;

        worst = berths->items->len > 0
                        ? refuse(why, REFUSAL_NO_ROOM, "No other host has room for it.")
                        : refuse(why, REFUSAL_UNREACHABLE, "No other host is up and takes VMs.");
        BERTH_FOREACH(berth, berths) {
                if (!resources_fit(party_size(party), berth->free))
                        continue;

                /* A refusal that will pass is the one to tell, since it is the one to wait for. */
                bool keep = worst != REFUSAL_NO_ROOM && refusal_is_passing(worst);
                Refusal refusal = berths_admit(berths, berth, party, keep ? NULL : why);
                if (refusal == REFUSAL_NONE) {
                        Candidate candidate = {
                                berth->peer, penalty_of(berths, berth, party) + fit_of(berths, berth, party)
                        };
                        g_array_append_val(candidates, candidate);
                } else if (!keep)
                        worst = refusal;
        }
        if (candidates->len == 0)
                return worst;

        /* A rival is about as good as the first choice, so a race opens no host needlessly. */
        const Candidate *sorted = (const Candidate *) candidates->data;
        size_t count = 0;
        g_array_sort(candidates, compare_candidates);
        while (count < MIN(candidates->len, ALTERNATES_MAX + 1) &&
               (int) (sorted[count].score / CLOSED_PENALTY) == (int) (sorted[0].score / CLOSED_PENALTY)) {
                ret[count] = sorted[count].peer;
                count++;
        }
        ret[count] = NULL;
        return REFUSAL_NONE;
}

static Refusal choose(const Berths *berths, const GPtrArray *party, Peer *wish, Peer **targets, Error *why) {
        if (!wish)
                return berths_rank(berths, party, targets, why);

        /* Room is for the target to judge, whose summary may be old. */
        targets[0] = wish;
        return assess_party(berths, party, wish, why);
}

int reasons_move_party(Agent *agent, Vm *vm, Peer *target, Answer *answer) {
        _cleanup_berths_ Berths berths = berths_of(agent, REASON_OPERATOR);
        _cleanup_list_ GPtrArray *party = rules_party(agent, vm, false);
        Peer *targets[ALTERNATES_MAX + 2];

        /* What is remembered picks among targets and mechanisms, but doesn't overrule the operator. */
        if (choose(&berths, party, target, targets, NULL) != REFUSAL_NONE) {
                LIST_FOREACH(Vm, member, party) {
                        backoff_forget(member, target ? target->name : NULL);
                        member->dirty_bytes_per_sec = 0;
                }
                if (choose(&berths, party, target, targets, &answer->error) != REFUSAL_NONE)
                        return -EPERM;
        }

        targets[1] = NULL;
        answer->move_id = reasons_propose(agent, REASON_OPERATOR, 0, party, targets);
        return 0;
}

Peer *reasons_best_target(const Agent *agent, const Vm *vm) {
        _cleanup_berths_ Berths berths = berths_of(agent, REASON_OPERATOR);
        _cleanup_list_ GPtrArray *party = rules_party(agent, vm, false);
        Peer *targets[ALTERNATES_MAX + 2];

        (void) berths_rank(&berths, party, targets, NULL);
        return targets[0];
}
