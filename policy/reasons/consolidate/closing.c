/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* Which hosts close, and where this host's VMs would go. Every agent ranks the same summaries by the same
 * rule, so they agree without a word. */

#include <math.h>

#include "base/alloc.h"
#include "policy/move/mover.h"
#include "policy/reasons/consolidate/state.h"

/* A closed host keeps its place until another is this much cheaper. */
#define CLOSED_DISCOUNT 0.75
/* The hosts that are next in line leave at least this much open, in hosts. One that has closed stays so
 * until the open room is down to a part of that. */
#define OPEN_ROOM_HOSTS 0.05
#define OPEN_ROOM_STAYING_SHARE 0.6
/* A host with less free room than this would turn hardly a VM away by closing. */
#define WORTH_CLOSING_HOSTS 0.05
/* Of a target, beside the gap that a VM leaves there, in hosts. */
#define OUTLIVED_WEIGHT 0.25
#define STANDING_WEIGHT 0.5
/* Fewer surplus hosts than this seldom move at the same moment, and each does best with the best target. */
#define CROWD_HOSTS 20

static int compare_seats(const void *left, const void *right) {
        const Seat *a = left, *b = right;

        if (a->rank != b->rank)
                return a->rank < b->rank ? -1 : 1;

        int larger = compare_sizes(a->summary->used, b->summary->used);
        return larger != 0 ? -larger : strcmp(a->name, b->name);
}

static Seat seat_of(Peer *peer, const char *name, const Summary *summary) {
        double rank = summary->price_seconds * (summary->state == HOST_CLOSED ? CLOSED_DISCOUNT : 1);

        return (Seat){ peer, name, summary, summary->emptying ? -1 : rank, summary_free_room(summary) };
}

static uint64_t how_many_fit(const VmSizeCount *lot, uint64_t wanted, Resources room) {
        if (!resources_fit(lot->size, room))
                return 0;
        if (lot->size.vcpus > 0)
                wanted = MIN(wanted, room.vcpus / lot->size.vcpus);
        if (lot->size.memory_bytes > 0)
                wanted = MIN(wanted, room.memory_bytes / lot->size.memory_bytes);
        return wanted;
}

static Resources times(Resources size, uint64_t count) {
        return (Resources){ size.vcpus * count, size.memory_bytes * count };
}

/* Room that one host's VMs have taken on another, on paper. */
typedef struct Claim {
        Seat *seat;
        Resources amount;
} Claim;

/* Puts the VMs of `source` on the hosts that stay, the dearest first, since those are the last to close.
 * If they don't all fit, it changes nothing. */
static bool pour(GArray *seats, const Seat *source, GArray *claims) {
        g_array_set_size(claims, 0);

        LIST_FOREACH(const VmSizeCount, lot, source->summary->vm_sizes) {
                uint64_t left = lot->count;

                for (size_t i = seats->len; left > 0 && i-- > 0;) {
                        Seat *seat = &g_array_index(seats, Seat, i);
                        uint64_t count =
                                seat == source || seat->taken ? 0 : how_many_fit(lot, left, seat->free);

                        if (count == 0)
                                continue;

                        Claim claim = { seat, times(lot->size, count) };
                        seat->free = resources_sub(seat->free, claim.amount);
                        g_array_append_val(claims, claim);
                        left -= count;
                }
                if (left == 0)
                        continue;

                for (size_t i = 0; i < claims->len; i++) {
                        const Claim *claim = &g_array_index(claims, Claim, i);

                        claim->seat->free = resources_add(claim->seat->free, claim->amount);
                }
                return false;
        }
        return true;
}

/* In a fleet whose free room is in small pieces, this saves ranking the hosts at all. */
static bool each_lot_fits(const GArray *seats, const Summary *own) {
        LIST_FOREACH(const VmSizeCount, lot, own->vm_sizes) {
                uint64_t left = lot->count;

                for (size_t i = 0; left > 0 && i < seats->len; i++) {
                        const Seat *seat = &g_array_index(seats, Seat, i);

                        if (seat->peer)
                                left -= how_many_fit(lot, left, seat->free);
                }
                if (left > 0)
                        return false;
        }
        return true;
}

/* Free room, which may be less than none. */
typedef struct Spare {
        double vcpus;
        double bytes;
} Spare;

static Spare spare_plus(Spare spare, Resources amount, double sign) {
        return (Spare){ spare.vcpus + sign * (double) amount.vcpus,
                        spare.bytes + sign * (double) amount.memory_bytes };
}

static double spare_in_hosts(Spare spare, Resources host) {
        return fmin(spare.vcpus / (double) MAX(host.vcpus, 1),
                    spare.bytes / (double) MAX(host.memory_bytes, 1));
}

/* The fleet loses the host's free room, and its VMs take room elsewhere. */
static Spare spare_without(Spare spare, const Summary *summary) {
        spare = spare_plus(spare, summary_free_room(summary), -1);
        return summary->emptying ? spare : spare_plus(spare, summary->used, -1);
}

static bool suffices(Spare spare) {
        return spare.vcpus >= 0 && spare.bytes >= 0;
}

