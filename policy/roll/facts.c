/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* Describes this host for the planner of a roll. */

#include "policy/roll/facts.h"

#include "base/alloc.h"
#include "policy/host/annotations.h"
#include "policy/lifetime/lifetimes.h"
#include "policy/rules/estimate.h"
#include "policy/rules/limits.h"

DEFINE_SCHEMA(roll_vm_schema,
              RollVm,
              STRING_FIELD("Id", RollVm, id),
              STRING_FIELD("Name", RollVm, name),
              STRING_FIELD("Home", RollVm, home),
              STRUCT_FIELD("Size", RollVm, size, resources_schema),
              STRUCT_FIELD("Demand", RollVm, demand, demand_schema),
              STRING_FIELD("Hosts", RollVm, hosts),
              LIST_FIELD("Affinity", RollVm, affinity, affinity_rule_schema),
              BOOL_FIELD("HasFallback", RollVm, has_fallback),
              BOOL_FIELD("PausedWithDisks", RollVm, paused_with_disks),
              U64_FIELD("MoveUSec", RollVm, move_usec),
              DOUBLE_FIELD("EndChance", RollVm, end_chance),
              U64_FIELD("RemainingUSec", RollVm, remaining_usec));

DEFINE_SCHEMA(roll_host_schema,
              RollHost,
              STRING_FIELD("Name", RollHost, name),
              STRING_FIELD("Peers", RollHost, peers),
              STRING_FIELD("Labels", RollHost, labels),
              ENUM_FIELD("Goal", RollHost, goal, goal_names),
              U32_FIELD("SpareHosts", RollHost, spare_hosts),
              STRUCT_FIELD("Room", RollHost, room, resources_schema),
              U64_FIELD("CPUs", RollHost, cpus),
              U64_FIELD("QEMUMajor", RollHost, qemu_major),
              BOOL_FIELD("Maintenance", RollHost, maintenance),
              BOOL_FIELD("RemoteChanges", RollHost, remote_changes),
              STRING_FIELD("Obstacle", RollHost, obstacle),
              LIST_FIELD("VMs", RollHost, vms, roll_vm_schema));

static RollVm *facts_of_vm(const Agent *agent, const Vm *vm, usec_t now_usec) {
        RollVm *facts = record_new(&roll_vm_schema);
        usec_t end_usec = vm->life.declared.end_usec;
        bool ends_ahead = end_usec > now_usec && end_usec != USEC_INFINITY;
        Estimate estimate = { 0 };

        (void) estimate_cheapest(agent, vm, NULL, REASON_DRAIN, &estimate, NULL);
        *facts = (RollVm){
                .id = xstrdup(vm->life.vm_id),
                .name = xstrdup(vm->life.name),
                .home = xstrdup(annotations_of(agent, vm->life.vm_id)->home),
                .size = vm->life.size,
                .demand = vm->demand,
                .hosts = xstrdup(vm->settings->hosts),
                .affinity = list_copy(vm->settings->affinity),
                .has_fallback = vm->settings->drain_fallback != DRAIN_FALLBACK_NONE,
                .paused_with_disks = vm->info->paused && vm->info->has_disks,
                .move_usec = estimate.duration_usec,
                .end_chance = 1 - lifetime_survival(agent, vm, now_usec, USEC_PER_HOUR),
                .remaining_usec = ends_ahead ? lifetime_remaining(agent, vm, now_usec, 0.5) : 0,
        };
        return facts;
}

RollHost *roll_facts(const Agent *agent, usec_t now_usec) {
        RollHost *facts = record_new(&roll_host_schema);
        GString *peers = g_string_new(NULL);
        Error why;

        LIST_FOREACH(const Peer, peer, agent->peers)
                if (peer->up)
                        g_string_append_printf(peers, "%s%s", peers->len > 0 ? " " : "", peer->name);

        *facts = (RollHost){
                .name = xstrdup(agent->name),
                .peers = g_string_free(peers, false),
                .labels = xstrdup(agent->settings->labels),
                .goal = agent->settings->goal,
                .spare_hosts = agent->settings->spare_hosts,
                .room = resources_sub(agent->room, agent->booked),
                .cpus = agent->sent_profile ? agent->sent_profile->cpus : 0,
                .qemu_major = agent->host.qemu_major,
                .maintenance = agent->status.maintenance,
                .remote_changes = agent->settings->remote_changes,
                .obstacle = limits_check_host(agent, &why) == REFUSAL_NONE ? NULL : xstrdup(why.message),
        };
        LIST_FOREACH(const Vm, vm, agent->vms)
                list_append(&facts->vms, facts_of_vm(agent, vm, now_usec));
        return facts;
}

RollHost *roll_facts_of_empty_host(void) {
        RollHost *facts = record_new(&roll_host_schema);

        facts->remote_changes = true;
        return facts;
}
