/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* Gives each VM of a draining host a target and a time. */

#include "policy/reasons/drain-plan.h"

#include <math.h>

#include "base/alloc.h"
#include "policy/fleet/forecast.h"
#include "policy/fleet/search.h"
#include "policy/host/annotations.h"
#include "policy/host/duplicates.h"
#include "policy/host/ownership.h"
#include "policy/lifetime/lifetimes.h"
#include "policy/move/mover.h"
#include "policy/move/slots.h"
#include "policy/reasons/drain-fallback.h"
#include "policy/reasons/score.h"
#include "policy/reasons/suspend.h"
#include "policy/rules/estimate.h"
#include "policy/rules/limits.h"

/* The last move is to end this long before the deadline, which leaves time for one that fails to be
 * repeated: a share of the notice, within bounds. */
#define SLACK_SHARE 0.05
#define SLACK_MIN_USEC (15 * USEC_PER_SEC)
#define SLACK_MAX_USEC (10 * USEC_PER_MINUTE)

/* For a VM that hasn't been assessed. */
#define UNKNOWN_DURATION_USEC (5 * USEC_PER_SEC)

typedef struct Departure {
        Vm *vm; /* NULL for one that is dormant */
        DrainStep *step;
        double order;   /* the lowest goes first */
        bool cancelled; /* by the operator */
} Departure;

static DrainStep *step_new(const char *vm_id, const char *name, Fate fate) {
        DrainStep *step = record_new(&drain_step_schema);

        *step = (DrainStep){ xstrdup(vm_id), xstrdup(name), fate, .refusal = REFUSAL_NONE };
        return step;
}

static void block(DrainStep *step, Refusal refusal, const char *why) {
        step->fate = FATE_BLOCKED;
        step->refusal = refusal;
        set_string(&step->detail, why);
}

static Departure departure_of(const Agent *agent, usec_t now_usec, const Drain *drain, Vm *vm) {
        Departure departure = { vm, step_new(vm->life.vm_id, vm->life.name, FATE_MOVE) };
        Estimate estimate = { .duration_usec = UNKNOWN_DURATION_USEC };

        if (vm->move && !vm->move->incoming) {
                departure.order = -INFINITY;
                departure.step->fate = FATE_MOVING;
                departure.step->target = xstrdup(vm->move->peer);
                departure.step->start_usec = vm->move->started_usec > 0 ? vm->move->started_usec : now_usec;
                departure.step->duration_usec = vm->move->estimate.duration_usec;
                if (vm->move->unsettled)
                        block(departure.step, REFUSAL_FAILED, vm->move->detail);
                return departure;
        }

        if (annotations_being_put_away(agent, vm->life.vm_id)) {
                const VmAnnotations *annotations = annotations_of(agent, vm->life.vm_id);

                departure.order = -INFINITY;
                departure.step->fate = FATE_FALLBACK;
                departure.step->start_usec = annotations->disturbed_usec;
                departure.step->duration_usec = fallback_duration_usec(
                        vm, annotations->saved ? DRAIN_FALLBACK_SAVE : DRAIN_FALLBACK_SHUTDOWN);
                departure.step->detail =
                        xstrdup(annotations->saved ? "It is being saved."
                                                   : "Its guest has been asked to shut down.");
                return departure;
        }

        (void) estimate_cheapest(agent, vm, NULL, REASON_DRAIN, &estimate, NULL);
        departure.step->duration_usec = estimate.duration_usec;

        usec_t left_usec = MAX(usec_sub(drain->deadline_usec, now_usec), USEC_PER_HOUR);
        departure.order = forecast_loss_by_moving_early(agent, vm, now_usec, left_usec);
        return departure;
}

