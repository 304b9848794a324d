/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* Decides which busy hosts the fleet can do without, the cheapest to empty first. */

#include "policy/reasons/consolidate/closing.h"

#include <math.h>

#include "base/alloc.h"
#include "policy/fleet/spare-hosts.h"
#include "policy/fleet/summaries.h"

/* A closed host keeps its place until another is this much cheaper. */
#define CLOSED_DISCOUNT 0.75
/* At most this share of the busy hosts, the cheapest, close ahead of need. One that has closed stays so a
 * little further down the line. */
#define IN_LINE_SHARE 0.3
#define IN_LINE_STAYING_FACTOR 1.2
/* This many of the cheapest hosts may ask their peers to join up their free room. */
#define JOINING_HOSTS 3
/* The hosts that are next in line leave at least this much open, in hosts. One that has closed stays so
 * until the open room is down to a part of that. */
#define OPEN_ROOM_HOSTS 0.05
#define OPEN_ROOM_STAYING_SHARE 0.6
/* A host with less free room than this would turn hardly a VM away by closing. */
#define WORTH_CLOSING_HOSTS 0.05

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
        return larger != 0 ? -larger : strcmp(a->own_name, b->own_name);
}

static int compare_host_pointers(const void *a, const void *b) {
        return compare_hosts(*(const Target *const *) a, *(const Target *const *) b);
}

/* --- Whether the fleet can do without this host --- */

/* Lists the hosts that stay if `source` goes, the dearest first, since those are the last to close. Returns
 * how many there are. */
static size_t list_staying(const Closing *closing, const Target *source, Target **staying) {
        size_t n_staying = 0, n_spared = closing->spared->len;

        /* Both lists are in closing order. */
        for (size_t i = closing->hosts->len; i-- > 0;) {
                Target *host = closing->hosts->pdata[i];

                if (n_spared > 0 && host == closing->spared->pdata[n_spared - 1])
                        n_spared--;
                else if (host != source)
                        staying[n_staying++] = host;
        }
        return n_staying;
}

bool closing_fits_on_the_others(const Closing *closing, const Target *source) {
        g_autofree Target **staying = g_new(Target *, closing->hosts->len);

        return plan_first_fit(staying, list_staying(closing, source, staying), source->summary->vm_sizes);
}

bool closing_keeps_spare_hosts(const Closing *closing) {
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
                bool spared = enough && (closing_fits_on_the_others(closing, host) ||
                                         (host->peer && host->summary->joining));

                if (spared)
                        g_ptr_array_add(closing->spared, host);
                if (!host->peer) {
                        rank->surplus = spared && closing_keeps_spare_hosts(closing);
                        rank->spare = (Resources){ (uint64_t) fmax(left.vcpus, 0),
                                                   (uint64_t) fmax(left.bytes, 0) };
                        rank->spare_hosts = spare_in_hosts(left, agent->room);
                        rank->fragmented = enough && !spared && i < JOINING_HOSTS && rank->n_ahead == 0;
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
        size_t n_cheaper = 0;

        LIST_FOREACH(const Target, host, closing->hosts) {
                spare = spare_plus(spare, host->free, 1);
                rank->distance += closing_price(host) <= closing_price(own);
                n_cheaper += closing_price(host) < closing_price(own);
        }
        rank->distance -= spare_in_hosts(spare, agent->room);

        rank->rationale = RATIONALE_NEEDED;
        if (!suffices(spare_without(spare, own)))
                return;

        GPtrArray **vm_sizes = &closing->plan->own_summary.vm_sizes;
        *vm_sizes = summary_own_vm_sizes(agent);
        rank->rationale = each_size_fits(closing, *vm_sizes) ? RATIONALE_CHEAPER_HOSTS : RATIONALE_NO_FIT;
        if (rank->rationale == RATIONALE_CHEAPER_HOSTS || n_cheaper < JOINING_HOSTS) {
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
        bool closed = own->summary->state == HOST_CLOSED;
        size_t n_before = 0, n_left = 0;
        double left = 0;

        if (!is_worth_closing(own->summary, free_hosts(own, agent->room)))
                return false;

        LIST_FOREACH(const Target, host, closing->hosts) {
                if (!host->peer)
                        continue;

                double room = free_hosts(host, agent->room);
                bool before = host->eligibility != ELIGIBLE || compare_hosts(host, own) < 0;

                n_before += before;
                if (host->eligibility == ELIGIBLE && (!before || !is_worth_closing(host->summary, room))) {
                        left += room;
                        n_left++;
                }
        }

        double n_in_line = IN_LINE_SHARE * demand_closable_share(agent) * closing->hosts->len;
        return n_left >= agent->settings->min_busy_hosts &&
               (double) n_before < n_in_line * (closed ? IN_LINE_STAYING_FACTOR : 1) &&
               left >= OPEN_ROOM_HOSTS * (closed ? OPEN_ROOM_STAYING_SHARE : 1);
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

/* --- Joining up free room --- */

static bool has_cheaper_rival(const Closing *closing, double price_seconds) {
        LIST_FOREACH(const Target, host, closing->hosts)
                if (host->peer && host->summary->price_seconds <= price_seconds &&
                    closing_fits_on_the_others(closing, host))
                        return true;
        return false;
}

JoiningPlan closing_join_room(Closing *closing) {
        Plan *plan = closing->plan;
        Target *own = plan_own_host(plan);
        g_autofree Target **staying = g_new(Target *, closing->hosts->len);
        _cleanup_list_ GPtrArray *vm_sizes = summary_own_vm_sizes(plan->agent);
        size_t n_staying = 0;

        /* A move that is under way takes room on two hosts, and will leave a gap of its own. */
        for (size_t i = 0, count = list_staying(closing, own, staying); i < count; i++)
                if (has_bookings(staying[i]->summary))
                        return (JoiningPlan){ 0 };
                else if (staying[i]->eligibility == ELIGIBLE)
                        staying[n_staying++] = staying[i];

        JoiningPlan joining = joining_find(staying, n_staying, vm_sizes);
        if (joining.count == 0 ||
            has_cheaper_rival(closing,
                              own->summary->price_seconds +
                                      (double) joining.count * agent_migration_cost_seconds(plan->agent)))
                return (JoiningPlan){ 0 };

        for (size_t i = 0; i < joining.count; i++) {
                Target *from = plan_target(plan, joining.moves[i].from),
                       *to = plan_target(plan, joining.moves[i].to);

                from->taken = resources_sub(from->taken, joining.moves[i].size);
                to->taken = resources_add(to->taken, joining.moves[i].size);
        }
        g_ptr_array_add(closing->spared, own);
        return joining;
}
