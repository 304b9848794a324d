/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* The one selector of targets: which hosts may take a VM, how much room each has free, and what a plan
 * has assigned so far. */

#include "policy/fleet/targets.h"

#include <inttypes.h>
#include <math.h>

#include "base/alloc.h"
#include "base/words.h"
#include "policy/fleet/summaries.h"
#include "policy/rules/estimate.h"
#include "policy/rules/rules.h"

/* --- Making a plan --- */

static Eligibility eligibility_for_new_vm(const Summary *summary) {
        if (host_is_in_service(summary->state))
                return ELIGIBLE;
        return summary->state == HOST_MAINTENANCE ? INELIGIBLE_MAINTENANCE : INELIGIBLE_UNKNOWN;
}

/* The peer checks an offer likewise, in move/booking.c. Its summary doesn't tell a pause from a blown fuse.
 */
static Eligibility
eligibility_for_move(const Agent *agent, const ReasonInfo *reason, const Summary *summary) {
        if (!host_is_in_service(summary->state))
                return eligibility_for_new_vm(summary);
        if (summary->halted && !reason->ignores_pause)
                return INELIGIBLE_PAUSED;
        /* A host that only advises shows what it would do if the whole fleet acted. */
        if (reason->automatic && agent->settings->mode == MODE_ACT && summary->mode != MODE_ACT)
                return INELIGIBLE_ADVISING;
        if (reason->busy_targets_only && summary->state == HOST_EMPTY)
                return INELIGIBLE_EMPTY;
        return reason->busy_targets_only && summary->surplus ? INELIGIBLE_SURPLUS : ELIGIBLE;
}

/* The room that this move takes on its target, if the target's last summary can't show that yet. */
static Resources unreported_room(const Agent *agent, const Move *move, const Target *target) {
        const Vm *vm = agent_vm(agent, move->vm_id);

        if (move->state == MOVE_INSPECTING && vm)
                return vm->life.size;
        if (move->offer->manifest && move->offered_usec > target->summary_usec)
                return move->offer->manifest->size;
        return (Resources){ 0 };
}

/* The part of the target's bookings that is this move's. */
static Resources reported_room(const Move *move, const Target *target) {
        bool booked = move->state >= MOVE_WAITING && move->offer->manifest &&
                      move->offered_usec <= target->summary_usec;

        return booked && resources_fit(move->offer->manifest->size, target->summary->booked)
                       ? move->offer->manifest->size
                       : (Resources){ 0 };
}

static void count_offers_in_flight(Plan *plan) {
        LIST_FOREACH(const Move, move, plan->agent->moves) {
                if (move->incoming || move_is_trial(move) ||
                    (move->state == MOVE_DONE && move->outcome != OUTCOME_MOVED))
                        continue;

                const Peer *peer = agent_peer(plan->agent, move->peer);
                Target *target = peer ? plan_target(plan, peer) : NULL;
                if (target && move != plan->ignored)
                        target->taken =
                                resources_add(target->taken, unreported_room(plan->agent, move, target));
                else if (target)
                        target->taken = resources_sub(target->taken, reported_room(move, target));
        }
}

static Target
target_of(const Agent *agent, Peer *peer, const char *name, const Summary *summary, usec_t summary_usec) {
        return (Target){ peer,
                         name,
                         agent_own_name(agent, name),
                         summary,
                         summary_usec,
                         .cpus = peer ? profile_of(peer)->cpus : 0,
                         .taken = resources_add(summary->used, summary->booked) };
}

/* The caller fills in each target's eligibility. */
static Plan *plan_of_all_hosts(const Agent *agent, const Move *ignored) {
        Plan *plan = must_have(malloc(sizeof(Plan) + (agent->summaries->len + 1) * sizeof(Target)));

        *plan = (Plan){ agent, .ignored = ignored, .own_summary = summary_of_own_host(agent) };
        ARRAY_FOREACH(const PeerSummary, known, agent->summaries)
                plan->targets[plan->n_targets++] =
                        target_of(agent, known->peer, known->name, known->summary, known->received_usec);
        plan->targets[plan->n_targets++] =
                target_of(agent, NULL, agent->name, &plan->own_summary, agent->now_usec);
        plan_own_host(plan)->cpus = agent->host.cpus;

        count_offers_in_flight(plan);
        plan_reset(plan);
        return plan;
}

