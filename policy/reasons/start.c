/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* Takes each start of a dormant VM from the operator's request to its end. */

#include "policy/reasons/start.h"

#include <errno.h>

#include "base/alloc.h"
#include "policy/host/backoff.h"
#include "policy/host/duplicates.h"
#include "policy/host/ownership.h"
#include "policy/host/stand-in.h"
#include "policy/move/mover.h"
#include "policy/reasons/ops.h"
#include "policy/reasons/proposal.h"
#include "policy/reasons/suspend.h"
#include "policy/rules/limits.h"

/* More than a host has VMs. */
#define STARTS_MAX 4096
#define KEEP_USEC USEC_PER_MINUTE
/* A start waits this long for an earlier one, which may be copying large disks. */
#define TURN_USEC (30 * USEC_PER_SEC)
#define INSPECTION_TIMEOUT_USEC (30 * USEC_PER_SEC)

static GPtrArray *starts_of(const Agent *agent) {
        return agent->reason_states[REASON_START];
}

static const char *vm_id_of(const Start *start) {
        return start->stand_in->life.vm_id;
}

const Start *start_find(const Agent *agent, uint64_t id) {
        LIST_FOREACH(const Start, start, starts_of(agent))
                if (start->id == id)
                        return start;
        return NULL;
}

/* --- The request --- */

/* What keeps a VM from running on any host. */
static Refusal check_vm(const Agent *agent, const Vm *vm, Error *why) {
        const char *peer = duplicates_active_peer(agent, vm->life.vm_id, NULL);

        if (peer)
                return refuse(why, REFUSAL_DUPLICATE, "It is active on %s, with the same UUID.", peer);
        if (ownership_check(agent, vm->life.vm_id, why) != REFUSAL_NONE)
                return REFUSAL_DUPLICATE;
        if (!ownership_is_certain(agent, vm->life.vm_id))
                return refuse(why,
                              REFUSAL_BUSY,
                              "%s has yet to hear from its peers whether it was recovered elsewhere. "
                              "\"larsctl status\" there names them, and the way out.",
                              agent->name);
        if (vm_manager(vm))
                return refuse(why,
                              REFUSAL_MANAGED,
                              "It belongs to %s; start it with that manager.",
                              vm_manager(vm));
        return REFUSAL_NONE;
}

static Refusal check_at_rest(const Agent *agent, const char *vm_id, Error *why) {
        const VmAnnotations *annotations = annotations_of(agent, vm_id);

        if (agent_open_move(agent, vm_id))
                return refuse(why, REFUSAL_BUSY, "It has an open move; see \"larsctl moves\".");
        if (annotations_put_away(annotations))
                return refuse(why,
                              REFUSAL_BUSY,
                              "A drain has put it away, and \"larsctl undrain\" brings it back on %s.",
                              agent->name);
        if (annotations->suspend_state != SUSPEND_NONE && annotations->suspend_state != SUSPEND_PREEMPTED)
                return refuse(why, REFUSAL_BUSY, "larsd is moving, saving or resuming it. Try again soon.");
        return REFUSAL_NONE;
}

const Start *start_under_way(const Agent *agent, const char *name) {
        LIST_FOREACH(const Start, start, starts_of(agent))
                if (!start->dry_run && !start_has_ended(start) &&
                    vm_is_called(start->stand_in->life.name, vm_id_of(start), name))
                        return start;
        return NULL;
}

static void start_free(void *pointer) {
        Start *start = pointer;

        start_hosts_done(&start->hosts);
        record_unref(start->manifest);
        stand_in_free(start->stand_in);
        free(start->wish);
        free(start->host);
        free(start->detail);
        free(start);
}

