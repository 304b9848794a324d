/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* Checks the operator's rules on a move, such as pins, holds, labels and spare CPUs, on the source and on
 * the target. */

#include "policy/rules/rules.h"

#include <inttypes.h>

#include "policy/host/annotations.h"
#include "policy/host/duplicates.h"
#include "policy/host/load.h"
#include "policy/host/ownership.h"
#include "policy/rules/huge-pages.h"

/* Without Rest=, a VM rests for this many times MigrationCost=. */
#define REST_COSTS 4

/* --- Whether a VM may leave --- */

usec_t rules_rest_usec(const Settings *settings) {
        return settings->rest_usec > 0 ? settings->rest_usec
                                       : MIN(settings->migration_cost_usec, USEC_PER_YEAR) * REST_COSTS;
}

usec_t rules_rested_usec(const Agent *agent, const Vm *vm) {
        usec_t disturbed_usec = annotations_of(agent, vm->life.vm_id)->disturbed_usec;

        return disturbed_usec > 0 ? usec_add(disturbed_usec, rules_rest_usec(agent->settings)) : 0;
}

Refusal rules_leave(const Agent *agent, const Vm *vm, Reason reason, Error *why) {
        const Cost *hold = annotations_hold(agent, vm->life.vm_id);

        if (duplicates_check(agent, vm->life.vm_id, why) != REFUSAL_NONE ||
            ownership_check(agent, vm->life.vm_id, why) != REFUSAL_NONE)
                return REFUSAL_DUPLICATE;
        if (vm->settings->pin)
                return refuse(why, REFUSAL_RULE, "It has Pin=yes.");
        if (hold)
                return refuse(why, REFUSAL_RULE, "It is held by %s.", hold->name);

        Refusal refusal = annotations_check_leave(agent, vm->life.vm_id, reason, why);
        if (refusal != REFUSAL_NONE)
                return refusal;

        /* Advice moves nothing, so it needs no command. */
        if (vm_manager(vm) && isempty(agent->settings->move_command) &&
            (agent->settings->mode == MODE_ACT || !reason_info(reason)->automatic))
                return refuse(why,
                              REFUSAL_MANAGED,
                              "It belongs to %s; move it with that manager, or set MoveCommand=.",
                              vm_manager(vm));

        /* A move that can wait would take the room that the roll has made, or take a VM from its home. */
        if (reason_info(reason)->background && agent_roll_is_running(agent))
                return refuse(why, REFUSAL_BUSY, "A roll is under way.");

        if (reason_info(reason)->automatic && !reason_info(reason)->waits_out_rest &&
            rules_rested_usec(agent, vm) > agent->now_usec)
                return refuse(why,
                              REFUSAL_RULE,
                              "It was disturbed a short while ago, and rests for another %s.",
                              FORMAT_DURATION(rules_rested_usec(agent, vm) - agent->now_usec));
        return REFUSAL_NONE;
}

/* --- Labels and CPUs --- */

static bool is_allowed_on(const VmSettings *settings, const char *host, const char *labels) {
        if (isempty(settings->hosts))
                return true;

        g_auto(GStrv) wanted = g_strsplit(settings->hosts, " ", -1),
                      has = g_strsplit(strempty(labels), " ", -1);
        for (char **label = wanted; *label; label++)
                if (g_ascii_strcasecmp(*label, host) == 0 ||
                    g_strv_contains((const char *const *) has, *label))
                        return true;
        return false;
}

static Refusal check_labels(const VmSettings *settings, const char *host, const char *labels, Error *why) {
        if (is_allowed_on(settings, host, labels))
                return REFUSAL_NONE;
        return refuse(why,
                      REFUSAL_RULE,
                      "The VM has Hosts=%s, and %s has no such name or label.",
                      settings->hosts,
                      host);
}

static CpuLoad cpu_load_of(const Agent *agent, uint64_t cpus, uint64_t vcpus, Demand demand) {
        return (CpuLoad){ cpus, agent->settings->overload_cpu_share * (double) cpus, vcpus, demand };
}

CpuLoad rules_cpu_load(const Agent *agent, const Peer *peer, uint64_t vcpus) {
        return cpu_load_of(agent, profile_of(peer)->cpus, vcpus, profile_of(peer)->demand);
}

static Refusal check_cpus(const char *host, CpuLoad load, Error *why) {
        if (cpu_load_is_bearable(load))
                return REFUSAL_NONE;
        return refuse(why,
                      REFUSAL_NO_ROOM,
                      "%s has no CPU to spare: its guests would use %.1f of its %" PRIu64
                      " CPUs at their peaks.",
                      host,
                      demand_peak(load.demand),
                      load.cpus);
}

/* --- The source's view of a target --- */

