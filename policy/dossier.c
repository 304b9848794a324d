/* SPDX-License-Identifier: LGPL-2.1-or-later */
#include "policy/dossier.h"

#include <errno.h>

#include "base/alloc.h"
#include "policy/handover.h"
#include "policy/planner.h"
#include "policy/reasons/reasons.h"

#define REWRITE_USEC (5 * USEC_PER_SEC)
/* No host has a longer name. */
#define HOME_BYTES_MAX 255

DEFINE_NAMES(slumber_names,
             [SLUMBER_AWAKE] = "awake",
             [SLUMBER_FALLING] = "suspending",
             [SLUMBER_ASLEEP] = "suspended",
             [SLUMBER_WAKING] = "resuming",
             [SLUMBER_ROUSED] = "roused");

DEFINE_SCHEMA(cost_schema,
              Cost,
              STRING_FIELD("Name", Cost, name),
              U64_FIELD("AmountUSec", Cost, amount_usec),
              U64_FIELD("ExpiresUSec", Cost, expires_usec));

DEFINE_SCHEMA(dossier_schema,
              Dossier,
              STRING_FIELD("VMId", Dossier, vm_id),
              STRING_FIELD("Name", Dossier, name),
              STRUCT_FIELD("Size", Dossier, size, resources_schema),
              LIST_FIELD("Costs", Dossier, costs, cost_schema),
              U32_FIELD("Disturbances", Dossier, disturbances),
              U64_FIELD("DisturbedUSec", Dossier, disturbed_usec),
              STRING_FIELD("Home", Dossier, home),
              ENUM_FIELD("Slumber", Dossier, slumber, slumber_names),
              BOOL_FIELD("Saved", Dossier, saved),
              BOOL_FIELD("Preempted", Dossier, preempted),
              BOOL_FIELD("Paused", Dossier, paused),
              U32_FIELD("Priority", Dossier, priority));

void folder_free(void *pointer) {
        Folder *folder = pointer;

        record_unref(folder->dossier);
        free(folder->error);
        free(folder);
}

Folder *dossier_folder(const Agent *agent, const char *vm_id) {
        return g_hash_table_lookup(agent->folders_by_id, strempty(vm_id));
}

const Dossier *dossier_of(const Agent *agent, const char *vm_id) {
        static const Dossier empty = { 0 };
        const Folder *folder = dossier_folder(agent, vm_id);

        return folder ? folder->dossier : &empty;
}

Dossier *dossier_edit(const Agent *agent, const char *vm_id) {
        const Folder *folder = dossier_folder(agent, vm_id);
        const Vm *vm = agent_vm(agent, vm_id);
        Dossier *dossier = folder ? record_copy(folder->dossier) : record_new(&dossier_schema);

        set_string(&dossier->vm_id, vm_id);
        if (vm) {
                set_string(&dossier->name, vm->life.name);
                dossier->size = vm->life.size;
        }
        return dossier;
}

static Folder *file(Agent *agent, Dossier *dossier) {
        Folder *folder = dossier_folder(agent, dossier->vm_id);

        if (!folder) {
                folder = new0(Folder, 1);
                g_ptr_array_add(agent->folders, folder);
                g_hash_table_insert(agent->folders_by_id, xstrdup(strempty(dossier->vm_id)), folder);
        } else if (folder->dossier->slumber != dossier->slumber) {
                folder->answered = false;
                folder->retry_usec = 0;
        }
        record_unref(folder->dossier);
        folder->dossier = dossier;
        return folder;
}

/* Only putting a VM to sleep waits for the write. */
static void write_folder(Agent *agent, Folder *folder) {
        folder->durable = folder->dossier->slumber == SLUMBER_AWAKE;
        folder->token = folder->durable ? 0 : ++agent->last_token;
        actions_store(agent->actions,
                      TABLE_DOSSIERS,
                      folder->dossier->vm_id,
                      folder->dossier,
                      false,
                      folder->token);
}

void dossier_put(Agent *agent, Dossier *dossier) {
        write_folder(agent, file(agent, dossier));
        reasons_changed(agent);
        if (agent_vm(agent, dossier->vm_id))
                actions_notice(agent->actions, TOPIC_VM, dossier->vm_id, NULL);
}

void dossier_restore(Agent *agent, const Dossier *dossier) {
        if (!isempty(dossier->vm_id))
                file(agent, record_ref(dossier))->durable = true;
}