/* What is known without starting it, so that a VM that may not move isn't touched. */
static Refusal check_dormant(const Agent *agent, const DormantVm *dormant, Error *why) {
        _cleanup_record_ VmSettings *settings =
                vm_settings_resolve(agent->settings, dormant->name, dormant->settings, why);
        const Cost *hold = annotations_hold(agent, dormant->vm_id);
        const char *manager = settings->manager ? settings->manager : dormant->manager;

        if (!isempty(why->message))
                return REFUSAL_SETTINGS;
        if (!isempty(manager))
                return refuse(why, REFUSAL_MANAGED, "It belongs to %s; move it with that manager.", manager);
        if (settings->mechanisms == 0)
                return refuse(why, REFUSAL_SETTINGS, "It has Mechanisms=none.");
        if (settings->pin)
                return refuse(why, REFUSAL_RULE, "It has Pin=yes.");
        if (hold)
                return refuse(why, REFUSAL_RULE, "It is held by %s.", hold->name);

        if (ownership_check(agent, dormant->vm_id, why) != REFUSAL_NONE)
                return REFUSAL_DUPLICATE;

        const char *peer = duplicates_active_peer(agent, dormant->vm_id, NULL);
        if (peer)
                return refuse(why, REFUSAL_DUPLICATE, "It is active on %s; undefine it here.", peer);
        if (dormant->saved && dormant->has_disks && isempty(agent->settings->save_directory))
                return refuse(why,
                              REFUSAL_SETTINGS,
                              "A saved VM moves only if its disks and a SaveDirectory= are on shared "
                              "storage. Set that up, or start the VM.");
        return limits_check_host(agent, why);
}

static void add_dormant(
        const Agent *agent, const Drain *drain, bool current, const DormantVm *dormant, GArray *departures) {
        const AnnotationsEntry *annotated = annotations_entry(agent, dormant->vm_id);
        Departure departure = {
                NULL,
                step_new(dormant->vm_id, dormant->name, drain->dormant_too ? FATE_MOVE : FATE_DORMANT),
                INFINITY
        };

        Error why;
        Refusal refusal = drain->dormant_too ? check_dormant(agent, dormant, &why) : REFUSAL_NONE;
        if (!drain->dormant_too)
                departure.step->detail = xstrdup(dormant->saved ? "It is saved." : "It is shut off.");
        else if (refusal != REFUSAL_NONE)
                block(departure.step, refusal, why.message);
        else if (annotated && annotated->error && current)
                block(departure.step, REFUSAL_FAILED, annotated->error);
        else
                departure.step->duration_usec = UNKNOWN_DURATION_USEC;
        g_array_append_val(departures, departure);
}

static int compare_order(const void *left, const void *right) {
        const Departure *a = left, *b = right;

        if (a->order != b->order)
                return a->order < b->order ? -1 : 1;
        return strcmp(a->step->vm_name, b->step->vm_name);
}

/* A trial knows what an inspection and the target add to a move, such as the disks to copy. */
static void take_estimate(Plan *plan, const Vm *vm, const VmFindings *found, DrainStep *step) {
        if (vm)
                (void) plan_assess_vm(plan, vm, step->choice.peer, &step->estimate, NULL);
        else if (found && found->stand_in)
                (void) findings_assess_dormant(plan->agent, found, step->choice.peer, &step->estimate, NULL);

        const PassedTrial *passed =
                found ? findings_passed(found, step->choice.peer, step->estimate.mechanism) : NULL;
        if (passed || step->estimate.duration_usec > 0)
                step->duration_usec = (passed ? &passed->estimate : &step->estimate)->duration_usec;
}

static void take_choice(Plan *plan, const SearchEntry *entry, GHashTable *findings, DrainStep *step) {
        if (entry->refusal != REFUSAL_NONE) {
                block(step, entry->refusal, entry->why.message);
                return;
        }

        step->choice = entry->choice;
        step->target = xstrdup(entry->choice.peer->name);
        take_estimate(plan, entry->vm, findings_of(findings, step->vm_id), step);
}

typedef struct Knowledge {
        const Agent *agent;
        GHashTable *findings;
} Knowledge;

static Refusal filter_dormant(const char *vm_id, const Peer *peer, const void *data, Error *why) {
        const Knowledge *knowledge = data;
        const VmFindings *found = findings_of(knowledge->findings, vm_id);

        if (!found || !found->stand_in || agent_vm(knowledge->agent, vm_id))
                return REFUSAL_NONE;
        return findings_assess_dormant(knowledge->agent, found, peer, &(Estimate){ 0 }, why);
}

