/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* Checks affinity rules, for a move, an offer, a new VM, or a VM where it is. */

#include "policy/rules/affinity.h"

#include "policy/host/annotations.h"
#include "policy/host/room.h"

const AffinityRule *affinity_find(const GPtrArray *affinity, const char *group, bool apart) {
        LIST_FOREACH(const AffinityRule, rule, affinity)
                if (rule->apart == apart && streq(rule->group, group))
                        return rule;
        return NULL;
}

/* Peers' bookings can bring tens of thousands of groups, so the list has an index. */
typedef struct AffinitySums {
        GPtrArray *affinity;
        GHashTable *index[2]; /* by `apart`, then by group; NULL until needed */
} AffinitySums;

static void count_rules(AffinitySums *sums, const VmSettings *settings) {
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

/* A VM that "larsctl start" has started paused may only be passing through, so no other makes way for it or
 * follows it. */
static bool binds_others(const Agent *agent, const Vm *vm) {
        return list_length(vm->settings->affinity) > 0 && !annotations_being_started(agent, vm->life.vm_id);
}

GPtrArray *affinity_of_host(const Agent *agent, const Move *except) {
        AffinitySums sums = { 0 };

        LIST_FOREACH(const Vm, vm, agent->vms)
                if (binds_others(agent, vm))
                        count_rules(&sums, vm->settings);
        LIST_FOREACH(const Move, move, agent->moves)
                if (move != except && move_is_booking(agent, move))
                        count_rules(&sums, move->offer->settings);

        LIST_FOREACH(const HeldRoom, held, agent->held_room)
                if (held->vm && held->size.vcpus > 0)
                        count_rules(&sums, held->vm);

        for (size_t i = 0; i < ELEMENTSOF(sums.index); i++)
                g_clear_pointer(&sums.index[i], g_hash_table_unref);
        return sums.affinity;
}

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

const Peer *destination_of(const Agent *agent, const Destination *destination, const Vm *vm) {
        if (vm->move && !vm->move->incoming && vm->move->state != MOVE_DONE)
                return agent_peer(agent, vm->move->peer);
        return destination->assignments ? g_hash_table_lookup(destination->assignments, vm) : NULL;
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
                          const Destination *destination,
                          Error *why) {
        const Peer *target = destination->peer, *theirs = NULL;
        Resources size = { 0 };

        LIST_FOREACH(const Vm, other, agent->vms)
                if (affinity_find(other->settings->affinity, rule->group, false)) {
                        size = resources_add(size, other->life.size);
                        if (other != vm && !theirs)
                                theirs = destination_of(agent, destination, other);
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

        if (resources_fit(size, destination->free))
                return REFUSAL_NONE;
        return refuse(why,
                      REFUSAL_NO_ROOM,
                      "%s has no room for all the VMs with %s=%s.",
                      target->name,
                      key_of(false, rule->hard),
                      rule->group);
}

/* `other` is a VM of this host, or NULL. It counts only if it is going to the destination. */
static Refusal check_apart_from(const Agent *agent,
                                const Vm *vm,
                                const Vm *other,
                                const Destination *destination,
                                bool hard,
                                Error *why) {
        if (!other || other == vm || destination_of(agent, destination, other) != destination->peer)
                return REFUSAL_NONE;
        return check_apart(vm->settings, destination->peer->name, other->settings->affinity, hard, why);
}

Refusal affinity_check_move(
        const Agent *agent, const Vm *vm, const Destination *destination, bool hard, Error *why) {
        const Peer *target = destination->peer;

        if (list_length(vm->settings->affinity) == 0)
                return REFUSAL_NONE;

        Refusal refusal = check_apart(vm->settings, target->name, profile_of(target)->affinity, hard, why);
        LIST_FOREACH(const Vm, other, destination->planned)
                if (refusal == REFUSAL_NONE)
                        refusal = check_apart_from(agent, vm, other, destination, hard, why);
        LIST_FOREACH(const Move, move, agent->moves)
                if (refusal == REFUSAL_NONE && streq(move->peer, target->name))
                        refusal = check_apart_from(
                                agent, vm, agent_vm(agent, move->vm_id), destination, hard, why);
        LIST_FOREACH(const AffinityRule, rule, vm->settings->affinity)
                if (refusal == REFUSAL_NONE && !rule->apart && rule->hard == hard)
                        refusal = check_with(agent, vm, rule, destination, why);
        return refusal;
}

static bool share_a_rule(const Vm *a, const Vm *b, bool apart, bool soft_too) {
        LIST_FOREACH(const AffinityRule, rule, a->settings->affinity) {
                const AffinityRule *its = rule->apart == apart
                                                  ? affinity_find(b->settings->affinity, rule->group, apart)
                                                  : NULL;

                if (its && (soft_too || rule->hard || its->hard))
                        return true;
        }
        return false;
}

bool affinity_keeps_apart(const Vm *a, const Vm *b, bool soft_too) {
        return share_a_rule(a, b, true, soft_too);
}

GPtrArray *affinity_group_of(const Agent *agent, const Vm *vm, bool soft_too) {
        GPtrArray *vms = g_ptr_array_new();

        g_ptr_array_add(vms, (void *) vm);
        for (guint i = 0; list_length(vm->settings->affinity) > 0 && i < vms->len; i++)
                LIST_FOREACH(Vm, other, agent->vms)
                        if (share_a_rule(vms->pdata[i], other, false, soft_too) &&
                            !g_ptr_array_find(vms, other, NULL))
                                g_ptr_array_add(vms, other);
        return vms;
}

/* Without this check, the two halves of a split group could swap hosts. */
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

Refusal affinity_check_offer(const Agent *agent, const Move *move, Error *why) {
        const VmSettings *settings = move->offer->settings;
        _cleanup_list_ GPtrArray *affinity = affinity_of_host(agent, move);

        Refusal refusal = check_apart(settings, agent->name, affinity, true, why);
        if (refusal == REFUSAL_NONE && reason_info(move->reason)->keeps_soft_rules)
                refusal = check_apart(settings, agent->name, affinity, false, why);
        return refusal == REFUSAL_NONE ? check_group_stays(agent, settings, why) : refusal;
}

Refusal affinity_check_new_vm(
        const Agent *agent, const VmSettings *settings, const Peer *peer, bool hard, Error *why) {
        if (list_length(settings->affinity) == 0)
                return REFUSAL_NONE;

        _cleanup_list_ GPtrArray *own = affinity_of_host(agent, NULL);
        const GPtrArray *affinity = peer ? profile_of(peer)->affinity : own;
        const char *host = peer ? peer->name : agent->name;

        LIST_FOREACH(const AffinityRule, rule, settings->affinity) {
                if (rule->apart || rule->hard != hard || affinity_find(affinity, rule->group, false))
                        continue;

                const Peer *theirs = peer_holding(agent, rule->group);
                if (theirs || (affinity_find(own, rule->group, false) && !agent->status.maintenance))
                        return refuse(why,
                                      REFUSAL_RULE,
                                      "The other VMs with %s=%s are on %s.",
                                      key_of(false, hard),
                                      rule->group,
                                      theirs ? theirs->name : agent->name);
        }
        return check_apart(settings, host, affinity, hard, why);
}

static Violation
violation_of_rule(const Agent *agent, const Vm *vm, const AffinityRule *rule, bool hard, Error *what) {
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

                if (its && (rule->hard || its->hard) == hard && binds_others(agent, other))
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

Violation affinity_violation(const Agent *agent, const Vm *vm, Error *what) {
        Violation violation = { 0 };

        if (!binds_others(agent, vm))
                return violation;
        for (int hard = 1; hard >= 0; hard--)
                LIST_FOREACH(const AffinityRule, rule, vm->settings->affinity)
                        if (!violation.broken)
                                violation = violation_of_rule(agent, vm, rule, hard, what);
        return violation;
}