static Refusal check_demand(const Agent *agent, const Vm *vm, const Destination *destination, Error *why) {
        const Peer *target = destination->peer;
        const Profile *profile = profile_of(target);

        if (profile->overloaded)
                return refuse(why, REFUSAL_NO_ROOM, "%s is overloaded.", target->name);
        if (profile->cpus == 0)
                return REFUSAL_NONE;

        CpuLoad load = cpu_load_plus(
                rules_cpu_load(agent, target, destination->taken_vcpus), vm->life.size.vcpus, vm->demand);
        if (destination->assignments)
                LIST_FOREACH(const Vm, other, agent->vms)
                        if (other != vm && !other->move &&
                            destination_of(agent, destination, other) == target)
                                load = cpu_load_plus(load, other->life.size.vcpus, other->demand);
        return check_cpus(target->name, load, why);
}

Refusal
rules_enter(const Agent *agent, const Vm *vm, const Destination *destination, Reason reason, Error *why) {
        const Peer *target = destination->peer;

        Refusal refusal = check_labels(vm->settings, target->name, profile_of(target)->labels, why);
        if (refusal == REFUSAL_NONE)
                refusal = affinity_check_move(agent, vm, destination, true, why);
        if (refusal == REFUSAL_NONE && reason_info(reason)->keeps_soft_rules)
                refusal = affinity_check_move(agent, vm, destination, false, why);
        if (refusal == REFUSAL_NONE)
                refusal = huge_pages_check_move(agent, vm, destination, why);
        return refusal == REFUSAL_NONE ? check_demand(agent, vm, destination, why) : refusal;
}

/* --- The target's own check --- */

Refusal rules_admit(const Agent *agent, const Move *move, Error *why) {
        const Offer *offer = move->offer;

        /* The source may not know of the other copy. */
        if (duplicates_check(agent, move->vm_id, why) != REFUSAL_NONE ||
            ownership_check(agent, move->vm_id, why) != REFUSAL_NONE)
                return REFUSAL_DUPLICATE;
        if (agent->status.maintenance)
                return refuse(why, REFUSAL_NOT_TAKING, "It is in maintenance.");
        if (load_is_overloaded(agent))
                return refuse(why, REFUSAL_NO_ROOM, "It is overloaded.");

        if (reason_info(offer->reason)->one_source_at_a_time)
                LIST_FOREACH(const Move, other, agent->moves)
                        if (other->state >= MOVE_BOOKED && other->state != MOVE_DONE &&
                            !streq(other->peer, move->peer))
                                return refuse(why, REFUSAL_BUSY, "It expects a VM from another host.");

        Refusal refusal = check_labels(offer->settings, agent->name, agent->settings->labels, why);
        if (refusal == REFUSAL_NONE)
                refusal = affinity_check_offer(agent, move, why);
        if (refusal == REFUSAL_NONE)
                refusal = huge_pages_check_offer(agent, move, why);
        if (refusal != REFUSAL_NONE)
                return refusal;

        uint64_t vcpus = agent->used.vcpus + agent->booked.vcpus +
                         (move->state == MOVE_BOOKED ? 0 : offer->manifest->size.vcpus);
        Demand demand =
                demand_sum(load_demand(agent, move), demand_within(offer->demand, offer->manifest->size));
        return check_cpus(agent->name, cpu_load_of(agent, agent->host.cpus, vcpus, demand), why);
}

/* --- A VM that is yet to be started, and one that is here --- */

Refusal
rules_check_new_vm(const Agent *agent, const VmSettings *settings, const Peer *peer, bool hard, Error *why) {
        const char *host = peer ? peer->name : agent->name;

        if (!hard && (peer ? profile_of(peer)->overloaded : load_is_overloaded(agent)))
                return refuse(why, REFUSAL_NO_ROOM, "%s is overloaded.", host);

        Refusal refusal =
                check_labels(settings, host, peer ? profile_of(peer)->labels : agent->settings->labels, why);
        return refusal == REFUSAL_NONE ? affinity_check_new_vm(agent, settings, peer, hard, why) : refusal;
}

bool rules_keep_apart(const VmSettings *settings) {
        LIST_FOREACH(const AffinityRule, rule, settings->affinity)
                if (rule->apart)
                        return true;
        return settings->pin || settings->mechanisms == 0;
}

Violation rules_violation(const Agent *agent, const Vm *vm, Error *what) {
        if (!is_allowed_on(vm->settings, agent->name, agent->settings->labels))
                return error_set(what,
                                 ((Violation){ true, true }),
                                 "%s has Hosts=%s, and %s has no such name or label.",
                                 vm->life.name,
                                 vm->settings->hosts,
                                 agent->name);
        return affinity_violation(agent, vm, what);
}