static void assign_targets(const Agent *agent, GArray *departures, GHashTable *findings) {
        _cleanup_plan_ Plan *plan = plan_new(agent, REASON_DRAIN);
        g_autofree SearchEntry *entries = g_new0(SearchEntry, departures->len + 1);
        g_autoptr(GPtrArray) steps = g_ptr_array_new();
        Error why;

        Refusal halted = limits_check_host(agent, &why);
        ARRAY_FOREACH(const Departure, departure, departures) {
                if (departure->step->fate != FATE_MOVE)
                        continue;
                if (halted != REFUSAL_NONE) {
                        block(departure->step, halted, why.message);
                        continue;
                }

                entries[steps->len].vm = departure->vm;
                entries[steps->len].dormant =
                        departure->vm ? NULL : agent_dormant(agent, departure->step->vm_id);
                g_ptr_array_add(steps, departure->step);
        }

        Knowledge knowledge = { agent, findings };
        plan->filter = findings ? filter_dormant : NULL;
        plan->filter_data = &knowledge;
        (void) plan_search(plan,
                           entries,
                           steps->len,
                           score_default,
                           NULL,
                           (size_t) MOVES_PER_SLOT * agent->settings->slots);
        LIST_FOREACH(DrainStep, step, steps)
                take_choice(plan, &entries[step_index], findings, step);
}

/* Returns whether the operator has cancelled the move of this VM, or of one that is kept with it. */
static bool block_if_cancelled(const Agent *agent, const Departure *departure) {
        Error why;

        Refusal refusal = annotations_check_cancelled(agent, departure->step->vm_id, &why);
        _cleanup_list_ GPtrArray *vms = departure->vm && departure->vm->settings->affinity
                                                ? affinity_group_of(agent, departure->vm, false)
                                                : NULL;
        LIST_FOREACH(const Vm, vm, vms)
                if (refusal == REFUSAL_NONE &&
                    annotations_check_cancelled(agent, vm->life.vm_id, NULL) != REFUSAL_NONE)
                        refusal = refuse(&why,
                                         REFUSAL_RULE,
                                         "It is kept with %s, whose move the operator has cancelled.",
                                         vm->life.name);

        if (refusal != REFUSAL_NONE)
                block(departure->step, refusal, why.message);
        return refusal != REFUSAL_NONE;
}

static void consider_fallbacks(const Agent *agent,
                               const Drain *drain,
                               const GArray *departures,
                               GHashTable *findings,
                               bool running) {
        ARRAY_FOREACH(const Departure, departure, departures) {
                DrainStep *step = departure->step;

                if (step->fate != FATE_BLOCKED || departure->cancelled || running != (departure->vm != NULL))
                        continue;
                if (running)
                        fallback_consider(
                                agent, drain, departure->vm, findings_of(findings, step->vm_id), step);
                else
                        fallback_consider_dormant(agent, drain, agent_dormant(agent, step->vm_id), step);
        }
}

/* A saved VM is loaded before it moves. It can wait for other VMs to leave, but not for those that stay. */
static void block_unloadable(const Agent *agent, const GArray *departures) {
        Resources staying = { 0 };

        for (guint i = 0; i < departures->len; i++) {
                const Departure *departure = &g_array_index(departures, Departure, i);

                if (departure->vm && departure->step->fate == FATE_BLOCKED)
                        staying = resources_add(staying, departure->vm->life.size);
        }
        for (guint i = 0; i < departures->len; i++) {
                const Departure *departure = &g_array_index(departures, Departure, i);

                if (!departure->vm && departure->step->fate == FATE_MOVE &&
                    !suspend_can_load(agent, agent_dormant(agent, departure->step->vm_id), staying))
                        block(departure->step,
                              REFUSAL_NO_ROOM,
                              "It is saved, and this host lacks the memory to load it for its move.");
        }
}

/* Hosts that drain together share the links of those that stay. */
static double contention(const Agent *agent) {
        double draining = 1, staying = 0;

        LIST_FOREACH(const Peer, peer, agent->peers) {

                draining += profile_of(peer)->draining;
                staying += host_is_in_service(host_status(agent, peer).state);
        }
        return fmax(draining / fmax(staying, 1), 1);
}

static bool is_under_way(const DrainStep *step) {
        return step->fate == FATE_MOVING ||
               (step->fate == FATE_FALLBACK && step->fallback == DRAIN_FALLBACK_NONE);
}