Plan *plan_new_without(const Agent *agent, Reason reason, const Move *ignored) {
        const ReasonInfo *info = reason_info(reason);
        Plan *plan = plan_of_all_hosts(agent, ignored);

        plan->reason = reason;
        TARGET_FOREACH(target, plan)
                target->eligibility = target->peer ? eligibility_for_move(agent, info, target->summary)
                                                   : INELIGIBLE_SOURCE;
        return plan;
}

Plan *plan_new(const Agent *agent, Reason reason) {
        return plan_new_without(agent, reason, NULL);
}

Plan *plan_for_new_vm(const Agent *agent) {
        Plan *plan = plan_of_all_hosts(agent, NULL);

        TARGET_FOREACH(target, plan)
                target->eligibility = eligibility_for_new_vm(target->summary);
        return plan;
}

Plan *plan_for_loss(const Agent *agent) {
        Plan *plan = plan_for_new_vm(agent);

        plan->reason = REASON_DRAIN;
        plan->restarts = true;
        plan_own_host(plan)->eligibility = INELIGIBLE_SOURCE;
        return plan;
}

static void forget_assignments(Plan *plan) {
        if (!plan->assignments)
                return;

        g_clear_pointer(&plan->assignments, g_hash_table_unref);
        TARGET_FOREACH(target, plan)
                g_clear_pointer(&target->planned, g_ptr_array_unref);
}

void plan_free(Plan *plan) {
        forget_assignments(plan);
        free(plan);
}

Target *plan_target(Plan *plan, const Peer *peer) {
        return peer->summary_slot > 0 ? &plan->targets[peer->summary_slot - 1] : NULL;
}

/* --- Assignments --- */

Peer *plan_assigned(const Plan *plan, const Vm *vm) {
        return plan->assignments ? g_hash_table_lookup(plan->assignments, vm) : NULL;
}

void plan_assign(Plan *plan, const Vm *vm, Peer *peer) {
        const Peer *before = plan_assigned(plan, vm);
        Target *from = before ? plan_target(plan, before) : NULL,
               *to = peer ? plan_target(plan, peer) : NULL;

        if (from) {
                from->free = resources_add(from->free, vm->life.size);
                g_ptr_array_remove(from->planned, (void *) vm);
        }
        if (to) {
                to->free = resources_sub(to->free, vm->life.size);
                if (!to->planned)
                        to->planned = g_ptr_array_new();
                g_ptr_array_add(to->planned, (void *) vm);
        }

        if (!plan->assignments)
                plan->assignments = g_hash_table_new(NULL, NULL);
        g_hash_table_insert(plan->assignments, (void *) vm, peer);
}

void plan_assign_all(Plan *plan, const GPtrArray *vms, Peer *peer) {
        LIST_FOREACH(const Vm, vm, vms)
                plan_assign(plan, vm, peer);
}

GHashTable *plan_keep_assignments(const Plan *plan) {
        return plan->assignments ? g_hash_table_ref(plan->assignments) : NULL;
}

void plan_reset(Plan *plan) {
        forget_assignments(plan);
        TARGET_FOREACH(target, plan)
                target->free = target_unplanned_room(target);
}

uint64_t target_fit_count(const Target *target, Resources size, uint64_t limit) {
        if (!target_fits(target, size))
                return 0;
        if (size.vcpus > 0)
                limit = MIN(limit, target->free.vcpus / size.vcpus);
        if (size.memory_bytes > 0)
                limit = MIN(limit, target->free.memory_bytes / size.memory_bytes);
        return limit;
}

