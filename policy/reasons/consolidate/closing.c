/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* Decides which busy hosts the fleet can do without, the cheapest to empty first, and picks targets for
 * this host's VMs. */

#include "policy/reasons/consolidate/closing.h"

#include <math.h>

#include "base/alloc.h"
#include "policy/fleet/forecast.h"
#include "policy/fleet/spare-hosts.h"
#include "policy/fleet/summaries.h"

/* A closed host keeps its place until another is this much cheaper. */
#define CLOSED_DISCOUNT 0.75
/* The hosts that are next in line leave at least this much open, in hosts. One that has closed stays so
 * until the open room is down to a part of that. */
#define OPEN_ROOM_HOSTS 0.05
#define OPEN_ROOM_STAYING_SHARE 0.6
/* A host with less free room than this would turn hardly a VM away by closing. */
#define WORTH_CLOSING_HOSTS 0.05
/* In the score of a target, beside the gap that a VM leaves there, which is in hosts. */
#define OUTLIVED_WEIGHT 0.25
#define LATENESS_WEIGHT 0.5
#define CLOSED_TARGET_PENALTY 10
/* Fewer surplus hosts than this seldom move at the same moment, and each does best with the best target. */
#define CROWD_HOSTS 20

/* --- The order in which hosts close --- */

/* The lowest closes first. */
static double closing_price(const Target *host) {
        const Summary *summary = host->summary;

        return summary->emptying
                       ? -1
                       : summary->price_seconds * (summary->state == HOST_CLOSED ? CLOSED_DISCOUNT : 1);
}

static int compare_hosts(const Target *a, const Target *b) {
        if (closing_price(a) != closing_price(b))
                return closing_price(a) < closing_price(b) ? -1 : 1;

        int larger = compare_sizes(a->summary->used, b->summary->used);
        return larger != 0 ? -larger : strcmp(a->name, b->name);
}

static int compare_host_pointers(const void *a, const void *b) {
        return compare_hosts(*(const Target *const *) a, *(const Target *const *) b);
}

/* --- Whether the fleet can do without this host --- */

/* Takes room for the VMs of `source` on the hosts that stay, the dearest first, since those are the last to
 * close. If they don't all fit, it changes nothing. */
static bool fits_on_the_others(const Closing *closing, const Target *source) {
        g_autofree Target **staying = g_new(Target *, closing->hosts->len);
        size_t n_staying = 0, n_spared = closing->spared->len;

        /* Both lists are in closing order. */
        for (size_t i = closing->hosts->len; i-- > 0;) {
                Target *host = closing->hosts->pdata[i];

                if (n_spared > 0 && host == closing->spared->pdata[n_spared - 1])
                        n_spared--;
                else if (host != source)
                        staying[n_staying++] = host;
        }
        return plan_first_fit(staying, n_staying, source->summary->vm_sizes);
}

/* Whether the hosts that stay could still lose SpareHosts= of their number, with the room that the plan has
 * left them. */
static bool keeps_spare_hosts(const Closing *closing) {
        uint32_t n_losses = closing->plan->agent->settings->spare_hosts;

        if (n_losses == 0)
                return true;

        g_autoptr(GPtrArray) staying = g_ptr_array_new();
        LIST_FOREACH(Target, host, closing->hosts)
                if (host->peer && !g_ptr_array_find(closing->spared, host, NULL))
                        g_ptr_array_add(staying, host);
        return !spare_hosts_find_unspared(staying, n_losses, (Resources){ UINT64_MAX, UINT64_MAX });
}