int start_begin(Agent *agent, const char *name, const char *host, bool dry_run, Answer *answer) {
        const Start *earlier = start_under_way(agent, strempty(name));
        const char *vm_id = agent_vm_id(agent, name);
        Error *error = &answer->error, why;

        if (earlier && (dry_run || (host && !streq(host, earlier->wish))))
                return error_set(error, -EPERM, "%s is being started already.", name);
        if (earlier) {
                answer->job_id = earlier->id;
                return 0;
        }

        if (agent->store_error || !agent->host_up) {
                (void) limits_check_host(agent, error);
                return -EPERM;
        }
        if (!vm_id)
                return error_set(error, -ENOENT, "%s has no VM called %s.", agent->name, strempty(name));
        if (agent_vm(agent, vm_id))
                return error_set(error, -EPERM, "%s is active on %s already.", name, agent->name);
        if (host && !streq(host, agent->name) && !agent_peer(agent, host))
                return error_set(
                        error, -ENOENT, "%s is not a peer that %s has heard from.", host, agent->name);
        if (starts_of(agent)->len >= STARTS_MAX)
                return error_set(error, -EPERM, "There were %d starts in the last minute.", STARTS_MAX);

        const DormantVm *dormant = agent_dormant(agent, vm_id);
        Start *start = new0(Start, 1);
        *start = (Start){ .id = random_u64(&agent->random) | 1,
                          .wish = xstrdup(host),
                          .dry_run = dry_run,
                          .asked_usec = agent->now_usec,
                          .stand_in = stand_in_new(agent, dormant),
                          .saved = dormant->saved };
        if (check_at_rest(agent, vm_id, &why) != REFUSAL_NONE ||
            check_vm(agent, start->stand_in, &why) != REFUSAL_NONE) {
                start_free(start);
                return error_set(error, -EPERM, "%s can't be started. %s", name, why.message);
        }

        g_ptr_array_add(starts_of(agent), start);
        agent->reasons_wake_usec = 0;
        answer->job_id = start->id;
        return 0;
}

/* --- The end --- */

static void end(Agent *agent, Start *start, StartState state, const char *host, const char *detail) {
        AnnotationsEntry *entry = annotations_entry(agent, vm_id_of(start));

        start->state = state;
        start->ended_usec = agent->now_usec;
        set_string(&start->host, host);
        set_string(&start->detail, detail);
        if (entry && start->loaded)
                entry->starting = false;
        agent_wake_reasons(agent);
}

/* suspend.h puts the VM back as it was. */
static void fail(Agent *agent, Start *start, const char *why) {
        end(agent, start, START_FAILED, NULL, why);
}

static void end_for_other_start(Agent *agent, Start *start, const Vm *vm) {
        if (vm->info->paused)
                fail(agent, start, "Somebody else has started it meanwhile, paused.");
        else
                end(agent, start, START_DONE, agent->name, "Somebody else has started it meanwhile.");
}

/* Returns true if somebody has taken the VM out of this start's hands, and ends the start. */
static bool end_if_taken(Agent *agent, Start *start) {
        const AnnotationsEntry *entry = annotations_entry(agent, vm_id_of(start));
        const Vm *vm = agent_vm(agent, vm_id_of(start));

        if (start->loaded ? vm && entry && entry->starting : !vm && agent_dormant(agent, vm_id_of(start)))
                return false;

        if (vm)
                end_for_other_start(agent, start, vm);
        else
                fail(agent, start, start->loaded ? "It has stopped again." : "It is no longer defined.");
        return true;
}

/* --- Choosing a host --- */

static bool has_disks_to_copy(const Start *start) {
        if (start->manifest)
                LIST_FOREACH(const Need, need, start->manifest->needs)
                        if (need_is_copied(need, start->stand_in->settings, MECHANISM_LIVE))
                                return true;
        return false;
}

static void rank(Agent *agent, Start *start) {
        start_hosts_rank(&start->hosts,
                         agent,
                         start->stand_in,
                         start->wish,
                         start->saved || has_disks_to_copy(start));
        start->state = START_CHOOSING;
        agent->reasons_wake_usec = 0;
}