void dossier_stored(Agent *agent, uint64_t token, const char *error) {
        LIST_FOREACH(Folder, folder, agent->folders)
                if (token != 0 && folder->token == token) {
                        folder->token = 0;
                        folder->durable = !error;
                        if (error) {
                                set_string(&folder->error, error);
                                folder->retry_usec = agent->now_usec + REWRITE_USEC;
                        }
                        reasons_changed(agent);
                }
}

/* The copy has every cost that holds now, but for the one called `except`. */
static GPtrArray *current_costs(const Agent *agent, const Dossier *dossier, const char *except) {
        GPtrArray *costs = NULL;

        LIST_FOREACH(const Cost, cost, dossier->costs)
                if (cost->expires_usec > agent->now_usec && !streq(cost->name, except))
                        list_append(&costs, record_ref(cost));
        return costs;
}

static void replace_costs(Agent *agent, const char *vm_id, GPtrArray *costs) {
        Dossier *dossier = dossier_edit(agent, vm_id);

        list_clear(&dossier->costs);
        dossier->costs = costs;
        dossier_put(agent, dossier);
        planner_changed(agent, TRIGGER_VM_CHANGED, dossier->name);
}

static usec_t first_expiry_usec(const Dossier *dossier) {
        usec_t first_usec = USEC_INFINITY;

        LIST_FOREACH(const Cost, cost, dossier->costs)
                first_usec = MIN(first_usec, cost->expires_usec);
        return first_usec;
}

static bool is_wanted(const Agent *agent, const Dossier *dossier) {
        if (!agent->host_up || dossier->slumber != SLUMBER_AWAKE || agent_vm(agent, dossier->vm_id) ||
            agent_dormant(agent, dossier->vm_id) || handover_open_move(agent, dossier->vm_id))
                return true;

        LIST_FOREACH(const Life, life, agent->stopped)
                if (streq(life->vm_id, dossier->vm_id))
                        return true;
        return false;
}

usec_t dossiers_run(Agent *agent) {
        usec_t wake_usec = USEC_INFINITY;

        for (guint i = agent->folders->len; i-- > 0;) {
                Folder *folder = agent->folders->pdata[i];

                if (!is_wanted(agent, folder->dossier) && !folder->busy) {
                        actions_store(
                                agent->actions, TABLE_DOSSIERS, folder->dossier->vm_id, NULL, false, 0);
                        g_hash_table_remove(agent->folders_by_id, strempty(folder->dossier->vm_id));
                        g_ptr_array_remove_index(agent->folders, i);
                        continue;
                }

                if (first_expiry_usec(folder->dossier) <= agent->now_usec)
                        replace_costs(
                                agent, folder->dossier->vm_id, current_costs(agent, folder->dossier, NULL));
                wake_usec = MIN(wake_usec, first_expiry_usec(folder->dossier));

                if (!folder->durable && folder->token == 0 && folder->retry_usec <= agent->now_usec)
                        write_folder(agent, folder);
                else if (!folder->durable && folder->token == 0)
                        wake_usec = MIN(wake_usec, folder->retry_usec);
        }
        return wake_usec;
}

static Cost *cost_new(const char *name, usec_t amount_usec, usec_t expires_usec) {
        Cost *cost = record_new(&cost_schema);

        *cost = (Cost){ xstrdup(name),
                        amount_usec == COST_HOLD ? COST_HOLD : MIN(amount_usec, COST_MAX_USEC),
                        expires_usec };
        return cost;
}

static bool is_cost_name(const char *name) {
        return !isempty(name) && strlen(name) <= COST_NAME_MAX;
}

Dossier *dossier_pack(const Agent *agent, const char *vm_id) {
        Dossier *packed = dossier_edit(agent, vm_id);
        _cleanup_list_ GPtrArray *costs = TAKE_PTR(packed->costs);

        packed->disturbed_usec = usec_sub(agent->now_usec, packed->disturbed_usec);
        LIST_FOREACH(const Cost, cost, costs)
                list_append(&packed->costs,
                            cost_new(cost->name,
                                     cost->amount_usec,
                                     cost->expires_usec == USEC_INFINITY
                                             ? USEC_INFINITY
                                             : usec_sub(cost->expires_usec, agent->now_usec)));
        return packed;
}

