/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* Keeps the list of this host's VMs in step with libvirt's reports, and records when each began and
 * ended. */

#include "policy/host/inventory.h"

#include <inttypes.h>

#include "base/alloc.h"
#include "policy/host/annotations.h"
#include "policy/host/backoff.h"
#include "policy/host/declaration.h"
#include "policy/host/group.h"
#include "policy/host/room.h"

/* A process starts a little before or after libvirt reports it. One that started later than this after a
 * stored life began belongs to another life. */
#define SAME_PROCESS_USEC (30 * USEC_PER_SEC)

/* What the source measured of a VM's demand weighs as much as this many readings. */
#define INHERITED_READINGS 16

void vm_free(void *pointer) {
        Vm *vm = pointer;

        record_unref(vm->info);
        record_unref(vm->settings);
        backoff_forget(vm, NULL);
        free(vm->settings_error);
        free(vm->life.vm_id);
        free(vm->life.name);
        free(vm->life.group);
        free(vm);
}

static Life *life_record(const Life *life) {
        Life *record = record_new(&life_schema);

        *record = *life;
        record->vm_id = xstrdup(life->vm_id);
        record->name = xstrdup(life->name);
        record->group = xstrdup(life->group);
        return record;
}

static void store_life(Agent *agent, const Life *life, bool archive) {
        _cleanup_record_ Life *record = life_record(life);
        _cleanup_free_ char *key = xasprintf("%s/%" PRIu64, life->vm_id, life->arrived_usec);

        actions_store(agent->actions, TABLE_LIVES, key, record, archive, 0);
}

static void resolve_settings(const Agent *agent, Vm *vm) {
        Error error;

        record_unref(vm->settings);
        vm->settings = vm_settings_resolve(agent->settings, vm->info->name, vm->info->settings, &error);
        set_string(&vm->settings_error, isempty(error.message) ? NULL : error.message);
}

/* Only an acting agent writes to a VM, and libvirt refuses metadata during a migration. */
static void record_birth(Agent *agent, const Vm *vm) {
        if (agent->settings->mode != MODE_ACT || !vm->life.age_known || vm->info->born_recorded ||
            vm->unconfirmed || vm->move)
                return;

        _cleanup_record_ Life *life = life_record(&vm->life);
        actions_record_birth(agent->actions, life);
}

static Vm *insert(Agent *agent, const VmInfo *info, const Life *life) {
        Vm *vm = new0(Vm, 1);

        vm->info = record_ref(info);
        resolve_settings(agent, vm);
        vm->life = (Life){
                .vm_id = xstrdup(info->id),
                .name = xstrdup(info->name),
                .group = life->group ? xstrdup(life->group) : vm_group_of(info, vm->settings),
                .size = info->size,
                .persistent = info->persistent,
                .age_known = life->age_known,
                .born_usec = life->age_known ? MIN(life->born_usec, life->arrived_usec) : life->arrived_usec,
                .arrived_usec = life->arrived_usec,
        };
        vm->life.declared = declaration_of(agent, vm->settings, &vm->life, life->arrived_usec);
        vm->move = agent_open_move(agent, info->id);

        g_ptr_array_add(agent->vms, vm);
        g_hash_table_insert(agent->vms_by_id, vm->life.vm_id, vm);
        agent->used = resources_add(agent->used, info->size);
        return vm;
}

static void announce(Agent *agent, Vm *vm) {
        agent_notify(agent, (Notice){ NOTICE_VM_ADDED, vm });
        agent_wake_reasons(agent);
        room_count_bookings(agent);
        store_life(agent, &vm->life, false);
        record_birth(agent, vm);
        actions_announce(agent->actions, TOPIC_VM, vm->life.vm_id, NULL);
}

static void close_life(Agent *agent, const Life *life) {
        store_life(agent, life, true);
        if (life->ending == ENDING_EXITED)
                agent_notify(agent, (Notice){ NOTICE_VM_EXITED, .life = life });
}

static void remove_vm(Agent *agent, Vm *vm, Ending ending, usec_t left_usec, bool may_return) {
        guint index = 0;

        vm->life.ending = ending;
        vm->life.left_usec = MAX(left_usec, vm->life.arrived_usec);
        (void) g_ptr_array_find(agent->vms, vm, &index);
        (void) g_ptr_array_steal_index(agent->vms, index);
        g_hash_table_remove(agent->vms_by_id, vm->life.vm_id);
        agent->used = resources_sub(agent->used, vm->info->size);
        agent_notify(agent, (Notice){ NOTICE_VM_REMOVED, vm });
        agent_notify(agent, (Notice){ NOTICE_VM_GONE, vm });

        if (may_return) {
                store_life(agent, &vm->life, false);
                list_append(&agent->stopped, life_record(&vm->life));
        } else
                close_life(agent, &vm->life);

        actions_announce(agent->actions, TOPIC_VM, vm->life.vm_id, NULL);
        vm_free(vm);
}