/* A VM that can't be inspected can't move, but may still run here. */
static void inspected(Agent *agent, Start *start, const VmManifest *manifest, const char *error) {
        start->manifest = record_ref(manifest);
        if (manifest)
                start->stand_in->info->needs = list_copy(manifest->needs);
        for (Mechanism mechanism = 0; !manifest && mechanism < MECHANISM_COUNT; mechanism++)
                backoff_remember(agent, start->stand_in, NULL, mechanism, REFUSAL_OTHER, strempty(error));
        rank(agent, start);
}

static bool must_wait(Agent *agent, const Start *start) {
        LIST_FOREACH(const Start, earlier, starts_of(agent)) {
                if (earlier == start)
                        break;
                if (!earlier->dry_run && !start_has_ended(earlier) &&
                    (earlier->state == START_WAITING ||
                     !agent_reasons_due(agent, earlier->begun_usec + TURN_USEC)))
                        return true;
        }
        return false;
}

static void advance_waiting(Agent *agent, Start *start) {
        if (must_wait(agent, start))
                return;

        start->begun_usec = agent->now_usec;
        start->inspection_id = mover_inspect(agent, start->stand_in, false);
        start->state = START_INSPECTING;
        agent->reasons_wake_usec = 0;
}

static void load(Agent *agent, Start *start) {
        Error why;

        if (check_at_rest(agent, vm_id_of(start), &why) != REFUSAL_NONE ||
            check_vm(agent, start->stand_in, &why) != REFUSAL_NONE) {
                fail(agent, start, why.message);
                return;
        }

        suspend_start_paused(agent, agent_dormant(agent, vm_id_of(start)));
        AnnotationsEntry *entry = annotations_entry(agent, vm_id_of(start));
        if (!entry || entry->annotations->suspend_state != SUSPEND_STARTED_PAUSED) {
                fail(agent, start, "Its host has no room to load its saved memory.");
                return;
        }
        set_string(&entry->error, NULL);
        entry->starting = start->loaded = true;
        start->state = START_LOADING;
}

/* The first host has passed its checks, and the VM is still dormant. */
static void go_ahead(Agent *agent, Start *start) {
        if (start->dry_run)
                end(agent, start, START_POSSIBLE, start_hosts_first(&start->hosts), NULL);
        else
                load(agent, start);
}

static void refuse_first(Agent *agent, Start *start, const char *why) {
        start_hosts_refuse(&start->hosts, why);
        start->passed = false;
        agent->reasons_wake_usec = 0;
}

static void try_own_host(Agent *agent, Start *start, const Vm *vm) {
        Error why;

        if (!start->loaded)
                go_ahead(agent, start);
        else if (start_hosts_check_own(agent, vm, &why) != REFUSAL_NONE)
                refuse_first(agent, start, why.message);
        else {
                annotations_entry(agent, vm_id_of(start))->retry_usec = 0;
                start->state = START_RESUMING;
                agent->reasons_wake_usec = 0;
        }
}

static Refusal check_peer(const Agent *agent, const Start *start, const Vm *vm, Estimate *ret, Error *why) {
        _cleanup_plan_ Plan *plan = plan_new(agent, REASON_START);
        const Peer *peer = agent_peer(agent, start_hosts_first(&start->hosts));

        Refusal refusal = plan_check_host(plan, peer, vm->life.size, why);
        if (refusal == REFUSAL_NONE && !plan_target(plan, peer)->summary->starts_vms)
                return refuse(why, REFUSAL_NOT_TAKING, "Its larsd is older, and would leave the VM off.");
        if (refusal == REFUSAL_NONE)
                refusal = plan_assess_vm(plan, vm, peer, ret, why);
        if (refusal == REFUSAL_NONE && !start->loaded &&
            !suspend_can_load(
                    agent, agent_dormant(agent, vm_id_of(start)), resources_add(agent->used, agent->booked)))
                return refuse(why,
                              REFUSAL_NO_ROOM,
                              "Its saved memory has to be loaded on %s first, which has no room for it.",
                              agent->name);
        return refusal;
}