static bool has_bookings(const Summary *summary) {
        return summary->booked.vcpus > 0 || summary->booked.memory_bytes > 0;
}

/* Takes the hosts away in turn, until it is this one's. */
static Rank take_away(const Agent *agent, GArray *seats, Spare spare, Rank rank) {
        g_autoptr(GArray) claims = g_array_new(false, false, sizeof(Claim));

        for (size_t i = 0; rank.n_busy - rank.n_ahead > MAX(agent->settings->min_busy_hosts, 1); i++) {
                Seat *seat = &g_array_index(seats, Seat, i);
                Spare left = spare_without(spare, seat->summary);
                bool enough = !has_bookings(seat->summary) && suffices(left);

                seat->taken = enough && pour(seats, seat, claims);
                if (!seat->peer) {
                        rank.surplus = seat->taken;
                        rank.spare_hosts = spare_in_hosts(left, agent->room);
                        if (enough && rank.n_ahead == 0)
                                rank.rationale = RATIONALE_NO_FIT;
                        break;
                }
                if (seat->taken) {
                        spare = left;
                        rank.n_ahead++;
                }
        }
        return rank;
}

static double free_hosts(const Summary *summary, Resources host) {
        return spare_in_hosts(spare_plus((Spare){ 0 }, summary_free_room(summary), 1), host);
}

static bool is_worth_closing(const Summary *summary, double free_room) {
        return free_room > (summary->state == HOST_CLOSED ? 0 : WORTH_CLOSING_HOSTS) &&
               !has_bookings(summary);
}

/* A scheduler that spreads keeps feeding the very hosts that are to be emptied next. So those close ahead of
 * need, the cheapest first, as far as the scheduler can bear it. */
static bool is_next_in_line(const Agent *agent, const Summary *own) {
        Seat self = seat_of(NULL, agent->name, own);
        double open_room = free_hosts(own, agent->room), left = 0;
        size_t n_left = 0;

        if (!is_worth_closing(own, open_room))
                return false;

        for (size_t i = 0; i < agent->planner->seats->len; i++) {
                const Seat *seat = &g_array_index(agent->planner->seats, Seat, i);

                if (!seat->peer || seat->summary->surplus)
                        continue;

                double room = free_hosts(seat->summary, agent->room);
                open_room += room;
                if (compare_seats(seat, &self) > 0 || !is_worth_closing(seat->summary, room)) {
                        left += room;
                        n_left++;
                }
        }
        if (n_left < agent->settings->min_busy_hosts)
                return false;

        double closable = demand_closable_share(agent);
        double wanted = fmax((1 - closable) * open_room, OPEN_ROOM_HOSTS);
        return closable > 0 && left >= wanted * (own->state == HOST_CLOSED ? OPEN_ROOM_STAYING_SHARE : 1);
}

/* Seats the busy hosts that could trade VMs with this one, which comes last. Returns how many hosts are
 * busy. */
static size_t take_seats(Agent *agent, const Summary *own) {
        GArray *seats = agent->planner->seats;
        size_t n_busy = 1;
        unsigned n_seats = 0;

        g_array_set_size(seats, (unsigned) agent->planner->n_members + 1);
        MEMBER_FOREACH(member, agent->planner) {
                if (!summary_is_busy(member->summary))
                        continue;
                n_busy++;
                if (view_is_partner(agent, member->summary))
                        g_array_index(seats, Seat, n_seats++) =
                                seat_of(member->peer, member->name, member->summary);
        }
        g_array_index(seats, Seat, n_seats++) = seat_of(NULL, agent->name, own);
        g_array_set_size(seats, n_seats);
        return n_busy;
}

static Rank rank_by_price(const Agent *agent, Summary *own, Rank rank) {
        GArray *seats = agent->planner->seats;
        double own_rank = g_array_index(seats, Seat, seats->len - 1).rank;
        /* The room for hosts that may be lost isn't spare. */
        Spare spare = spare_plus((Spare){ 0 }, agent->room, -(double) agent->settings->spare_hosts);

        for (size_t i = 0; i < seats->len; i++) {
                const Seat *seat = &g_array_index(seats, Seat, i);

                spare = spare_plus(spare, seat->free, 1);
                rank.distance += seat->rank <= own_rank;
        }
        rank.distance -= spare_in_hosts(spare, agent->room);
        rank.rationale = RATIONALE_NEEDED;
        if (!suffices(spare_without(spare, own)))
                return rank;

        own->vm_sizes = view_lots(agent);
        rank.rationale = each_lot_fits(seats, own) ? RATIONALE_CHEAPER_HOSTS : RATIONALE_NO_FIT;
        if (rank.rationale == RATIONALE_CHEAPER_HOSTS) {
                g_array_sort(seats, compare_seats);
                rank = take_away(agent, seats, spare, rank);
        }
        list_clear(&own->vm_sizes);
        return rank;
}

