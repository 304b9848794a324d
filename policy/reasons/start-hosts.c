/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* Ranks the hosts for the start of a dormant VM, and collects their refusals. */

#include "policy/reasons/start-hosts.h"

#include <inttypes.h>

#include "base/alloc.h"
#include "base/words.h"
#include "policy/fleet/targets.h"
#include "policy/host/room.h"
#include "policy/reasons/placement.h"
#include "policy/rules/rules.h"

/* More would only bury the others. */
#define REFUSALS_SHOWN_MAX 8

void start_hosts_done(StartHosts *hosts) {
        g_queue_clear_full(&hosts->names, free);
        if (hosts->refusals)
                g_string_free(TAKE_PTR(hosts->refusals), true);
}

static void note_refusal(StartHosts *hosts, const char *name, const char *why) {
        if (!hosts->refusals)
                hosts->refusals = g_string_new(NULL);
        if (hosts->n_refused++ < REFUSALS_SHOWN_MAX)
                g_string_append_printf(hosts->refusals, " [%s] %s", name, why);
}

void start_hosts_refuse(StartHosts *hosts, const char *why) {
        _cleanup_free_ char *name = g_queue_pop_head(&hosts->names);

        note_refusal(hosts, name, why);
}

void start_hosts_postpone(StartHosts *hosts) {
        g_queue_push_tail(&hosts->names, g_queue_pop_head(&hosts->names));
}

char *start_hosts_explain(const StartHosts *hosts) {
        const char *refusals = hosts->refusals ? hosts->refusals->str : "";

        if (hosts->n_refused > REFUSALS_SHOWN_MAX)
                return xasprintf("No host can run it.%s %u more hosts were ruled out.",
                                 refusals,
                                 hosts->n_refused - REFUSALS_SHOWN_MAX);
        return xasprintf(
                "%s%s", hosts->n_refused > 1 ? "No host can run it." : "It can't run there.", refusals);
}

static Refusal check_own_room(const Agent *agent, Resources free, Resources size, Error *why) {
        Refusal refusal = targets_check_own_host(agent, why);

        if (refusal != REFUSAL_NONE || resources_fit(size, free))
                return refusal;
        return refuse(why,
                      REFUSAL_NO_ROOM,
                      "It has room for only %s and %s.",
                      FORMAT_QUANTITY(free.vcpus, "vCPU"),
                      FORMAT_SIZE(free.memory_bytes));
}

Refusal start_hosts_check_own(const Agent *agent, const Vm *vm, Error *why) {
        /* The VM may not have left the list of dormant ones yet. */
        Resources room = resources_add(agent->room, room_kept_for(agent, vm->life.vm_id));
        Resources others = resources_sub(resources_add(agent->used, agent->booked), vm->life.size);

        Refusal refusal = check_own_room(agent, resources_sub(room, others), vm->life.size, why);
        return refusal == REFUSAL_NONE ? rules_check_new_vm(agent, vm->settings, NULL, true, why) : refusal;
}

static Refusal check_host(Plan *plan, const Peer *peer, const Vm *vm, Error *why) {
        Refusal refusal = peer ? plan_check_host(plan, peer, vm->life.size, why)
                               : check_own_room(plan->agent, plan_own_host(plan)->free, vm->life.size, why);

        return refusal == REFUSAL_NONE ? rules_check_new_vm(plan->agent, vm->settings, peer, true, why)
                                       : refusal;
}

static void
explain_if_unfit(StartHosts *hosts, Plan *plan, const Peer *peer, const Vm *vm, const char *wish) {
        const char *name = peer ? peer->name : plan->agent->name;
        Error why;

        Refusal refusal = wish && !streq(wish, name) ? REFUSAL_NONE : check_host(plan, peer, vm, &why);
        if (refusal != REFUSAL_NONE)
                note_refusal(hosts, name, why.message);
        hosts->lacks_room |= refusal == REFUSAL_NO_ROOM;
}

void start_hosts_rank(
        StartHosts *hosts, const Agent *agent, const Vm *stand_in, const char *wish, bool costly) {
        _cleanup_plan_ Plan *plan = plan_for_new_vm(agent);

        plan->own_summary.room =
                resources_add(plan->own_summary.room, room_kept_for(agent, stand_in->life.vm_id));
        plan_reset(plan);

        g_autoptr(GPtrArray) ranked = placement_rank_for_start(plan, stand_in, costly);
        LIST_FOREACH(const char, name, ranked)
                if (!wish || streq(wish, name))
                        g_queue_push_tail(&hosts->names, xstrdup(name));

        explain_if_unfit(hosts, plan, NULL, stand_in, wish);
        LIST_FOREACH(const Peer, peer, agent->peers)
                explain_if_unfit(hosts, plan, peer, stand_in, wish);
}