Dossier *dossier_unpack(const Agent *agent, const Dossier *packed) {
        Dossier *dossier = record_copy(packed);

        /* The move names the VM. */
        set_string(&dossier->vm_id, NULL);
        set_string(&dossier->name, NULL);
        if (strlen(strempty(dossier->home)) > HOME_BYTES_MAX)
                set_string(&dossier->home, NULL);
        list_clear(&dossier->costs);
        dossier->disturbed_usec = usec_sub(agent->now_usec, packed->disturbed_usec);
        LIST_FOREACH(const Cost, cost, packed->costs)
                if (cost && is_cost_name(cost->name) && list_length(dossier->costs) < COSTS_PER_VM_MAX)
                        list_append(&dossier->costs,
                                    cost_new(cost->name,
                                             cost->amount_usec,
                                             usec_add(agent->now_usec, cost->expires_usec)));
        return dossier;
}

void dossier_arrived(Agent *agent, const Move *move) {
        Dossier *dossier = move->dossier ? record_copy(move->dossier) : record_new(&dossier_schema);

        set_string(&dossier->vm_id, move->vm_id);
        set_string(&dossier->name, move->vm_name);
        dossier->size = move->offer->parcel->size;
        dossier->disturbances += dossier->disturbances < UINT32_MAX;
        dossier->disturbed_usec = agent->now_usec;
        dossier->slumber = dossier->slumber == SLUMBER_ROUSED ? SLUMBER_FALLING : SLUMBER_AWAKE;
        dossier->saved = dossier->saved && dossier->slumber == SLUMBER_FALLING;
        if (move->reason == REASON_DRAIN)
                set_string(&dossier->home, move->peer);
        else if (move->reason == REASON_OPERATOR || streq(dossier->home, agent->name))
                set_string(&dossier->home, NULL);
        dossier_put(agent, dossier);
        dossier_folder(agent, move->vm_id)->saved_again = false;
}

int dossier_set_cost(Agent *agent,
                     const char *vm_id,
                     const char *name,
                     usec_t amount_usec,
                     usec_t for_usec,
                     Error *error) {
        const Dossier *dossier = dossier_of(agent, vm_id);
        const Vm *vm = agent_vm(agent, vm_id);
        const char *vm_name = vm ? vm->life.name : agent_dormant(agent, vm_id)->name;
        bool leaving = vm && vm->move && !vm->move->incoming && vm->move->state != MOVE_DONE;

        if (!is_cost_name(name))
                return error_set(
                        error, -EINVAL, "The name of a cost has from 1 to %d bytes.", COST_NAME_MAX);
        if (amount_usec == COST_HOLD && leaving && vm->move->started_usec > 0)
                return error_set(error, -EBUSY, "%s is being moved to %s.", vm_name, vm->move->peer);
        if (amount_usec == COST_HOLD && dossier->slumber == SLUMBER_FALLING)
                return error_set(error, -EBUSY, "%s is being suspended.", vm_name);
        if (amount_usec == COST_HOLD &&
            (dossier->slumber == SLUMBER_ROUSED || (!vm && mover_has(agent, vm_id))))
                return error_set(error, -EBUSY, "%s is being moved.", vm_name);

        _cleanup_list_ GPtrArray *costs = current_costs(agent, dossier, name);
        if (amount_usec > 0 && list_length(costs) >= COSTS_PER_VM_MAX)
                return error_set(error,
                                 -EINVAL,
                                 "%s has %d costs, which is the limit; remove one by setting it to 0.",
                                 vm_name,
                                 COSTS_PER_VM_MAX);
        if (amount_usec > 0)
                list_append(&costs,
                            cost_new(name,
                                     amount_usec,
                                     for_usec > 0 ? usec_add(agent->now_usec, for_usec) : USEC_INFINITY));
        if (amount_usec == COST_HOLD && leaving)
                source_cancel(agent, vm->move, "The operator holds the VM.");

        replace_costs(agent, vm_id, TAKE_PTR(costs));
        return 0;
}

const Cost *dossier_hold(const Agent *agent, const char *vm_id) {
        const Dossier *dossier = dossier_of(agent, vm_id);

        LIST_FOREACH(const Cost, cost, dossier->costs)
                if (cost->amount_usec == COST_HOLD && cost->expires_usec > agent->now_usec)
                        return cost;
        return NULL;
}

double dossier_charge_seconds(const Agent *agent, const Vm *vm) {
        const Dossier *dossier = dossier_of(agent, vm->life.vm_id);
        double seconds = vm->settings->priority * usec_to_seconds(agent->settings->migration_cost_usec);

        LIST_FOREACH(const Cost, cost, dossier->costs)
                if (cost->amount_usec != COST_HOLD && cost->expires_usec > agent->now_usec)
                        seconds += usec_to_seconds(cost->amount_usec);
        return seconds;
}