bool plan_first_fit(Target *const *targets, size_t n_targets, const GPtrArray *vm_sizes) {
        g_autofree Resources *before = g_new(Resources, n_targets);
        size_t n_saved = 0;

        LIST_FOREACH(const VmSizeCount, wanted, vm_sizes) {
                uint64_t left = wanted->count;

                for (size_t i = 0; left > 0 && i < n_targets; i++) {
                        uint64_t count = target_fit_count(targets[i], wanted->size, left);

                        if (i == n_saved)
                                before[n_saved++] = targets[i]->free;
                        targets[i]->free = resources_sub(targets[i]->free,
                                                         (Resources){ count * wanted->size.vcpus,
                                                                      count * wanted->size.memory_bytes });
                        left -= count;
                }
                if (left == 0)
                        continue;

                for (size_t i = 0; i < n_saved; i++)
                        targets[i]->free = before[i];
                return false;
        }
        return true;
}

/* --- Asking about one host --- */

Refusal plan_check_host(Plan *plan, const Peer *peer, Resources size, Error *why) {
        static const char *const causes[] = {
                [INELIGIBLE_SOURCE] = "It is the VM's own host.",
                [INELIGIBLE_UNKNOWN] = "It hasn't reported its room. Is its libvirt running?",
                [INELIGIBLE_MAINTENANCE] = "It is in maintenance.",
                [INELIGIBLE_PAUSED] = "It is paused; 'larsctl status' there says why.",
                [INELIGIBLE_ADVISING] = "It has Mode=advise, so it takes no VM by itself.",
                [INELIGIBLE_EMPTY] = "It is empty, so moving a VM there would free no host.",
                [INELIGIBLE_SURPLUS] = "It is closed, so that it can empty itself.",
        };
        const Target *target = plan_target(plan, peer);

        if (!target || target->eligibility == INELIGIBLE_UNKNOWN)
                return refuse(why, REFUSAL_UNREACHABLE, "%s", causes[INELIGIBLE_UNKNOWN]);
        if (target->eligibility != ELIGIBLE)
                return refuse(why, REFUSAL_NOT_TAKING, "%s", causes[target->eligibility]);
        if (!target_fits(target, size))
                return refuse(why,
                              REFUSAL_NO_ROOM,
                              "It has room for only %s and %s.",
                              FORMAT_QUANTITY(target->free.vcpus, "vCPU"),
                              FORMAT_SIZE(target->free.memory_bytes));
        return REFUSAL_NONE;
}

Refusal targets_check_own_host(const Agent *agent, Error *why) {
        if (!agent->host_up)
                return refuse(why, REFUSAL_NOT_TAKING, "Its libvirt doesn't answer.");
        if (agent->status.maintenance)
                return refuse(why, REFUSAL_NOT_TAKING, "It is in maintenance.");
        if (agent->status.sleeping)
                return refuse(why, REFUSAL_NOT_TAKING, "It is going to sleep.");
        return REFUSAL_NONE;
}

static Destination destination_in(Plan *plan, const Vm *vm, const Peer *peer) {
        const Target *target = plan_target(plan, peer);
        Destination destination = { peer,
                                    { UINT64_MAX, UINT64_MAX },
                                    .assignments = plan->assignments,
                                    .planned = target ? target->planned : NULL };

        if (!target || target->eligibility == INELIGIBLE_UNKNOWN)
                return destination;

        destination.taken_vcpus = target->taken.vcpus;
        destination.free =
                plan_assigned(plan, vm) == peer ? resources_add(target->free, vm->life.size) : target->free;
        return destination;
}

static bool must_leave(const Agent *agent, const Vm *vm) {
        g_autoptr(GPtrArray) vms = affinity_group_of(agent, vm, false);

        LIST_FOREACH(const Vm, member, vms)
                if (rules_violation(agent, member, NULL).hard)
                        return true;
        return false;
}

/* A host with too few CPUs is a last resort. A move that nobody asked for has a better one, which is to
 * stay. */
static Refusal check_cpu_count(Plan *plan, const Vm *vm, const Peer *peer, Error *why) {
        const Target *target = plan_target(plan, peer);
        uint64_t vcpus = vm->life.size.vcpus;

        if (!target || !target_lacks_cpus(target, vcpus) || !reason_info(plan->reason)->automatic ||
            target_lacks_cpus(plan_own_host(plan), vcpus) || must_leave(plan->agent, vm))
                return REFUSAL_NONE;
        return refuse(why,
                      REFUSAL_CPU,
                      "%s has only %s for the VM's %" PRIu64 " vCPUs.",
                      peer->name,
                      FORMAT_QUANTITY(target->cpus, "CPU"),
                      vcpus);
}

