/* SPDX-License-Identifier: LGPL-2.1-or-later */
#include "policy/rules/rules.h"

#include <inttypes.h>

#include "policy/fleet/profile.h"
#include "policy/host/annotations.h"
#include "policy/host/duplicates.h"
#include "policy/reasons/consolidate/consolidate.h"
#include "policy/reasons/state.h"
#include "policy/settings/window.h"

/* Without Rest=, a VM rests for this many times MigrationCost=. */
#define REST_COSTS 4

/* --- Whether a VM may leave, and when --- */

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
        SuspendState suspend_state = annotations_of(agent, vm->life.vm_id)->suspend_state;

        if (duplicates_check(agent, vm->life.vm_id, why) != REFUSAL_NONE)
                return REFUSAL_DUPLICATE;
        if (vm->settings->pin)
                return refuse(why, REFUSAL_RULE, "It has Pin=yes.");
        if (hold)
                return refuse(why, REFUSAL_RULE, "It is held by %s.", hold->name);
        if (suspend_state == SUSPEND_STOPPING ||
            (suspend_state == SUSPEND_STARTED_PAUSED && reason != REASON_DRAIN))
                return refuse(why, REFUSAL_BUSY, "It is being put to sleep.");

        /* Advice moves nothing, so it needs no command. */
        if (vm_manager(vm) && isempty(agent->settings->move_command) &&
            (agent->settings->mode == MODE_ACT || !reason_is_automatic(reason)))
                return refuse(why,
                              REFUSAL_MANAGED,
                              "It belongs to %s; move it with that manager, or set MoveCommand=.",
                              vm_manager(vm));

        /* To consolidation a rest is only a wait, which mustn't raise the host's price. */
        if (reason_is_automatic(reason) && reason != REASON_CONSOLIDATE &&
            rules_rested_usec(agent, vm) > agent->now_usec)
                return refuse(why,
                              REFUSAL_RULE,
                              "It was disturbed a short while ago, and rests for another %s.",
                              FORMAT_DURATION(rules_rested_usec(agent, vm) - agent->now_usec));
        return REFUSAL_NONE;
}

static usec_t window_wait_usec(const Agent *agent) {
        usec_t wait_usec = 0;

        (void) windows_wait(agent->settings->move_windows,
                            agent->now_usec +
                                    (usec_t) (agent->host.utc_offset_seconds * (int64_t) USEC_PER_SEC),
                            &wait_usec,
                            NULL);
        return wait_usec;
}

bool rules_in_window(const Agent *agent, Error *why) {
        usec_t wait_usec = window_wait_usec(agent);

        return wait_usec == 0 || error_set(why,
                                           false,
                                           "MoveWindows= allows no move for another %s.",
                                           FORMAT_DURATION(wait_usec));
}

usec_t rules_next_start(const Agent *agent, Error *why) {
        const GArray *starts = agent->reasons->starts;
        uint32_t cap = agent->settings->max_moves_per_hour;

        if (!rules_in_window(agent, why))
                return agent->now_usec + window_wait_usec(agent);

        usec_t free_usec = cap > 0 && starts->len >= cap
                                   ? g_array_index(starts, usec_t, starts->len - cap) + USEC_PER_HOUR
                                   : 0;
        if (free_usec <= agent->now_usec)
                return agent->now_usec;
        return error_set(why,
                         free_usec,
                         "MaxMovesPerHour=%" PRIu32 " allows no move for another %s.",
                         cap,
                         FORMAT_DURATION(free_usec - agent->now_usec));
}

