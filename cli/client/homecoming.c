/* SPDX-License-Identifier: LGPL-2.1-or-later */

/* Finds out which VMs an undrained host is owed, and watches for them. */

#include "cli/client/homecoming.h"

#include <errno.h>

#include "base/alloc.h"
#include "cli/client/fleet.h"
#include "cli/client/job.h"
#include "cli/print/text.h"
#include "dbus/records/shown-dormant.h"
#include "policy/records/refusal.h"

/* Peers check for recalled VMs every few seconds. If none has sent one for this long, none will. */
#define RECALL_TIMEOUT_USEC (30 * USEC_PER_SEC)

/* How often all hosts are asked where the VMs are, while none is on its way here. */
#define LOOK_USEC (5 * USEC_PER_SEC)

void homecoming_done(Homecoming *homecoming) {
        list_clear(&homecoming->put_away);
        list_clear(&homecoming->recalled);
        list_clear(&homecoming->back);
        list_clear(&homecoming->missing);
        list_clear(&homecoming->left);
}

static const ShownVm *find_vm(const GPtrArray *vms, const char *id) {
        LIST_FOREACH(const ShownVm, vm, vms)
                if (streq(vm->id, id))
                        return vm;
        return NULL;
}

static const ShownVmNote *find_note(const GPtrArray *notes, const char *vm_id) {
        LIST_FOREACH(const ShownVmNote, note, notes)
                if (streq(note->vm_id, vm_id))
                        return note;
        return NULL;
}

static void add_note(GPtrArray **notes, const char *vm_id, const char *vm_name, const char *detail) {
        if (find_note(*notes, vm_id))
                return;

        ShownVmNote *note = record_new(&shown_vm_note_schema);
        *note = (ShownVmNote){ xstrdup(vm_id), xstrdup(vm_name), xstrdup(detail) };
        list_append(notes, note);
}

/* A VM is no longer owed once it has been moved by hand, or recalled by a host that it was drained from
 * earlier. An agent of the first release doesn't say. */
static bool is_owed(const ShownVm *vm, const char *here) {
        return isempty(vm->homes) || text_has_word(vm->homes, here);
}

static bool owes(const QueriedHost *host, const ShownStep *step, const char *here) {
        const ShownVm *vm = find_vm(host->records, step->vm_id);

        return vm ? is_owed(vm, here) : host->error && streq(host->name, step->target);
}

static bool is_under_way(const ShownMove *move) {
        return !move->unsettled && !move->trial;
}

/* A VM that a move has saved or shut down is in no list but that of the moves. */
static bool is_moving(const FleetQuery *fleet, const char *vm_id) {
        LIST_FOREACH(const QueriedHost, host, fleet->hosts)
                LIST_FOREACH(const ShownMove, move, host->records)
                        if (is_under_way(move) && streq(move->vm_id, vm_id))
                                return true;
        return false;
}

/* Only running VMs are recalled. The hosts' records are their inactive VMs. */
static bool
note_if_inactive(const FleetQuery *fleet, const char *vm_id, const char *here, GPtrArray **left) {
        LIST_FOREACH(const QueriedHost, host, fleet->hosts)
                LIST_FOREACH(const ShownDormantVm, vm, host->records)
                        if (streq(vm->id, vm_id) && !streq(host->name, here)) {
                                _cleanup_free_ char *why =
                                        xasprintf("It is on %s, and no longer runs.", host->name);

                                add_note(left, vm_id, vm->name, why);
                                return true;
                        }
        return false;
}

static bool is_running(const FleetQuery *fleet, const char *vm_id) {
        LIST_FOREACH(const QueriedHost, host, fleet->hosts)
                if (find_vm(host->records, vm_id))
                        return true;
        return false;
}

/* The VMs that the drain is moving, and those that it has moved and that still run on some host. The open
 * moves are read first, since one that ends meanwhile becomes a step. */
static int list_drained_vms(sd_bus *bus, const char *here, Homecoming *homecoming, Error *error) {
        g_autoptr(GPtrArray) stopped = g_ptr_array_new();
        GPtrArray **notes = &homecoming->recalled;
        _cleanup_fleet_query_ FleetQuery *fleet = NULL;
        _cleanup_list_ GPtrArray *moves = NULL;
        _cleanup_record_ ShownJob *job = NULL;

        int r = client_list(bus, "ListOpenMoves", NULL, &shown_move_schema, &moves, error);
        if (r >= 0)
                r = job_read(bus, NULL, &job, error);
        if (r < 0)
                return r == -ENOENT ? 0 : r;
        r = fleet_query_open(bus, ALL_HOSTS, &fleet, error);
        if (r < 0)
                return r;

        LIST_FOREACH(const ShownMove, move, moves)
                if (!move->incoming && move->started_usec > 0 && streq(move->reason, JOB_DRAIN))
                        add_note(notes, move->vm_id, move->vm_name, NULL);

        fleet_query_ask(fleet, "ListOpenMoves", NULL);
        LIST_FOREACH(const ShownStep, step, job->steps)
                if (streq(step->fate, "moved") && is_moving(fleet, step->vm_id))
                        add_note(notes, step->vm_id, step->vm_name, NULL);

        fleet_query_ask(fleet, "ListVMs", NULL);
        LIST_FOREACH(const ShownStep, step, job->steps)
                LIST_FOREACH(const QueriedHost, host, fleet->hosts)
                        if (streq(step->fate, "moved") && owes(host, step, here))
                                add_note(notes, step->vm_id, step->vm_name, NULL);

        LIST_FOREACH(ShownStep, step, job->steps)
                if (streq(step->fate, "moved") && !find_note(*notes, step->vm_id) &&
                    !is_running(fleet, step->vm_id))
                        g_ptr_array_add(stopped, step);
        if (stopped->len > 0)
                fleet_query_ask(fleet, "ListDormantVMs", NULL);
        LIST_FOREACH(const ShownStep, step, stopped)
                (void) note_if_inactive(fleet, step->vm_id, here, &homecoming->left);
        return 0;
}

