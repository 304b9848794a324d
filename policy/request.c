/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* Finds what a request names, and passes it to the part that carries it out. */

#include "policy/request.h"

#include <errno.h>
#include <inttypes.h>

#include "policy/host/annotations.h"
#include "policy/move/leftovers.h"
#include "policy/move/mover.h"
#include "policy/reasons/drain.h"
#include "policy/reasons/operator.h"
#include "policy/reasons/placement.h"
#include "policy/reasons/room-search.h"
#include "policy/reasons/start.h"
#include "policy/recovery/recover.h"
#include "policy/roll/keeper.h"
#include "policy/rules/limits.h"

static int find_vm(const Agent *agent, const char *name, Vm **ret, Error *error) {
        *ret = agent_vm_by_name(agent, name);
        return *ret ? 0 : error_set(error, -ENOENT, "No VM called %s runs on this host.", strempty(name));
}

/* Unlike find_vm(), this finds dormant VMs too. */
static int find_vm_id(const Agent *agent, const char *name, const char **ret, Error *error) {
        *ret = agent_vm_id(agent, name);
        return *ret ? 0 : error_set(error, -ENOENT, "This host has no VM called %s.", strempty(name));
}

static int begin_move(Agent *agent, const Event *event, Answer *answer) {
        Error *error = &answer->error;
        Peer *target = agent_peer(agent, event->peer);
        Vm *vm;

        int r = find_vm(agent, event->name, &vm, error);
        if (r < 0)
                return r;
        if (vm->move)
                return error_set(error, -EPERM, "%s has an open move already.", vm->info->name);
        if (agent->store_error || !agent->host_up) {
                (void) limits_check_host(agent, error);
                return -EPERM;
        }
        if (streq(event->peer, agent->name))
                return error_set(error, -EPERM, "%s is on %s already.", vm->info->name, event->peer);
        if (!target && !isempty(event->peer))
                return error_set(
                        error, -ENOENT, "%s is not a peer that this host has heard from.", event->peer);

        if (event->request == REQUEST_TRIAL)
                return operator_trial(agent, vm, target, answer);
        return operator_move(agent, vm, target, answer);
}

static int set_cost(Agent *agent, const Event *event, Answer *answer) {
        const RequestOptions *options = event->options;
        const char *vm_id;

        int r = find_vm_id(agent, event->name, &vm_id, &answer->error);
        if (r < 0)
                return r;

        return annotations_set_cost(
                agent, vm_id, options->cost_name, options->cost_usec, options->for_usec, &answer->error);
}

int request_check_configure(const Agent *agent, const char *name, const char **ret_vm_id, Error *error) {
        int r = find_vm_id(agent, name, ret_vm_id, error);
        if (r < 0)
                return r;

        /* The change would be lost, since the target defines the VM from the XML that it was offered. */
        if (agent_open_move(agent, *ret_vm_id))
                return error_set(error, -EPERM, "%s is being moved; try again when that has ended.", name);
        return 0;
}

int request_check_preview(const Agent *agent, Error *error) {
        return agent->host_up ? 0
                              : error_set(error,
                                          -EPERM,
                                          "libvirt doesn't answer, so this host's VMs aren't known.");
}

static int resolve(Agent *agent, uint64_t id, bool keep, Answer *answer) {
        Move *move = agent_move(agent, id);

        if (!move)
                return error_set(&answer->error, -ENOENT, "This host has no move %016" PRIx64 ".", id);
        if (!move->unsettled)
                return error_set(&answer->error,
                                 -EPERM,
                                 "The move of %s is not unsettled, so there is nothing to resolve.",
                                 strempty(move->vm_name));

        mover_resolve(agent, move, keep);
        answer->move_id = id;
        return 0;
}

int request_handle(Agent *agent, const Event *event, Answer *answer) {
        switch (event->request) {
        case REQUEST_MOVE:
        case REQUEST_TRIAL:
                return begin_move(agent, event, answer);
        case REQUEST_KEEP:
        case REQUEST_DROP:
                return resolve(agent, event->id, event->request == REQUEST_KEEP, answer);
        case REQUEST_PAUSE:
        case REQUEST_RESUME:
                mover_set_paused(agent, event->request == REQUEST_PAUSE);
                return 0;
        case REQUEST_DRAIN:
                return drain_begin(agent, event->options, answer);
        case REQUEST_TRY_DRAIN:
                return request_check_preview(agent, &answer->error) < 0
                               ? -EPERM
                               : operator_try_drain(agent, event->options, answer);
        case REQUEST_CANCEL:
                return operator_cancel(agent, event->name, answer);
        case REQUEST_START:
                return start_begin(agent, event->name, event->peer, event->options->dry_run, answer);
        case REQUEST_CHECK_VMS:
                movability_check(agent, operator_movability(agent));
                return 0;
        case REQUEST_UNDRAIN:
                return drain_end(agent, event->options, answer);
        case REQUEST_DRAIN_FOR_SHUTDOWN:
                return request_check_preview(agent, &answer->error) < 0
                               ? -EPERM
                               : drain_begin_for_shutdown(agent, event->options, answer);
        case REQUEST_UNDRAIN_AFTER_BOOT:
                return drain_end_after_boot(agent, event->options, answer);
        case REQUEST_COST:
                return set_cost(agent, event, answer);
        case REQUEST_ROOM:
                return room_search_begin(agent, event->options, answer);
        case REQUEST_PLACE:
                return placement_reserve(agent, event->record, event->options, answer);
        case REQUEST_CHECK_LEFTOVERS:
                leftovers_request_check(agent);
                return 0;
        case REQUEST_REMOVE_LEFTOVERS:
                return leftovers_request_removal(agent, event->name, &answer->error);
        case REQUEST_RECOVER:
                return recover_begin(agent, event->name, event->options, answer);
        case REQUEST_SET_ROLL:
                return roll_put(agent, event->record, &answer->error);
        case REQUEST_RELEASE:
                return room_search_release(agent, event->id, answer);
        }
        return -EINVAL;
}
