/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* Describes a VM's copies from this host's lists, its moves, its starts, the rosters and the ledger. */

#include "policy/whereabouts.h"

#include "base/alloc.h"
#include "policy/host/annotations.h"
#include "policy/host/ownership.h"
#include "policy/power/power.h"
#include "policy/reasons/start.h"
#include "policy/recovery/ledger.h"

/* For this long after a move the source points to the target. By then the target's roster has the VM. */
#define FORWARD_USEC (5 * USEC_PER_SEC)

/* Returns the host for which larsd has started the VM paused or is about to, or NULL. Until there is a
 * better answer, that is this one. */
static const char *start_target(const Agent *agent, const char *vm_id) {
        const Start *start = start_under_way(agent, vm_id);

        if (start && start->state == START_MOVING)
                return start_hosts_first(&start->hosts);
        if (start || annotations_of(agent, vm_id)->suspend_state == SUSPEND_STARTED_PAUSED)
                return agent->name;
        return NULL;
}

static bool is_closed(const Agent *agent) {
        const Sleeper *self = power_sleeper(agent, agent->name);

        return host_asks_for_no_vms(
                agent->status.state, agent->status.maintenance, self ? self->state : POWER_AWAKE);
}

static bool is_listed(const GPtrArray *list, const char *vm_id) {
        LIST_FOREACH(const Presence, presence, list)
                if (presence->first_hand && streq(presence->vm_id, vm_id))
                        return true;
        return false;
}

/* Adds this host's copy, unless the list has it. */
static void add_own(const Agent *agent, const char *vm_id, const char *name, GPtrArray **list) {
        if (is_listed(*list, vm_id))
                return;

        const Vm *vm = agent_vm(agent, vm_id);
        const Move *move = agent_open_move(agent, vm_id);
        const VmManifest *manifest = move && move->offer ? move->offer->manifest : NULL;
        const Recovery *recovery = vm ? NULL : ownership_recovery(agent, vm_id);
        Presence *own = record_new(&presence_schema);

        *own = (Presence){
                .host = xstrdup(agent->name),
                .vm_id = xstrdup(vm_id),
                .name = xstrdup(name),
                .state = vm ? PRESENCE_ACTIVE : PRESENCE_DORMANT,
                .active = vm != NULL,
                .persistent = vm ? vm->info->persistent : agent_dormant(agent, vm_id) != NULL,
                .first_hand = true,
                .host_closed = is_closed(agent),
                .moving_to = xstrdup(start_target(agent, vm_id)),
                .recovered_on =
                        xstrdup(recovery && recovery->state == RECOVERY_DONE ? recovery->target : NULL),
        };
        if (manifest && move->started_usec > 0) {
                own->active = true;
                own->persistent = manifest->persistent;
        }
        list_append(list, own);

        Presence *other =
                move ? presence_apply_move(
                               own, move->peer, move->incoming, move->state, move->started_usec > 0)
                     : NULL;
        if (other)
                list_append(list, other);
}

static void add_move(const Agent *agent, usec_t now_usec, const Move *move, GPtrArray **list) {
        Presence vm = { .vm_id = move->vm_id, .name = move->vm_name, .active = true };

        if (move_is_open(move))
                add_own(agent, move->vm_id, move->vm_name, list);
        else if (move_has_brought_vm(move))
                list_append(list, presence_elsewhere(&vm, move->peer, PRESENCE_LEFT));
        else if (!move->incoming && move->outcome == OUTCOME_MOVED &&
                 now_usec < move->ended_usec + FORWARD_USEC)
                list_append(list, presence_elsewhere(&vm, move->peer, PRESENCE_DORMANT));
}

static Presence *from_roster(const Agent *agent, const char *host, const RosterEntry *entry) {
        return record_from(
                &presence_schema,
                &(Presence){ (char *) host,
                             entry->vm_id,
                             entry->name,
                             entry->running ? PRESENCE_ACTIVE : PRESENCE_DORMANT,
                             entry->running,
                             .persistent = !entry->running,
                             .recovered_on = (char *) ledger_recovered_on(agent, host, entry->vm_id) });
}

/* An answer begins with a record about the host itself. A relay of the first release drops all records, and
 * that must not read as "no such VM". */
static GPtrArray *new_answer(const Agent *agent) {
        Presence host = { agent->name,
                          .state = agent->host_up ? PRESENCE_ACTIVE : PRESENCE_UNKNOWN,
                          .first_hand = true };
        GPtrArray *list = NULL;

        list_append(&list, record_from(&presence_schema, &host));
        return list;
}

GPtrArray *whereabouts_of(const Agent *agent, usec_t now_usec, const char *vm, const GArray *rosters) {
        GPtrArray *list = new_answer(agent);

        LIST_FOREACH(const Vm, active, agent->vms)
                if (vm_is_called(active->life.name, active->life.vm_id, vm))
                        add_own(agent, active->life.vm_id, active->life.name, &list);
        LIST_FOREACH(const DormantVm, dormant, agent->dormant)
                if (vm_is_called(dormant->name, dormant->vm_id, vm))
                        add_own(agent, dormant->vm_id, dormant->name, &list);
        LIST_FOREACH(const Move, move, agent->moves)
                if (!move_is_trial(move) && vm_is_called(move->vm_name, move->vm_id, vm))
                        add_move(agent, now_usec, move, &list);

        /* A VM that has just stopped is in neither list until libvirt has been asked about it. The host's
         * own roster keeps it meanwhile. */
        ARRAY_FOREACH(const PeerVm, listed, rosters)
                if (!streq(listed->peer, agent->name))
                        list_append(&list, from_roster(agent, listed->peer, listed->entry));
                else if (!is_listed(list, listed->entry->vm_id)) {
                        Presence *own = from_roster(agent, agent->name, listed->entry);

                        own->state = PRESENCE_LEFT;
                        own->active = false;
                        own->first_hand = own->persistent = true;
                        own->host_closed = is_closed(agent);
                        list_append(&list, own);
                }
        return list;
}

GPtrArray *whereabouts_of_moving(const Agent *agent) {
        _cleanup_list_ GPtrArray *all = NULL;
        GPtrArray *list = new_answer(agent);

        LIST_FOREACH(const Move, move, agent->moves)
                if (move_is_open(move) && !move_is_trial(move))
                        add_own(agent, move->vm_id, move->vm_name, &all);
        LIST_FOREACH(const Vm, vm, agent->vms)
                if (start_target(agent, vm->life.vm_id))
                        add_own(agent, vm->life.vm_id, vm->life.name, &all);
        LIST_FOREACH(const DormantVm, dormant, agent->dormant)
                if (start_target(agent, dormant->vm_id))
                        add_own(agent, dormant->vm_id, dormant->name, &all);

        LIST_FOREACH(const Presence, presence, all)
                if (presence->moving_to)
                        list_append(&list, record_ref(presence));
        return list;
}