/* In a fleet whose free room is in small pieces, this saves ranking the hosts at all. */
static bool each_size_fits(const Closing *closing, const GPtrArray *vm_sizes) {
        LIST_FOREACH(const VmSizeCount, wanted, vm_sizes) {
                uint64_t left = wanted->count;

                for (size_t i = 0; left > 0 && i < closing->hosts->len; i++) {
                        const Target *host = closing->hosts->pdata[i];

                        if (host->peer)
                                left -= target_fit_count(host, wanted->size, left);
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
static Spare spare_without(Spare spare, const Target *host) {
        spare = spare_plus(spare, target_unplanned_room(host), -1);
        return host->summary->emptying ? spare : spare_plus(spare, host->summary->used, -1);
}

static bool suffices(Spare spare) {
        return spare.vcpus >= 0 && spare.bytes >= 0;
}

static bool has_bookings(const Summary *summary) {
        return summary->booked.vcpus > 0 || summary->booked.memory_bytes > 0;
}

/* Takes the hosts away in closing order, as far as the others can take their VMs, until it is this one's
 * turn. */
static void take_hosts_away(Closing *closing, Spare spare) {
        const Agent *agent = closing->plan->agent;
        ClosingRank *rank = &closing->rank;

        for (size_t i = 0; rank->n_busy - rank->n_ahead > MAX(agent->settings->min_busy_hosts, 1); i++) {
                Target *host = closing->hosts->pdata[i];
                Spare left = spare_without(spare, host);
                bool enough = !has_bookings(host->summary) && suffices(left);
                bool spared = enough && fits_on_the_others(closing, host);

                if (spared)
                        g_ptr_array_add(closing->spared, host);
                if (!host->peer) {
                        rank->surplus = spared && keeps_spare_hosts(closing);
                        rank->spare_hosts = spare_in_hosts(left, agent->room);
                        if (spared && !rank->surplus)
                                rank->rationale = RATIONALE_NO_SPARE;
                        else if (enough && rank->n_ahead == 0)
                                rank->rationale = RATIONALE_NO_FIT;
                        break;
                }
                if (spared) {
                        spare = left;
                        rank->n_ahead++;
                }
        }
}

static void rank_by_price(Closing *closing) {
        const Agent *agent = closing->plan->agent;
        const Target *own = plan_own_host(closing->plan);
        ClosingRank *rank = &closing->rank;
        /* The room for hosts that may be lost isn't spare. */
        Spare spare = spare_plus((Spare){ 0 }, agent->room, -(double) agent->settings->spare_hosts);

        LIST_FOREACH(const Target, host, closing->hosts) {
                spare = spare_plus(spare, host->free, 1);
                rank->distance += closing_price(host) <= closing_price(own);
        }
        rank->distance -= spare_in_hosts(spare, agent->room);

        rank->rationale = RATIONALE_NEEDED;
        if (!suffices(spare_without(spare, own)))
                return;

        GPtrArray **vm_sizes = &closing->plan->own_summary.vm_sizes;
        *vm_sizes = summary_own_vm_sizes(agent);
        rank->rationale = each_size_fits(closing, *vm_sizes) ? RATIONALE_CHEAPER_HOSTS : RATIONALE_NO_FIT;
        if (rank->rationale == RATIONALE_CHEAPER_HOSTS) {
                g_ptr_array_sort(closing->hosts, compare_host_pointers);
                take_hosts_away(closing, spare);
        }
        list_clear(vm_sizes);
}

/* --- Closing ahead of need --- */

static double free_hosts(const Target *host, Resources unit) {
        return spare_in_hosts(spare_plus((Spare){ 0 }, target_unplanned_room(host), 1), unit);
}

static bool is_worth_closing(const Summary *summary, double free_room) {
        return free_room > (summary->state == HOST_CLOSED ? 0 : WORTH_CLOSING_HOSTS) &&
               !has_bookings(summary);
}

/* A scheduler that spreads keeps feeding the very hosts that are to be emptied next. So those close ahead of
 * need, the cheapest first, as far as the scheduler can bear it. */
static bool is_next_in_line(const Closing *closing) {
        const Agent *agent = closing->plan->agent;
        const Target *own = plan_own_host(closing->plan);
        double open_room = free_hosts(own, agent->room), left = 0;
        size_t n_left = 0;

        if (!is_worth_closing(own->summary, open_room))
                return false;

        LIST_FOREACH(const Target, host, closing->hosts) {
                if (host->eligibility != ELIGIBLE)
                        continue;

                double room = free_hosts(host, agent->room);
                open_room += room;
                if (compare_hosts(host, own) > 0 || !is_worth_closing(host->summary, room)) {
                        left += room;
                        n_left++;
                }
        }
        if (n_left < agent->settings->min_busy_hosts)
                return false;

        double closable = demand_closable_share(agent);
        double wanted = fmax((1 - closable) * open_room, OPEN_ROOM_HOSTS);
        return closable > 0 &&
               left >= wanted * (own->summary->state == HOST_CLOSED ? OPEN_ROOM_STAYING_SHARE : 1);
}

Closing closing_rank(const Agent *agent, const FleetDemand *demand) {
        Closing closing = { .plan = plan_new(agent, REASON_CONSOLIDATE),
                            .hosts = g_ptr_array_sized_new(agent->summaries->len + 1),
                            .spared = g_ptr_array_new() };
        const Summary *own = &closing.plan->own_summary;
        ClosingRank *rank = &closing.rank;

        TARGET_FOREACH(host, closing.plan) {
                rank->n_busy += !host->peer || summary_is_busy(host->summary);
                if (!host->peer || host->eligibility == ELIGIBLE || host->eligibility == INELIGIBLE_SURPLUS)
                        g_ptr_array_add(closing.hosts, host);
        }

        if (agent->summaries->len == 0)
                rank->rationale = RATIONALE_ALONE;
        else if (own->halted)
                rank->rationale = RATIONALE_HALTED;
        else if (has_bookings(own))
                rank->rationale = RATIONALE_RECEIVING;
        else if (rank->n_busy <= agent->settings->min_busy_hosts)
                rank->rationale = RATIONALE_FEW_BUSY;
        else if (demand_just_needed(agent, demand))
                rank->rationale = RATIONALE_JUST_NEEDED;
        else {
                rank_by_price(&closing);
                if (!rank->surplus && is_next_in_line(&closing))
                        rank->rationale = RATIONALE_NEXT_IN_LINE;
        }
        return closing;
}

void closing_done(Closing *closing) {
        list_clear(&closing->hosts);
        list_clear(&closing->spared);
        plan_freep(&closing->plan);
}

/* --- Where this host's VMs would go --- */

/* The data of the scorers below: for each of the plan's targets, how late it is in the closing order, from 0
 * to under 1. It is negative for a host that closes before this one. */
static double *lateness_of_hosts(const Closing *closing) {
        double *lateness = new0(double, closing->plan->n_targets);

        LIST_FOREACH(const Target, host, closing->hosts)
                lateness[host - closing->plan->targets] = (double) host_index / closing->hosts->len;
        LIST_FOREACH(const Target, host, closing->spared)
                lateness[host - closing->plan->targets] = -1;
        return lateness;
}

/* A tight fit keeps large gaps for large VMs. A host that the VM would outlive, or that is soon to close,
 * would have to move it again. */
static TargetScore score_best(Plan *plan, const Target *target, const GPtrArray *vms, const void *data) {
        const Vm *vm = vms->pdata[0];
        const Summary *summary = target->summary;
        double lateness = ((const double *) data)[target - plan->targets],
               life = vm->forecast->median_seconds;
        double gap = resources_load(resources_sub(target->free, vm->life.size), summary->room);
        double outlived = summary->exit_seconds < life ? 1 - summary->exit_seconds / life : 0;
        double score = gap + OUTLIVED_WEIGHT * outlived - LATENESS_WEIGHT * lateness +
                       (summary->state == HOST_CLOSED ? CLOSED_TARGET_PENALTY : 0);

        return (TargetScore){ { lateness < 0 ? INFINITY : score, -lateness } };
}

/* First fit, as in fits_on_the_others(). */
static TargetScore
score_latest(Plan *plan, const Target *target, _unused_ const GPtrArray *vms, const void *data) {
        double lateness = ((const double *) data)[target - plan->targets];

        return (TargetScore){ { lateness < 0 ? INFINITY : -lateness } };
}

static Peer *
ask_model(const Closing *closing, LearnedPolicy *learned, const GPtrArray *vms, const double *lateness) {
        _cleanup_free_ double *scores = new0(double, closing->hosts->len);
        Plan *plan = closing->plan;

        LIST_FOREACH(const Target, host, closing->hosts)
                scores[host_index] = host->peer && plan_check(plan, vms, host->peer, NULL) == REFUSAL_NONE
                                             ? score_best(plan, host, vms, lateness).keys[0]
                                             : INFINITY;
        return learned_choose_target(plan->agent, learned, closing->hosts, vms->pdata[0], scores);
}

/* Hosts that move at the same moment would all ask the best target, and most be refused. So in a crowd each
 * leaves those ahead of it the room that they will take. */
static void leave_room_to_crowd(const Closing *closing) {
        size_t n_surplus = 0;

        LIST_FOREACH(const Target, host, closing->hosts)
                n_surplus += host->eligibility == INELIGIBLE_SURPLUS;
        if (n_surplus < CROWD_HOSTS)
                return;

        LIST_FOREACH(const Target, host, closing->spared)
                if (host->peer)
                        (void) fits_on_the_others(closing, host);
}

/* By the model if `learned` is given, else by `scorer`. The largest VMs choose first, while the gaps are
 * large. */
static bool assign(const Closing *closing, TargetScorer scorer, LearnedPolicy *learned) {
        Plan *plan = closing->plan;
        g_autoptr(GPtrArray) vms = vms_by_size(plan->agent), one = g_ptr_array_new();
        _cleanup_free_ double *lateness = lateness_of_hosts(closing);

        plan_reset(plan);
        if (scorer != score_latest)
                leave_room_to_crowd(closing);

        g_ptr_array_set_size(one, 1);
        LIST_FOREACH(Vm, vm, vms) {
                TargetChoice choice = { 0 };

                one->pdata[0] = vm;
                if (learned)
                        choice.peer = ask_model(closing, learned, one, lateness);
                else
                        (void) plan_choose(plan, one, scorer, lateness, &choice, NULL);
                if (!choice.peer)
                        return false;

                plan_assign(plan, vm, choice.peer);
        }
        return keeps_spare_hosts(closing);
}

bool closing_assign_targets(Closing *closing) {
        /* The second way is the one by which the host was found to be surplus. */
        return assign(closing, score_best, NULL) || assign(closing, score_latest, NULL);
}

bool closing_assign_learned_targets(Closing *closing, LearnedPolicy *learned) {
        return assign(closing, NULL, learned);
}
