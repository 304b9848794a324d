/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* Makes stand-ins for the agents of a fleet from their facts, and has the selector drain them. */

#include "policy/roll/model.h"

#include "base/alloc.h"
#include "policy/fleet/search.h"
#include "policy/fleet/spare-hosts.h"
#include "policy/fleet/summaries.h"
#include "policy/reasons/score.h"
#include "policy/rules/affinity.h"

/* --- Hosts and their VMs --- */

static void model_vm_free(void *pointer) {
        ModelVm *vm = pointer;

        record_unref(vm->vm.info);
        record_unref(vm->vm.settings);
        free(vm);
}

static void model_host_free(void *pointer) {
        ModelHost *host = pointer;

        g_ptr_array_unref(host->vms);
        g_ptr_array_unref(host->neighbours);
        record_unref(host->peer.profile);
        record_unref(host->summary);
        free(host);
}

static void put(ModelVm *vm, ModelHost *host) {
        if (vm->host == host)
                return;
        if (vm->host) {
                g_ptr_array_remove(vm->host->vms, vm);
                record_assign(&vm->host->summary, NULL);
        }
        vm->host = host;
        g_ptr_array_add(host->vms, vm);
        record_assign(&host->summary, NULL);
}

static void add_vm(FleetModel *model, ModelHost *host, const RollVm *facts) {
        ModelVm *vm = new0(ModelVm, 1);

        *vm = (ModelVm){ { .info = record_new(&vm_info_schema),
                           .settings = record_new(&vm_settings_schema),
                           .life = { .vm_id = (char *) strempty(facts->id),
                                     .name = (char *) strempty(facts->name),
                                     .size = facts->size },
                           .demand = demand_within(facts->demand, facts->size) },
                         facts,
                         .origin = host };
        vm->vm.settings->hosts = xstrdup(facts->hosts);
        vm->vm.settings->affinity = list_copy(facts->affinity);
        g_ptr_array_add(model->vms, vm);
        put(vm, host);
}

static void add_host(FleetModel *model, const RollHost *facts) {
        ModelHost *host = new0(ModelHost, 1);

        *host = (ModelHost){ facts,
                             roll_turn(model->roll, strempty(facts->name)),
                             g_ptr_array_new(),
                             g_ptr_array_new(),
                             { (char *) strempty(facts->name), model->hosts->len, .up = true } };
        g_ptr_array_add(model->hosts, host);
        LIST_FOREACH(const RollVm, vm, facts->vms)
                add_vm(model, host, vm);
}

ModelHost *model_host(const FleetModel *model, const char *name) {
        LIST_FOREACH(ModelHost, host, model->hosts)
                if (g_ascii_strcasecmp(host->peer.name, name) == 0)
                        return host;
        return NULL;
}

static void find_neighbours(const FleetModel *model, ModelHost *host) {
        g_auto(GStrv) names = g_strsplit(strempty(host->facts->peers), " ", -1);

        for (char **name = names; *name; name++) {
                ModelHost *neighbour = model_host(model, *name);

                if (neighbour && neighbour != host && !g_ptr_array_find(host->neighbours, neighbour, NULL))
                        g_ptr_array_add(host->neighbours, neighbour);
        }
}

FleetModel *model_new(const Roll *roll, const GPtrArray *hosts) {
        FleetModel *model = new0(FleetModel, 1);

        *model = (FleetModel){ roll_copy(roll),
                               g_ptr_array_new_with_free_func(model_host_free),
                               g_ptr_array_new_with_free_func(model_vm_free),
                               settings_new(),
                               g_hash_table_new(g_str_hash, g_str_equal) };
        model->roll->state = ROLL_RUNNING;
        LIST_FOREACH(const RollHost, facts, hosts)
                add_host(model, facts);
        LIST_FOREACH(ModelHost, host, model->hosts) {
                host->reopens = host->turn && turn_is_open(host->turn->stage);
                if (host->reopens)
                        host->turn->stage = TURN_DONE;
                find_neighbours(model, host);
        }
        return model;
}

void model_free(FleetModel *model) {
        record_unref(model->roll);
        g_ptr_array_unref(model->hosts);
        g_ptr_array_unref(model->vms);
        record_unref(model->settings);
        g_hash_table_unref(model->no_annotations);
        free(model);
}

bool model_is_one_way(const ModelVm *vm) {
        uint64_t major = vm->host->facts->qemu_major;

        return vm->facts->paused_with_disks && major > 0 && major < TOLERANT_QEMU_MAJOR;
}