static usec_t grace_ends_usec(const Agent *agent, const Life *stopped) {
        return usec_add(stopped->left_usec, agent->settings->restart_grace_usec);
}

/* If the VM stopped only a short while before `life` began, that was a pause in one life. */
static void continue_stopped_life(Agent *agent, const char *id, Life *life) {
        LIST_FOREACH(const Life, stopped, agent->stopped) {
                if (!streq(stopped->vm_id, id))
                        continue;

                Life earlier = *stopped;
                if (life->arrived_usec <= grace_ends_usec(agent, stopped)) {
                        life->age_known = stopped->age_known;
                        life->born_usec = stopped->born_usec;
                        life->arrived_usec = MAX(life->arrived_usec, stopped->arrived_usec + 1);
                        if (earlier.ending == ENDING_EXITED)
                                earlier.ending = ENDING_INTERRUPTED;
                }
                close_life(agent, &earlier);
                g_ptr_array_remove_index(agent->stopped, (guint) stopped_index);
                return;
        }
}

static usec_t time_of(const Agent *agent, usec_t at_usec) {
        return at_usec > 0 ? MIN(at_usec, agent->now_usec) : agent->now_usec;
}

static void add(Agent *agent, const VmInfo *info, usec_t at_usec) {
        Life life = { .age_known = info->age_known,
                      .born_usec = info->born_usec,
                      .arrived_usec = time_of(agent, at_usec) };
        const Move *move = agent_open_move(agent, info->id);

        continue_stopped_life(agent, info->id, &life);
        if (move && move->started_usec > 0) {
                life.age_known = move->offer->age_known;
                life.born_usec = move->born_usec;
        }
        Vm *vm = insert(agent, info, &life);
        announce(agent, vm);
        if (!move)
                agent_notify(agent, (Notice){ NOTICE_VM_STARTED, vm });
        else if (move_is_delegated(move))
                agent->mover_wake_usec = 0;
}

/* Brings the life in line with vm->info and the settings. */
static void refresh(Agent *agent, Vm *vm) {
        const VmInfo *info = vm->info;
        Life *life = &vm->life;

        resolve_settings(agent, vm);
        _cleanup_free_ char *group =
                vm->unconfirmed ? xstrdup(life->group) : vm_group_of(info, vm->settings);
        bool learned_age = info->age_known && !life->age_known && info->born_recorded;
        Life aged = *life;
        if (learned_age) {
                aged.age_known = true;
                aged.born_usec = MIN(info->born_usec, life->arrived_usec);
        }

        Declaration declared = vm->unconfirmed ? life->declared
                                               : declaration_of(agent, vm->settings, &aged, agent->now_usec);
        bool reclassified = learned_age || !streq(group, life->group) ||
                            !resources_equal(info->size, life->size) ||
                            declared.end_usec != life->declared.end_usec;
        bool changed =
                reclassified || !streq(info->name, life->name) || info->persistent != life->persistent;

        /* To the lifetime model this is one VM leaving and another coming, both now; the stored life goes
         * on. */
        if (reclassified) {
                life->left_usec = agent->now_usec;
                agent_notify(agent, (Notice){ NOTICE_VM_REMOVED, vm });
                life->left_usec = 0;
        }
        set_string(&life->name, info->name);
        life->persistent = info->persistent;
        if (reclassified) {
                usec_t arrived_usec = life->arrived_usec;

                life->age_known = aged.age_known;
                life->born_usec = aged.born_usec;
                life->declared = declared;
                set_string(&life->group, group);
                life->size = info->size;
                life->arrived_usec = agent->now_usec;
                agent_notify(agent, (Notice){ NOTICE_VM_ADDED, vm });
                life->arrived_usec = arrived_usec;
        }
        if (changed)
                store_life(agent, life, false);
        agent_wake_reasons(agent);
        record_birth(agent, vm);
        actions_announce(agent->actions, TOPIC_VM, life->vm_id, NULL);
}

static void update(Agent *agent, Vm *vm, const VmInfo *info) {
        if (!vm->unconfirmed && record_equal(vm->info, info))
                return;

        if (!vm->unconfirmed &&
            (!needs_equal(vm->info->needs, info->needs) || !resources_equal(vm->info->size, info->size))) {
                backoff_forget(vm, NULL);
                if (vm->move)
                        agent_notify(agent,
                                     (Notice){ NOTICE_CANCEL_MOVE,
                                               .move = vm->move,
                                               .detail = "The VM has changed since the move was planned." });
        }

        agent->used = resources_add(resources_sub(agent->used, vm->info->size), info->size);
        record_assign(&vm->info, info);
        vm->unconfirmed = false;
        refresh(agent, vm);
        agent_request_review(agent, TRIGGER_VM_CHANGED, info->name);
}