void rules_count_start(Agent *agent) {
        GArray *starts = agent->reasons->starts;

        while (starts->len > 0 && g_array_index(starts, usec_t, 0) + USEC_PER_HOUR <= agent->now_usec)
                g_array_remove_index(starts, 0);
        g_array_append_val(starts, agent->now_usec);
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

/* Guests that have a CPU for each vCPU can't starve each other. */
static Refusal
check_cpus(const Agent *agent, const char *host, uint64_t cpus, uint64_t vcpus, Demand demand, Error *why) {
        if (cpus == 0 || vcpus <= cpus ||
            demand_peak(demand) <= agent->settings->overload_cpu_share * (double) cpus)
                return REFUSAL_NONE;
        return refuse(why,
                      REFUSAL_NO_ROOM,
                      "%s has no CPU to spare: its guests would use %.1f of its %" PRIu64
                      " CPUs at their peaks.",
                      host,
                      demand_peak(demand),
                      cpus);
}

/* --- Ties --- */

static const char *key_of(bool apart, bool hard) {
        static const char *const keys[2][2] = { { "PreferWith", "KeepWith" },
                                                { "PreferApart", "KeepApart" } };

        return keys[apart][hard];
}

static Refusal
check_apart(const VmSettings *settings, const char *host, const GPtrArray *affinity, bool hard, Error *why) {
        LIST_FOREACH(const AffinityRule, rule, settings->affinity) {
                const AffinityRule *there = rule->apart ? affinity_find(affinity, rule->group, true) : NULL;

                if (there && (rule->hard || there->hard) == hard)
                        return refuse(why,
                                      REFUSAL_RULE,
                                      "%s has or expects another VM with %s=%s.",
                                      host,
                                      key_of(true, hard),
                                      rule->group);
        }
        return REFUSAL_NONE;
}

static const Peer *heading_of(const Agent *agent, const Vm *vm, Reason reason) {
        if (vm->move && !vm->move->incoming && vm->move->state != MOVE_DONE)
                return agent_peer(agent, vm->move->peer);
        return reason == REASON_CONSOLIDATE ? planner_heading(vm) : vm->heading;
}

static const Peer *peer_holding(const Agent *agent, const char *group) {
        LIST_FOREACH(const Peer, peer, agent->peers)
                if (affinity_find(profile_of(peer)->affinity, group, false) && !profile_of(peer)->draining)
                        return peer;
        return NULL;
}

/* A VM follows the others of its group. The first to go needs room for all. */
static Refusal check_with(const Agent *agent,
                          const Vm *vm,
                          const AffinityRule *rule,
                          const Peer *target,
                          Reason reason,
                          Error *why) {
        const Peer *theirs = NULL;
        Resources size = { 0 };

        LIST_FOREACH(const Vm, other, agent->vms)
                if (affinity_find(other->settings->affinity, rule->group, false)) {
                        size = resources_add(size, other->life.size);
                        if (other != vm && !theirs)
                                theirs = heading_of(agent, other, reason);
                }
        if (!theirs)
                theirs = affinity_find(profile_of(target)->affinity, rule->group, false)
                                 ? target
                                 : peer_holding(agent, rule->group);
        if (theirs == target)
                return REFUSAL_NONE;
        if (theirs)
                return refuse(why,
                              REFUSAL_RULE,
                              "The other VMs with %s=%s are on %s, or bound there.",
                              key_of(false, rule->hard),
                              rule->group,
                              theirs->name);

        HostStatus status = host_status(agent, target);
        if (status.state == HOST_UNKNOWN || resources_fit(resources_add(status.used, size), status.room))
                return REFUSAL_NONE;
        return refuse(why,
                      REFUSAL_NO_ROOM,
                      "%s has no room for all the VMs with %s=%s.",
                      target->name,
                      key_of(false, rule->hard),
                      rule->group);
}

static Refusal
check_ties(const Agent *agent, const Vm *vm, const Peer *target, Reason reason, bool hard, Error *why) {
        if (list_length(vm->settings->affinity) == 0)
                return REFUSAL_NONE;

        Refusal refusal = check_apart(vm->settings, target->name, profile_of(target)->affinity, hard, why);
        LIST_FOREACH(const Vm, other, agent->vms)
                if (refusal == REFUSAL_NONE && other != vm && heading_of(agent, other, reason) == target)
                        refusal = check_apart(
                                vm->settings, target->name, other->settings->affinity, hard, why);
        LIST_FOREACH(const AffinityRule, rule, vm->settings->affinity)
                if (refusal == REFUSAL_NONE && !rule->apart && rule->hard == hard)
                        refusal = check_with(agent, vm, rule, target, reason, why);
        return refusal;
}

static bool are_tied(const Vm *a, const Vm *b, bool soft_too) {
        LIST_FOREACH(const AffinityRule, rule, a->settings->affinity) {
                const AffinityRule *its =
                        rule->apart ? NULL : affinity_find(b->settings->affinity, rule->group, false);

                if (its && (soft_too || rule->hard || its->hard))
                        return true;
        }
        return false;
}

GPtrArray *rules_party(const Agent *agent, const Vm *vm, bool soft_too) {
        GPtrArray *party = g_ptr_array_new();

        g_ptr_array_add(party, (void *) vm);
        for (guint i = 0; list_length(vm->settings->affinity) > 0 && i < party->len; i++)
                LIST_FOREACH(Vm, other, agent->vms)
                        if (are_tied(party->pdata[i], other, soft_too) &&
                            !g_ptr_array_find(party, other, NULL))
                                g_ptr_array_add(party, other);
        return party;
}

/* --- The source's view of a target --- */

static Refusal
check_demand(const Agent *agent, const Vm *vm, const Peer *target, Reason reason, Error *why) {
        const Profile *profile = profile_of(target);

        if (profile->overloaded)
                return refuse(why, REFUSAL_NO_ROOM, "%s is overloaded.", target->name);
        if (profile->cpus == 0)
                return REFUSAL_NONE;

        Demand demand = demand_sum(profile->demand, vm->demand);
        uint64_t vcpus = host_status(agent, target).used.vcpus + vm->life.size.vcpus;
        LIST_FOREACH(const Vm, other, agent->vms)
                if (other != vm && !other->move && heading_of(agent, other, reason) == target) {
                        demand = demand_sum(demand, other->demand);
                        vcpus += other->life.size.vcpus;
                }
        return check_cpus(agent, target->name, profile->cpus, vcpus, demand, why);
}

static bool yields_to_soft_rules(Reason reason) {
        return reason == REASON_CONSOLIDATE || reason == REASON_BALANCE || reason == REASON_RETURN;
}

Refusal rules_prefer(const Agent *agent, const Vm *vm, const Peer *target, Reason reason, Error *why) {
        return check_ties(agent, vm, target, reason, false, why);
}

Refusal rules_enter(const Agent *agent, const Vm *vm, const Peer *target, Reason reason, Error *why) {
        Refusal refusal = check_labels(vm->settings, target->name, profile_of(target)->labels, why);

        if (refusal == REFUSAL_NONE)
                refusal = check_ties(agent, vm, target, reason, true, why);
        if (refusal == REFUSAL_NONE && yields_to_soft_rules(reason))
                refusal = rules_prefer(agent, vm, target, reason, why);
        return refusal == REFUSAL_NONE ? check_demand(agent, vm, target, reason, why) : refusal;
}

/* --- The target's own --- */

/* Otherwise two halves of a group could change places. */
static Refusal check_group_stays(const Agent *agent, const VmSettings *settings, Error *why) {
        LIST_FOREACH(const AffinityRule, rule, settings->affinity)
                LIST_FOREACH(const Vm, vm, agent->vms)
                        if (!rule->apart && affinity_find(vm->settings->affinity, rule->group, false) &&
                            vm->move && !vm->move->incoming)
                                return refuse(why,
                                              REFUSAL_BUSY,
                                              "Its own VMs of the group %s are leaving.",
                                              rule->group);
        return REFUSAL_NONE;
}

uint64_t huge_page_bytes_of(const GPtrArray *needs, Resources size) {
        uint64_t bytes = 0;

        LIST_FOREACH(const Need, need, needs)
                if (need_kind(need) == NEED_HUGE_PAGES)
                        bytes += MIN(g_ascii_strtoull(strempty(need->value), NULL, 10),
                                     size.memory_bytes - bytes);
        return bytes;
}

typedef struct MemoryUse {
        uint64_t ordinary_bytes;
        uint64_t huge_bytes;
} MemoryUse;

static void add_memory(MemoryUse *use, const GPtrArray *needs, Resources size) {
        uint64_t huge_bytes = huge_page_bytes_of(needs, size);

        use->huge_bytes += huge_bytes;
        use->ordinary_bytes += size.memory_bytes - huge_bytes;
}

/* A host's room counts its huge pages, but an ordinary VM can't use those, nor a huge-page VM anything else.
 * Whether pages of the right size are free is for the pre-flight to say, which can't see bookings. */
static Refusal check_kind_of_memory(const Agent *agent, const Move *move, Error *why) {
        uint64_t huge_room = agent->host.huge_page_bytes, ordinary_room = agent_ordinary_memory_bytes(agent);
        MemoryUse wanted = { 0 }, taken = { 0 };

        if (huge_room == 0)
                return REFUSAL_NONE;

        add_memory(&wanted, move->offer->manifest->needs, move->offer->manifest->size);
        LIST_FOREACH(const Move, other, agent->moves)
                if (other != move && move_is_booking(agent, other))
                        add_memory(&taken, other->offer->manifest->needs, other->offer->manifest->size);
        bool huge_booked = taken.huge_bytes > 0;
        LIST_FOREACH(const Vm, vm, agent->vms)
                add_memory(&taken, vm->info->needs, vm->info->size);

        uint64_t ordinary_left = ordinary_room - MIN(ordinary_room, taken.ordinary_bytes);
        if (wanted.ordinary_bytes > ordinary_left)
                return refuse(why,
                              REFUSAL_NO_ROOM,
                              "It has room for %s beside its %s of huge pages, and the VM needs %s of "
                              "ordinary memory.",
                              FORMAT_SIZE(ordinary_left),
                              FORMAT_SIZE(huge_room),
                              FORMAT_SIZE(wanted.ordinary_bytes));

        uint64_t huge_left = huge_room - MIN(huge_room, taken.huge_bytes);
        if (huge_booked && wanted.huge_bytes > huge_left)
                return refuse(
                        why,
                        REFUSAL_NO_ROOM,
                        "It has %s of huge pages that are neither used nor booked, and the VM needs %s.",
                        FORMAT_SIZE(huge_left),
                        FORMAT_SIZE(wanted.huge_bytes));
        return REFUSAL_NONE;
}

Refusal rules_admit(const Agent *agent, const Move *move, Error *why) {
        const Offer *offer = move->offer;
        _cleanup_list_ GPtrArray *affinity = profile_ties(agent, move);

        /* The source may not know of the other copy. */
        if (duplicates_check(agent, move->vm_id, why) != REFUSAL_NONE)
                return REFUSAL_DUPLICATE;
        if (drain_in_maintenance(agent))
                return refuse(why, REFUSAL_NOT_TAKING, "It is in maintenance.");
        if (overload_is_sustained(agent))
                return refuse(why, REFUSAL_NO_ROOM, "It is overloaded.");

        /* Hosts that level their load would otherwise all pick the emptiest at once. */
        if (offer->reason == REASON_BALANCE)
                LIST_FOREACH(const Move, other, agent->moves)
                        if (other->state >= MOVE_BOOKED && other->state != MOVE_DONE &&
                            !streq(other->peer, move->peer))
                                return refuse(why, REFUSAL_BUSY, "It expects a VM from another host.");

        Refusal refusal = check_labels(offer->settings, agent->name, agent->settings->labels, why);
        if (refusal == REFUSAL_NONE)
                refusal = check_apart(offer->settings, agent->name, affinity, true, why);
        if (refusal == REFUSAL_NONE && yields_to_soft_rules(offer->reason))
                refusal = check_apart(offer->settings, agent->name, affinity, false, why);
        if (refusal == REFUSAL_NONE)
                refusal = check_group_stays(agent, offer->settings, why);
        if (refusal == REFUSAL_NONE)
                refusal = check_kind_of_memory(agent, move, why);
        if (refusal != REFUSAL_NONE)
                return refusal;

        uint64_t vcpus = agent->used.vcpus + agent->booked.vcpus +
                         (move->state == MOVE_BOOKED ? 0 : offer->manifest->size.vcpus);
        Demand demand =
                demand_sum(profile_demand(agent, move), demand_within(offer->demand, offer->manifest->size));
        return check_cpus(agent, agent->name, agent->host.cpus, vcpus, demand, why);
}

/* --- A VM that is yet to be started --- */

Refusal
rules_welcome(const Agent *agent, const VmSettings *settings, const Peer *peer, bool hard, Error *why) {
        _cleanup_list_ GPtrArray *own = profile_ties(agent, NULL);
        const GPtrArray *affinity = peer ? profile_of(peer)->affinity : own;
        const char *host = peer ? peer->name : agent->name;

        if (!hard && (peer ? profile_of(peer)->overloaded : overload_is_sustained(agent)))
                return refuse(why, REFUSAL_NO_ROOM, "%s is overloaded.", host);

        Refusal refusal =
                check_labels(settings, host, peer ? profile_of(peer)->labels : agent->settings->labels, why);
        if (refusal != REFUSAL_NONE)
                return refusal;

        LIST_FOREACH(const AffinityRule, rule, settings->affinity) {
                if (rule->apart || rule->hard != hard || affinity_find(affinity, rule->group, false))
                        continue;

                const Peer *theirs = peer_holding(agent, rule->group);
                if (theirs || (affinity_find(own, rule->group, false) && !drain_in_maintenance(agent)))
                        return refuse(why,
                                      REFUSAL_RULE,
                                      "The other VMs with %s=%s are on %s.",
                                      key_of(false, hard),
                                      rule->group,
                                      theirs ? theirs->name : agent->name);
        }
        return check_apart(settings, host, affinity, hard, why);
}

/* --- Broken rules --- */

static Violation
breach_of_tie(const Agent *agent, const Vm *vm, const AffinityRule *rule, bool hard, Error *what) {
        const Peer *peer = rule->apart || rule->hard != hard ? NULL : peer_holding(agent, rule->group);

        if (peer)
                return error_set(what,
                                 ((Violation){ true, hard, rule->group }),
                                 "%s has %s=%s, and others of that group are on %s.",
                                 vm->life.name,
                                 key_of(false, hard),
                                 rule->group,
                                 peer->name);

        LIST_FOREACH(const Vm, other, agent->vms) {
                const AffinityRule *its =
                        rule->apart && other != vm
                                ? affinity_find(other->settings->affinity, rule->group, true)
                                : NULL;

                if (its && (rule->hard || its->hard) == hard)
                        return error_set(what,
                                         ((Violation){ true, hard }),
                                         "%s and %s share a host, against %s=%s.",
                                         vm->life.name,
                                         other->life.name,
                                         key_of(true, hard),
                                         rule->group);
        }
        return (Violation){ 0 };
}

Violation rules_violation(const Agent *agent, const Vm *vm, Error *what) {
        Violation breach = { 0 };

        if (!is_allowed_on(vm->settings, agent->name, agent->settings->labels))
                return error_set(what,
                                 ((Violation){ true, true }),
                                 "%s has Hosts=%s, and %s has no such name or label.",
                                 vm->life.name,
                                 vm->settings->hosts,
                                 agent->name);

        for (int hard = 1; hard >= 0; hard--)
                LIST_FOREACH(const AffinityRule, rule, vm->settings->affinity)
                        if (!breach.broken)
                                breach = breach_of_tie(agent, vm, rule, hard, what);
        return breach;
}

bool rules_lack_spare(const Agent *agent, Error *what) {
        Resources spare = { 0 };

        if (agent->settings->spare_hosts == 0)
                return false;

        LIST_FOREACH(const Peer, peer, agent->peers) {
                HostStatus status = host_status(agent, peer);

                if (status.state != HOST_UNKNOWN && status.state != HOST_MAINTENANCE)
                        spare = resources_add(spare, resources_sub(status.room, status.used));
        }

        /* The other hosts that may be lost are taken to be like this one. */
        Resources wanted = agent->used;
        for (uint32_t i = 1; i < agent->settings->spare_hosts; i++)
                wanted = resources_add(wanted, agent->room);
        if (resources_fit(wanted, spare))
                return false;
        return error_set(what,
                         true,
                         "SpareHosts=%" PRIu32 " needs %" PRIu64
                         " vCPUs and %s free on the other hosts, which have %" PRIu64 " and %s.",
                         agent->settings->spare_hosts,
                         wanted.vcpus,
                         FORMAT_SIZE(wanted.memory_bytes),
                         spare.vcpus,
                         FORMAT_SIZE(spare.memory_bytes));
}