void model_strand(FleetModel *model) {
        LIST_FOREACH(ModelVm, vm, model->vms)
                if (vm->host != vm->origin && model_is_one_way(vm)) {
                        vm->origin = vm->host;
                        vm->stranded = vm->stays = true;
                }
}

void model_recall(FleetModel *model) {
        LIST_FOREACH(ModelVm, vm, model->vms) {
                ModelHost *home = model_host(model, strempty(vm->facts->home));

                if (home && home->reopens && !model_is_one_way(vm))
                        put(vm, home);
        }
        model_commit(model);
}

void model_commit(FleetModel *model) {
        LIST_FOREACH(ModelVm, vm, model->vms)
                vm->origin = vm->host;
}

void model_revert(FleetModel *model) {
        LIST_FOREACH(ModelVm, vm, model->vms)
                put(vm, vm->origin);
}

/* --- What an agent would see --- */

/* Brings up to date what the host would have told its peers. */
static void publish(const FleetModel *model, ModelHost *host) {
        const Agent agent = { .vms = host->vms, .annotations_by_id = model->no_annotations };
        const RollHost *facts = host->facts;
        bool in_turn = host->turn && turn_is_open(host->turn->stage);

        if (!host->summary) {
                host->summary = record_new(&summary_schema);
                *host->summary = (Summary){ .room = facts->room,
                                            .used = vms_size(host->vms),
                                            .vm_sizes = summary_own_vm_sizes(&agent) };

                record_unref(host->peer.profile);
                host->peer.profile = record_new(&profile_schema);
                *host->peer.profile = (Profile){ .labels = xstrdup(facts->labels),
                                                 .affinity = affinity_of_host(&agent, NULL),
                                                 .cpus = facts->cpus,
                                                 .demand = vms_demand(host->vms) };
        }
        host->peer.profile->draining = in_turn;
        host->summary->state =
                in_turn || (!host->reopens && (facts->maintenance || !isempty(facts->obstacle)))
                        ? HOST_MAINTENANCE
                        : HOST_OPEN;
}

/* It has only what a plan_for_loss() reads. */
static Agent stand_in_for(FleetModel *model, const ModelHost *host) {
        Agent agent = { .name = host->peer.name,
                        .settings = model->settings,
                        .peers = g_ptr_array_new(),
                        .vms = host->vms,
                        .annotations_by_id = model->no_annotations,
                        .summaries = g_array_new(false, false, sizeof(PeerSummary)),
                        .roll = model->roll };

        model->settings->goal = host->facts->goal;
        LIST_FOREACH(ModelHost, neighbour, host->neighbours) {
                publish(model, neighbour);

                PeerSummary known = { &neighbour->peer, neighbour->peer.name, neighbour->summary };
                g_array_append_val(agent.summaries, known);
                g_ptr_array_add(agent.peers, &neighbour->peer);
                neighbour->peer.summary_slot = agent.summaries->len;
        }
        return agent;
}

static void stand_in_done(Agent *agent) {
        list_clear(&agent->peers);
        g_array_unref(agent->summaries);
}

void model_drain(FleetModel *model, ModelHost *host, DepartureHandler handler, void *userdata) {
        _cleanup_(stand_in_done) Agent agent = stand_in_for(model, host);
        _cleanup_plan_ Plan *plan = plan_for_loss(&agent);
        g_autofree SearchEntry *entries = g_new0(SearchEntry, host->vms->len + 1);
        size_t n_entries = 0;

        LIST_FOREACH(const ModelVm, vm, host->vms)
                if (!vm->stays)
                        entries[n_entries++].vm = &vm->vm;
        (void) plan_search(plan, entries, n_entries, score_default, NULL, 0);

        for (const SearchEntry *entry = entries; entry < entries + n_entries; entry++) {
                ModelVm *vm = (ModelVm *) entry->vm;

                if (entry->choice.peer)
                        put(vm, model->hosts->pdata[entry->choice.peer->index]);
                handler(vm, entry->choice.peer ? NULL : entry->why.message, userdata);
        }
}

bool model_has_spares(FleetModel *model, const ModelHost *drained, uint32_t count) {
        _cleanup_(stand_in_done) Agent agent = stand_in_for(model, drained);
        _cleanup_plan_ Plan *plan = plan_for_loss(&agent);
        g_autoptr(GPtrArray) in_service = g_ptr_array_new();

        TARGET_FOREACH(target, plan)
                if (target->eligibility == ELIGIBLE)
                        g_ptr_array_add(in_service, target);
        return count == 0 ||
               (in_service->len > count &&
                !spare_hosts_find_unspared(in_service, count, (Resources){ UINT64_MAX, UINT64_MAX }));
}