/* Takes a VM off a list of those that are awaited. It is back unless a reason is given. */
static void settle(Homecoming *homecoming, GPtrArray *awaited, size_t index, const char *reason) {
        const ShownVmNote *note = awaited->pdata[index];

        if (!reason && !homecoming->quiet)
                print_line("%s is back.", strempty(note->vm_name));
        add_note(reason ? &homecoming->missing : &homecoming->back, note->vm_id, note->vm_name, reason);
        g_ptr_array_remove_index(awaited, index);
}

static void check_put_away(Homecoming *homecoming, const ShownHost *host, const GPtrArray *vms) {
        for (size_t i = list_length(homecoming->put_away); i-- > 0;) {
                const ShownVmNote *awaited = homecoming->put_away->pdata[i],
                                  *now = find_note(host->put_away, awaited->vm_id);

                if (host->maintenance)
                        settle(homecoming, homecoming->put_away, i, "The host is being drained again.");
                else if (now && !isempty(now->detail))
                        settle(homecoming, homecoming->put_away, i, now->detail);
                else if (!now)
                        settle(homecoming,
                               homecoming->put_away,
                               i,
                               find_vm(vms, awaited->vm_id)
                                       ? NULL
                                       : "Its saved image has gone, or it runs on another host, so larsd "
                                         "has left it shut off.");
        }
}

static bool is_moving_vms(const QueriedHost *host) {
        LIST_FOREACH(const ShownVm, vm, host->records)
                if (!isempty(vm->move_id))
                        return true;
        return false;
}

static bool is_obstacle(const char *refusal) {
        return !isempty(refusal) && !streq(refusal, name_of(&refusal_names, REFUSAL_NONE));
}

/* Returns what the VM's host knows against sending it here: why its last try failed, or else why it doesn't
 * try. */
static Refusal
ask_why(FleetQuery *fleet, QueriedHost *host, const ShownVm *vm, const char *here, Error *why) {
        _cleanup_list_ GPtrArray *moves = NULL, *targets = NULL;
        const char *refusal = NULL;

        fleet->limit = 1;
        (void) fleet_query_ask_one(fleet, host, "ListMoves", vm->id, &moves, NULL);
        fleet->limit = 0;

        const ShownMove *last = list_first(moves);
        if (last && !last->incoming && streq(last->peer, here) && is_obstacle(last->refusal))
                refusal = error_set(why, last->refusal, "%s", strempty(last->detail));
        else
                (void) fleet_query_ask_one(fleet, host, "ListTargets", vm->id, &targets, NULL);
        LIST_FOREACH(const ShownTarget, target, targets)
                if (streq(target->peer, here) && is_obstacle(target->refusal))
                        refusal = error_set(why, target->refusal, "%s", strempty(target->detail));

        if (!refusal)
                return error_set(why,
                                 REFUSAL_NONE,
                                 "For the cause, run \"larsctl why %s %s\".",
                                 strempty(vm->name),
                                 here);
        return (Refusal) MAX(value_of(&refusal_names, refusal), REFUSAL_OTHER);
}

/* Keeps in the note of each awaited VM that this host runs why it hasn't come. */
static void ask_holder(FleetQuery *fleet, QueriedHost *host, Homecoming *homecoming, const char *here) {
        _cleanup_list_ GPtrArray *vms = TAKE_PTR(host->records);

        for (size_t i = list_length(homecoming->recalled); i-- > 0;) {
                ShownVmNote *awaited = homecoming->recalled->pdata[i];
                const ShownVm *vm = find_vm(vms, awaited->vm_id);
                Error why;

                if (!vm)
                        continue;

                Refusal refusal = ask_why(fleet, host, vm, here, &why);
                free(awaited->detail);
                awaited->detail = xasprintf("It is on %s. %s", host->name, why.message);
                if (homecoming->leaves_paused && vm->paused && refusal == REFUSAL_STATE) {
                        add_note(&homecoming->left, awaited->vm_id, awaited->vm_name, awaited->detail);
                        g_ptr_array_remove_index(homecoming->recalled, i);
                }
        }
}