Rank closing_rank(Agent *agent) {
        Summary own = view_figures(agent);
        Rank rank = { .n_busy = take_seats(agent, &own) };

        if (agent->planner->n_members == 0)
                rank.rationale = RATIONALE_ALONE;
        else if (own.halted)
                rank.rationale = RATIONALE_HALTED;
        else if (has_bookings(&own))
                rank.rationale = RATIONALE_RECEIVING;
        else if (rank.n_busy <= agent->settings->min_busy_hosts)
                rank.rationale = RATIONALE_FEW_BUSY;
        else if (demand_just_needed(agent))
                rank.rationale = RATIONALE_JUST_NEEDED;
        else {
                rank = rank_by_price(agent, &own, rank);
                if (!rank.surplus && is_next_in_line(agent, &own))
                        rank.rationale = RATIONALE_NEXT_IN_LINE;
        }
        return rank;
}

/* Lower is better. A tight fit keeps large gaps for large VMs; a host that the VM would outlive, or that is
 * next in line to close, would soon have to move it again. */
static double target_score(const Vm *vm, const Summary *summary, Resources free_room, double standing) {
        static const double reluctance[] = { [HOST_OPEN] = 0, [HOST_CLOSED] = 10, [HOST_EMPTY] = 20 };
        double gap = resources_load(resources_sub(free_room, vm->life.size), summary->room);
        double outlived = summary->exit_seconds < vm->forecast->median_seconds
                                  ? 1 - summary->exit_seconds / vm->forecast->median_seconds
                                  : 0;

        return gap + OUTLIVED_WEIGHT * outlived - STANDING_WEIGHT * standing + reluctance[summary->state];
}

/* INFINITY if the VM may not go there, or if the score isn't under `limit`. */
static double seat_score(const Agent *agent, const Vm *vm, size_t index, double limit) {
        const GArray *seats = agent->planner->seats;
        const Seat *seat = &g_array_index(seats, Seat, index);
        Estimate estimate;

        if (!seat->peer || seat->taken || !summary_takes_moves(seat->summary) ||
            !resources_fit(vm->life.size, seat->free))
                return INFINITY;

        double score = target_score(vm, seat->summary, seat->free, (double) index / seats->len);
        return score < limit && mover_assess(agent, vm, seat->peer, &estimate, NULL) == REFUSAL_NONE
                       ? score
                       : INFINITY;
}

static Seat *best_seat(Agent *agent, const Vm *vm) {
        GArray *seats = agent->planner->seats;
        Seat *best = NULL;
        double best_score = INFINITY;

        for (size_t i = seats->len; i-- > 0;) {
                double score = seat_score(agent, vm, i, best_score);

                if (score < best_score) {
                        best_score = score;
                        best = &g_array_index(seats, Seat, i);
                }
        }
        return best;
}

static Seat *first_seat(Agent *agent, const Vm *vm) {
        GArray *seats = agent->planner->seats;

        for (size_t i = seats->len; i-- > 0;)
                if (isfinite(seat_score(agent, vm, i, INFINITY)))
                        return &g_array_index(seats, Seat, i);
        return NULL;
}

static Seat *learned_seat(Agent *agent, const Vm *vm) {
        size_t count = agent->planner->seats->len;
        _cleanup_free_ double *scores = new0(double, count);

        for (size_t i = 0; i < count; i++)
                scores[i] = seat_score(agent, vm, i, INFINITY);
        return counsel_on_target(agent, vm, scores);
}

/* Hosts that move at the same moment would all ask the best target, and most be refused. So in a crowd each
 * leaves those ahead of it the room that they will take. */
static void leave_room_to_crowd(GArray *seats) {
        size_t n_surplus = 0;

        ARRAY_FOREACH(const Seat, seat, seats)
                n_surplus += seat->peer && seat->summary->surplus;
        if (n_surplus < CROWD_HOSTS)
                return;

        g_autoptr(GArray) claims = g_array_new(false, false, sizeof(Claim));
        ARRAY_FOREACH(const Seat, seat, seats)
                if (seat->peer && seat->taken)
                        (void) pour(seats, seat, claims);
}

static bool assign(Agent *agent, Seat *(*choose)(Agent *agent, const Vm *vm)) {
        g_autoptr(GPtrArray) vms = vms_by_size(agent);
        GArray *seats = agent->planner->seats;
        for (size_t i = 0; i < seats->len; i++) {
                Seat *seat = &g_array_index(seats, Seat, i);

                if (seat->peer)
                        seat->free = summary_free_room(seat->summary);
        }
        if (choose != first_seat)
                leave_room_to_crowd(seats);
        LIST_FOREACH(const Vm, vm, vms) {
                Seat *seat = choose(agent, vm);

                if (!seat) {
                        closing_clear_targets(agent);
                        return false;
                }
                seat->free = resources_sub(seat->free, vm->life.size);
                vm->forecast->target = seat->peer;
        }
        return true;
}

bool closing_assign_targets(Agent *agent) {
        /* The second way is the one by which the host closed. */
        return assign(agent, best_seat) || assign(agent, first_seat);
}

bool closing_assign_learned_targets(Agent *agent) {
        return assign(agent, learned_seat);
}

void closing_clear_targets(Agent *agent) {
        LIST_FOREACH(const Vm, vm, agent->vms)
                vm->forecast->target = NULL;
}

const Peer *planner_heading(const Vm *vm) {
        return vm->forecast->target;
}