void inventory_adopt(Agent *agent, const VmInfo *info, Move *move) {
        Life life = { .age_known = move->offer->age_known,
                      .born_usec = move->born_usec,
                      .arrived_usec = agent->now_usec };

        /* An agent that was restarted may have stored this life already. */
        Vm *vm = agent_vm(agent, info->id);
        if (vm) {
                update(agent, vm, info);
                return;
        }

        vm = insert(agent, info, &life);
        vm->move = move;
        vm->demand = demand_within(move->offer->demand, info->size);
        vm->readings = vm->demand.cpus > 0 ? INHERITED_READINGS : 0;
        vm->read_usec = agent->now_usec;
        annotations_arrived(agent, move);
        announce(agent, vm);
}

void inventory_drop_outdated(Agent *agent, const VmInfo *info) {
        Vm *vm = agent_vm(agent, info->id);

        if (vm && vm->unconfirmed && info->age_known &&
            info->born_usec > usec_add(vm->life.arrived_usec, SAME_PROCESS_USEC))
                remove_vm(agent, vm, ENDING_INTERRUPTED, time_of(agent, info->born_usec), false);
}

void inventory_seen(Agent *agent, const VmInfo *info, usec_t at_usec) {
        Vm *vm = agent_vm(agent, info->id);

        if (vm)
                update(agent, vm, info);
        else
                add(agent, info, at_usec);
}

void inventory_gone(Agent *agent, const char *id, Ending ending, usec_t at_usec) {
        Vm *vm = agent_vm(agent, id);

        if (!vm)
                return;

        /* Where larsd itself starts or stops a VM, the stop says nothing about its lifetime. */
        if (ending == ENDING_EXITED && annotations_of(agent, id)->suspend_state != SUSPEND_NONE)
                ending = ENDING_INTERRUPTED;
        bool may_return = ending == ENDING_SAVED || (vm->info->persistent && ending != ENDING_MIGRATED);
        remove_vm(agent,
                  vm,
                  ending == ENDING_NONE ? ENDING_INTERRUPTED : ending,
                  time_of(agent, at_usec),
                  may_return);
}

void inventory_restore(Agent *agent, const Life *life) {
        if (life->ending != ENDING_NONE) {
                list_append(&agent->stopped, record_ref(life));
                return;
        }

        /* A write that failed can leave two open lives of one VM. */
        Vm *vm = agent_vm(agent, life->vm_id);
        if (vm)
                remove_vm(agent, vm, ENDING_INTERRUPTED, life->arrived_usec, false);

        _cleanup_record_ VmInfo *info = record_new(&vm_info_schema);
        *info = (VmInfo){
                .id = xstrdup(strempty(life->vm_id)),
                .name = xstrdup(life->name),
                .size = life->size,
                .persistent = life->persistent,
                .age_known = life->age_known,
                .born_usec = life->born_usec,
        };
        vm = insert(agent, info, life);
        vm->unconfirmed = true;
        vm->life.declared = life->declared; /* its metadata hasn't been read yet */
        agent_notify(agent, (Notice){ NOTICE_VM_ADDED, vm });
}

void inventory_usage(Agent *agent, const char *id, const VmUsage *usage) {
        Vm *vm = agent_vm(agent, id);
        if (!vm)
                return;

        vm->usage = *usage;
        vm->has_usage = true;
        agent_notify(agent, (Notice){ NOTICE_VM_USAGE, vm });
}

void inventory_apply_settings(Agent *agent) {
        LIST_FOREACH(Vm, vm, agent->vms) {
                backoff_forget(vm, NULL);
                refresh(agent, vm);
        }
}

void inventory_apply_clock(Agent *agent) {
        LIST_FOREACH(Vm, vm, agent->vms)
                if (vm->settings->ends.time_of_day || vm->settings->ends.usec > 0)
                        refresh(agent, vm);
}

usec_t inventory_run(Agent *agent) {
        usec_t wake_usec = USEC_INFINITY;

        /* While libvirt is away, a stopped VM may have been started unseen. */
        for (guint i = 0; agent->host_up && i < list_length(agent->stopped);) {
                const Life *life = agent->stopped->pdata[i];

                if (grace_ends_usec(agent, life) > agent->now_usec) {
                        wake_usec = MIN(wake_usec, grace_ends_usec(agent, life));
                        i++;
                } else {
                        close_life(agent, life);
                        g_ptr_array_remove_index(agent->stopped, i);
                }
        }
        return wake_usec;
}