Refusal plan_assess_vm(Plan *plan, const Vm *vm, const Peer *peer, Estimate *ret, Error *why) {
        if (!peer && plan->restarts)
                return REFUSAL_NONE;
        if (!peer)
                return estimate_cheapest(plan->agent, vm, NULL, plan->reason, ret, why);

        Destination destination = destination_in(plan, vm, peer);
        if (plan->restarts)
                return rules_enter(plan->agent, vm, &destination, plan->reason, why);

        Refusal refusal = estimate_cheapest(plan->agent, vm, &destination, plan->reason, ret, why);
        if (refusal == REFUSAL_NONE)
                refusal = check_cpu_count(plan, vm, peer, why);
        if (refusal == REFUSAL_NONE && plan->filter)
                refusal = plan->filter(vm->life.vm_id, peer, plan->filter_data, why);
        return refusal;
}

Refusal plan_check_soft_rules(Plan *plan, const Vm *vm, const Peer *peer, Error *why) {
        Destination destination = destination_in(plan, vm, peer);

        return affinity_check_move(plan->agent, vm, &destination, false, why);
}

/* Each VM is checked with those before it assigned to the peer, since its rules depend on where they go. */
Refusal plan_assess(Plan *plan, const GPtrArray *vms, const Peer *peer, Error *why) {
        Target *target = peer ? plan_target(plan, peer) : NULL;
        Resources free_before = target ? target->free : (Resources){ 0 };
        Refusal refusal = REFUSAL_NONE;

        LIST_FOREACH(const Vm, vm, vms) {
                refusal = vm->move && vm->move != plan->ignored && !plan->restarts
                                  ? refuse(why, REFUSAL_BUSY, "It has an open move.")
                                  : plan_assess_vm(plan, vm, peer, NULL, why);
                if (refusal != REFUSAL_NONE) {
                        if (why && vm_index > 0)
                                error_format(why, "It is kept with %s: %s", vm->life.name, why->message);
                        break;
                }
                if (vms->len > 1)
                        plan_assign(plan, vm, (Peer *) peer);
        }

        if (vms->len > 1)
                plan_assign_all(plan, vms, NULL);
        if (target)
                target->free = free_before;
        return refusal;
}

Refusal plan_check(Plan *plan, const GPtrArray *vms, const Peer *peer, Error *why) {
        Refusal refusal = plan_check_host(plan, peer, vms_size(vms), why);

        return refusal == REFUSAL_NONE ? plan_assess(plan, vms, peer, why) : refusal;
}

/* --- Choosing --- */

typedef struct Candidate {
        const Target *target;
        bool lacks_cpus;
        TargetScore score;
} Candidate;

uint64_t vms_most_vcpus(const GPtrArray *vms) {
        uint64_t vcpus = 0;

        LIST_FOREACH(const Vm, vm, vms)
                vcpus = MAX(vcpus, vm->life.size.vcpus);
        return vcpus;
}

static int compare_candidates(const void *left, const void *right) {
        const Candidate *a = left, *b = right;

        if (a->lacks_cpus != b->lacks_cpus)
                return a->lacks_cpus ? 1 : -1;
        for (size_t i = 0; i < ELEMENTSOF(a->score.keys); i++)
                if (a->score.keys[i] != b->score.keys[i])
                        return a->score.keys[i] < b->score.keys[i] ? -1 : 1;
        return strcmp(a->target->name, b->target->name);
}

/* The eligible hosts that have the room, the best first. */
static GArray *
rank(Plan *plan, Resources size, const GPtrArray *vms, TargetScorer scorer, const void *data) {
        GArray *candidates = g_array_sized_new(false, false, sizeof(Candidate), (unsigned) plan->n_targets);
        uint64_t vcpus = vms ? vms_most_vcpus(vms) : size.vcpus;

        TARGET_FOREACH(target, plan) {
                if (target->eligibility != ELIGIBLE || !target_fits(target, size))
                        continue;

                Candidate candidate = { target,
                                        target_lacks_cpus(target, vcpus),
                                        scorer(plan, target, vms, data) };
                if (candidate.score.keys[0] < INFINITY)
                        g_array_append_val(candidates, candidate);
        }
        g_array_sort(candidates, compare_candidates);
        return candidates;
}