static void try_peer(Agent *agent, Start *start, Vm *vm) {
        Peer *peer = agent_peer(agent, start_hosts_first(&start->hosts));
        Estimate estimate;
        Error why;

        if (check_peer(agent, start, vm, &estimate, &why) != REFUSAL_NONE)
                refuse_first(agent, start, why.message);
        else if (!start->passed)
                start->move_id =
                        mover_begin_trial(agent, vm, peer, REASON_START, &estimate, start->manifest);
        else if (!start->loaded)
                go_ahead(agent, start);
        else {
                g_autoptr(GPtrArray) vms = g_ptr_array_new();

                g_ptr_array_add(vms, vm);
                start->move_id = propose_moves(agent, REASON_START, 0, vms, &(TargetChoice){ peer });
                start->state = START_MOVING;
        }
}

static void note_trial(Agent *agent, Start *start, Vm *vm, const Move *trial) {
        if (trial->outcome == OUTCOME_POSSIBLE)
                start->passed = true;
        else if (trial->refusal == REFUSAL_OLDER && !trial->offer->last_resort) {
                backoff_remember(
                        agent, vm, trial->peer, trial->estimate.mechanism, trial->refusal, trial->detail);
                start_hosts_postpone(&start->hosts);
        } else
                refuse_first(agent, start, strempty(trial->detail));
}

static void run_out_of_hosts(Agent *agent, Start *start) {
        _cleanup_free_ char *why = start_hosts_explain(&start->hosts);

        if (start->hosts.lacks_room && !start->dry_run && !start->wish)
                agent_notify(
                        agent,
                        (Notice){ NOTICE_ROOM_WANTED, .size = start->stand_in->life.size, .new_vm = true });
        fail(agent, start, why);
}

static void advance_choosing(Agent *agent, Start *start) {
        Vm *vm = start->loaded ? agent_vm(agent, vm_id_of(start)) : start->stand_in;
        const Move *trial = agent_move(agent, start->move_id);
        Error why;

        if (trial && trial->state != MOVE_DONE)
                return;
        if (trial)
                note_trial(agent, start, vm, trial);
        start->move_id = 0;

        const char *host = start_hosts_first(&start->hosts);
        if (check_vm(agent, vm, &why) != REFUSAL_NONE)
                fail(agent, start, why.message);
        else if (!host)
                run_out_of_hosts(agent, start);
        else if (streq(host, agent->name))
                try_own_host(agent, start, vm);
        else
                try_peer(agent, start, vm);
}

/* --- Carrying it out --- */

static void advance_loading(Agent *agent, Start *start) {
        const AnnotationsEntry *entry = annotations_entry(agent, vm_id_of(start));
        Vm *vm = agent_vm(agent, vm_id_of(start));
        _cleanup_list_ GPtrArray *refusals = NULL;

        if (entry && entry->error && !vm)
                fail(agent, start, entry->error);
        else if (entry && entry->starting && (entry->busy || !vm))
                return;
        else if (!end_if_taken(agent, start)) {
                backoff_exchange(start->stand_in, &refusals);
                backoff_exchange(vm, &refusals);
                start->state = START_CHOOSING;
                agent->reasons_wake_usec = 0;
        }
}

static void advance_resuming(Agent *agent, Start *start) {
        AnnotationsEntry *entry = annotations_entry(agent, vm_id_of(start));
        const Vm *vm = agent_vm(agent, vm_id_of(start));

        if (entry && entry->busy)
                return;

        if (vm && entry && (!vm->info->paused || entry->acted)) {
                if (start->saved)
                        mover_set_guest_clock(agent, vm_id_of(start));
                suspend_enter(agent, entry, SUSPEND_NONE);
                end(agent, start, START_DONE, agent->name, NULL);
        } else if (entry && entry->error)
                fail(agent, start, entry->error);
        else if (!end_if_taken(agent, start))
                suspend_run_task(agent, entry, (Task){ TASK_START, .active = true });
}