/* Ends the wait for all VMs that are still away. */
static void give_up(sd_bus *bus, Homecoming *homecoming, const char *here) {
        _cleanup_fleet_query_ FleetQuery *fleet = NULL;

        if (fleet_query_open(bus, ALL_HOSTS, &fleet, NULL) >= 0)
                fleet_query_ask(fleet, "ListDormantVMs", NULL);
        while (list_length(homecoming->recalled) > 0) {
                const ShownVmNote *awaited = homecoming->recalled->pdata[0];

                if (fleet && !awaited->detail &&
                    note_if_inactive(fleet, awaited->vm_id, here, &homecoming->left))
                        g_ptr_array_remove_index(homecoming->recalled, 0);
                else
                        settle(homecoming,
                               homecoming->recalled,
                               0,
                               awaited->detail ?: "No host that answers runs it; see \"larsctl hosts\".");
        }
}

/* The hosts that have the VMs may be busy with moves of their own, as when they are drained in turn, and may
 * pass a VM on to an earlier home. */
static void look_elsewhere(sd_bus *bus, Homecoming *homecoming, const char *here) {
        _cleanup_fleet_query_ FleetQuery *fleet = NULL;

        homecoming->looked_usec = g_get_monotonic_time();
        if (fleet_query_open(bus, ALL_HOSTS, &fleet, NULL) < 0)
                return;

        fleet_query_ask(fleet, "ListOpenMoves", NULL);
        LIST_FOREACH(const ShownVmNote, awaited, homecoming->recalled)
                if (is_moving(fleet, awaited->vm_id))
                        homecoming->active_usec = g_get_monotonic_time();

        fleet_query_ask(fleet, "ListVMs", NULL);
        LIST_FOREACH(const QueriedHost, host, fleet->hosts)
                for (size_t i = list_length(homecoming->recalled); i-- > 0;) {
                        const ShownVmNote *awaited = homecoming->recalled->pdata[i];
                        const ShownVm *vm = find_vm(host->records, awaited->vm_id);

                        if (vm && !is_owed(vm, here))
                                g_ptr_array_remove_index(homecoming->recalled, i);
                        else if (vm && host->shown->maintenance && is_moving_vms(host))
                                homecoming->active_usec = g_get_monotonic_time();
                }

        LIST_FOREACH(ShownVmNote, awaited, homecoming->recalled)
                set_string(&awaited->detail, NULL);
        LIST_FOREACH(QueriedHost, host, fleet->hosts)
                ask_holder(fleet, host, homecoming, here);
}

static void check_recalled(sd_bus *bus,
                           Homecoming *homecoming,
                           const char *here,
                           const GPtrArray *vms,
                           const GPtrArray *moves) {
        usec_t now_usec = g_get_monotonic_time();

        LIST_FOREACH(const ShownMove, move, moves)
                if (is_under_way(move) && (move->incoming || streq(move->reason, JOB_DRAIN)))
                        homecoming->active_usec = now_usec;
        for (size_t i = list_length(homecoming->recalled); i-- > 0;) {
                const ShownVm *vm =
                        find_vm(vms, ((const ShownVmNote *) homecoming->recalled->pdata[i])->vm_id);

                if (vm && isempty(vm->move_id)) {
                        settle(homecoming, homecoming->recalled, i, NULL);
                        homecoming->active_usec = now_usec;
                }
        }
        if (list_length(homecoming->recalled) > 0 &&
            now_usec > MAX(homecoming->active_usec, homecoming->looked_usec) + LOOK_USEC)
                look_elsewhere(bus, homecoming, here);
        if (list_length(homecoming->recalled) > 0 &&
            homecoming->looked_usec > homecoming->active_usec + RECALL_TIMEOUT_USEC)
                give_up(bus, homecoming, here);
}

int homecoming_check(sd_bus *bus, void *userdata, Error *error) {
        _cleanup_list_ GPtrArray *vms = NULL, *moves = NULL;
        _cleanup_record_ ShownHost *host = NULL;
        Homecoming *homecoming = userdata;

        int r = client_host(bus, &host, error);
        if (r >= 0)
                r = client_list(bus, "ListVMs", NULL, &shown_vm_schema, &vms, error);
        if (r >= 0)
                r = client_list(bus, "ListOpenMoves", NULL, &shown_move_schema, &moves, error);
        if (r < 0)
                return r;

        check_put_away(homecoming, host, vms);
        check_recalled(bus, homecoming, strempty(host->name), vms, moves);
        return list_length(homecoming->put_away) + list_length(homecoming->recalled) == 0;
}

int homecoming_begin(sd_bus *bus, bool recall, Homecoming *homecoming, Error *error) {
        _cleanup_record_ ShownHost *before = NULL;

        int r = client_host(bus, &before, error);
        if (r >= 0)
                r = client_call(bus, "Undrain", NULL, error, "b", recall);
        if (r < 0)
                return r;

        homecoming->put_away = list_copy(before->put_away);
        if (recall)
                r = list_drained_vms(bus, strempty(before->name), homecoming, error);
        homecoming->active_usec = g_get_monotonic_time();
        return r;
}