/* Of the hosts' refusals this prefers a transient one, since the caller can wait that out.
 */
static Refusal explain_no_target(Plan *plan, const GPtrArray *vms, Error *why) {
        Refusal told = refuse(why, REFUSAL_UNREACHABLE, "No other host is up and takes VMs.");
        Resources size = vms_size(vms);

        TARGET_FOREACH(target, plan)
                if (target->eligibility == ELIGIBLE ||
                    (target->eligibility == INELIGIBLE_PAUSED && !target_fits(target, size))) {
                        told = refuse(why, REFUSAL_NO_ROOM, "No other host has room for it.");
                        break;
                }

        TARGET_FOREACH(target, plan)
                if (target->eligibility == INELIGIBLE_PAUSED && target_fits(target, size) &&
                    plan_assess(plan, vms, target->peer, NULL) == REFUSAL_NONE)
                        return refuse(why,
                                      REFUSAL_NOT_TAKING,
                                      "%s has room for it, but is paused; 'larsctl status' there says why.",
                                      target->name);

        LIST_FOREACH(const Peer, peer, plan->agent->peers) {
                if (plan_check_host(plan, peer, size, NULL) != REFUSAL_NONE)
                        continue;

                Refusal refusal = plan_assess(plan, vms, peer, why);
                told = refusal == REFUSAL_NONE ? told : refusal;
                if (told != REFUSAL_NO_ROOM && refusal_is_transient(told))
                        break;
        }
        return told;
}

Refusal plan_choose(Plan *plan,
                    const GPtrArray *vms,
                    TargetScorer scorer,
                    const void *data,
                    TargetChoice *ret,
                    Error *why) {
        const Candidate *best = NULL;
        size_t n_alternates = 0;

        *ret = (TargetChoice){ 0 };
        Refusal refusal = plan_assess(plan, vms, NULL, why);
        if (refusal != REFUSAL_NONE)
                return refusal;

        /* Checking a VM against a host costs far more than scoring it, so only the best are checked. */
        g_autoptr(GArray) candidates = rank(plan, vms_size(vms), vms, scorer, data);
        ARRAY_FOREACH(const Candidate, candidate, candidates) {
                if (best &&
                    (candidate->lacks_cpus != best->lacks_cpus ||
                     candidate->score.keys[0] != best->score.keys[0] || n_alternates == ALTERNATES_MAX))
                        break;
                if (plan_assess(plan, vms, candidate->target->peer, NULL) != REFUSAL_NONE)
                        continue;

                if (best)
                        ret->alternates[n_alternates++] = candidate->target->peer;
                else
                        best = candidate;
        }
        if (!best)
                return explain_no_target(plan, vms, why);

        ret->peer = best->target->peer;
        return REFUSAL_NONE;
}

GPtrArray *plan_rank_for_new_vm(Plan *plan,
                                Resources size,
                                const VmSettings *settings,
                                TargetScorer scorer,
                                const void *data,
                                Error *why) {
        g_autoptr(GArray) candidates = rank(plan, size, NULL, scorer, data);
        GPtrArray *hosts = g_ptr_array_sized_new(candidates->len);
        int n_liked[2] = { 0 }, n_with_cpus = 0;

        ARRAY_FOREACH(const Candidate, candidate, candidates) {
                const Target *target = candidate->target;

                if (settings &&
                    rules_check_new_vm(plan->agent, settings, target->peer, true, why) != REFUSAL_NONE) {
                        why = NULL;
                        continue;
                }

                /* The candidates that lack CPUs are the last, and stay so. */
                bool liked =
                        !settings ||
                        rules_check_new_vm(plan->agent, settings, target->peer, false, NULL) == REFUSAL_NONE;
                int first = candidate->lacks_cpus ? n_with_cpus : 0;
                g_ptr_array_insert(
                        hosts, liked ? first + n_liked[candidate->lacks_cpus]++ : -1, (void *) target->name);
                n_with_cpus += !candidate->lacks_cpus;
        }
        return hosts;
}