static void advance_moving(Agent *agent, Start *start) {
        const Move *move = agent_move(agent, start->move_id);
        const Vm *vm = agent_vm(agent, vm_id_of(start));
        Error why;

        if (move->unsettled) {
                error_format(
                        &why,
                        "Its move to %s is unsettled, and it may yet run there; see \"larsctl status\". %s",
                        move->peer,
                        strempty(move->detail));
                fail(agent, start, why.message);
        } else if (move_is_open(move))
                return;
        else if (move->outcome == OUTCOME_MOVED) {
                start->moved = true;
                end(agent, start, START_DONE, move->peer, move->detail);
        } else if (vm && !vm->info->paused)
                end_for_other_start(agent, start, vm);
        else if (!vm || move->taken || move->refusal == REFUSAL_STALE)
                fail(agent, start, strempty(move->detail));
        else {
                refuse_first(agent, start, strempty(move->detail));
                start->move_id = 0;
                start->state = START_CHOOSING;
        }
}

static void advance(Agent *agent, Start *start) {
        if (start->state <= START_CHOOSING && end_if_taken(agent, start))
                return;

        switch (start->state) {
        case START_WAITING:
                advance_waiting(agent, start);
                break;
        case START_INSPECTING:
                if (agent_reasons_due(agent, start->begun_usec + INSPECTION_TIMEOUT_USEC))
                        fail(agent, start, "libvirt doesn't answer for this VM.");
                break;
        case START_CHOOSING:
                advance_choosing(agent, start);
                break;
        case START_LOADING:
                advance_loading(agent, start);
                break;
        case START_RESUMING:
                advance_resuming(agent, start);
                break;
        case START_MOVING:
                advance_moving(agent, start);
                break;
        default:
                break;
        }
}

static void run(Agent *agent) {
        GPtrArray *starts = starts_of(agent);

        for (guint i = 0; i < starts->len;) {
                Start *start = starts->pdata[i];

                advance(agent, start);
                if (start_has_ended(start) && agent_reasons_due(agent, start->ended_usec + KEEP_USEC))
                        g_ptr_array_remove_index(starts, i);
                else
                        i++;
        }
}

static void on_event(Agent *agent, const Event *event) {
        const TaskResult *result = event->kind == EVENT_TASK_DONE ? event->record : NULL;

        if (!result && event->kind != EVENT_HOST_DOWN)
                return;

        LIST_FOREACH(Start, start, starts_of(agent))
                if (result && start->state == START_INSPECTING && result->move_id == start->inspection_id)
                        inspected(agent,
                                  start,
                                  isempty(result->error) ? result->manifest : NULL,
                                  result->error);
                else if (!result && !start_has_ended(start))
                        fail(agent,
                             start,
                             start->state < START_RESUMING
                                     ? "libvirt has stopped answering on the VM's host."
                                     : "libvirt has stopped answering on the VM's host. The VM may yet run; "
                                       "see \"larsctl where\".");
}

/* A start that has ended may have told the operator that the VM is off. */
static bool confirm(Agent *agent, const Move *move, Error *why) {
        LIST_FOREACH(const Start, start, starts_of(agent))
                if (start->state == START_MOVING && start->move_id == move->id)
                        return true;
        return error_set(why, false, "The VM's start has been given up.");
}

static void *state_new(_unused_ Agent *agent) {
        return g_ptr_array_new_with_free_func(start_free);
}

static void state_free(void *state) {
        g_ptr_array_unref(state);
}

const ReasonOps start_ops = { .state_new = state_new,
                              .state_free = state_free,
                              .on_event = on_event,
                              .run = run,
                              .confirm = confirm };