/* Transfers share one link, so their durations add up whatever the slots. A VM that is blocked now keeps its
 * time, in case it is freed. */
static void schedule(const Agent *agent, usec_t now_usec, Drain *drain, const GArray *departures) {
        double stretch = slots_margin(agent->mover) * contention(agent), work_seconds = 0;
        usec_t notice_usec = usec_sub(drain->deadline_usec, drain->started_usec);
        usec_t slack_usec =
                CLAMP((usec_t) (SLACK_SHARE * (double) notice_usec), SLACK_MIN_USEC, SLACK_MAX_USEC);

        for (guint i = 0; i < departures->len; i++)
                if (!is_under_way(g_array_index(departures, Departure, i).step))
                        work_seconds +=
                                usec_to_seconds(g_array_index(departures, Departure, i).step->duration_usec);

        usec_t free_usec = now_usec;
        for (guint i = 0; i < departures->len; i++) {
                const Departure *departure = &g_array_index(departures, Departure, i);
                DrainStep *step = departure->step;

                if (is_under_way(step))
                        free_usec = MAX(free_usec, usec_add(step->start_usec, step->duration_usec));
                if (is_under_way(step) || step->fate == FATE_DORMANT)
                        continue;

                usec_t lead_usec = usec_add(slack_usec, usec_from_seconds(stretch * work_seconds));
                step->start_usec = MAX(usec_sub(drain->deadline_usec, lead_usec), now_usec);
                work_seconds -= usec_to_seconds(step->duration_usec);
                if (departure->vm)
                        step->end_chance =
                                1 - lifetime_survival(
                                            agent, departure->vm, now_usec, step->start_usec - now_usec);
                if (step->fate == FATE_BLOCKED)
                        continue;

                free_usec = usec_add(MAX(free_usec, step->start_usec), step->duration_usec);
                if (step->fate == FATE_MOVE && step->end_chance > 0.5)
                        step->fate = FATE_END;
        }
        drain->done_usec = free_usec;
}

void drain_plan(const Agent *agent, usec_t now_usec, Drain *drain, bool current, GHashTable *findings) {
        g_autoptr(GArray) departures = g_array_new(false, false, sizeof(Departure));

        LIST_FOREACH(Vm, vm, agent->vms) {
                Departure departure = departure_of(agent, now_usec, drain, vm);

                g_array_append_val(departures, departure);
        }
        LIST_FOREACH(const DormantVm, dormant, agent->dormant)
                if (agent_dormant(agent, dormant->vm_id) && !agent_open_move(agent, dormant->vm_id) &&
                    !annotations_put_away(annotations_of(agent, dormant->vm_id)))
                        add_dormant(agent, drain, current, dormant, departures);

        g_array_sort(departures, compare_order);
        ARRAY_FOREACH(Departure, departure, departures)
                departure->cancelled = current && departure->step->fate == FATE_MOVE &&
                                       block_if_cancelled(agent, departure);
        assign_targets(agent, departures, findings);
        consider_fallbacks(agent, drain, departures, findings, true);
        block_unloadable(agent, departures);
        consider_fallbacks(agent, drain, departures, findings, false);
        schedule(agent, now_usec, drain, departures);
        for (guint i = 0; i < departures->len; i++)
                list_append(&drain->steps, g_array_index(departures, Departure, i).step);
}

void drain_plan_each_alone(const Agent *agent, Drain *drain, const GPtrArray *surveyed) {
        _cleanup_plan_ Plan *plan = plan_new(agent, REASON_DRAIN);
        Error why;

        LIST_FOREACH(const VmFindings, found, surveyed) {
                const Vm *vm = agent_vm(agent, found->vm_id);

                if (!vm || vm->move)
                        continue;

                _cleanup_list_ GPtrArray *vms = affinity_group_of(agent, vm, false);
                DrainStep *step = step_new(vm->life.vm_id, vm->life.name, FATE_MOVE);
                Refusal refusal = plan_choose(plan, vms, score_default, NULL, &step->choice, &why);
                if (refusal == REFUSAL_NONE)
                        take_estimate(plan, vm, found, step);
                else
                        block(step, refusal, why.message);
                list_append(&drain->steps, step);
        }
}
