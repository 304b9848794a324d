/* SPDX-License-Identifier: LGPL-2.1-or-later */

/* Answers the simulated agents' tasks, and times live migrations over shared links. */

#include "sim/fleet/hypervisor.h"

#include <inttypes.h>
#include <math.h>

#include "base/alloc.h"

/* The most by which a transfer overruns its size. A longer one would be aborted each time that it was
 * tried. */
#define OVERRUN_MAX 8.0

typedef struct SimTransfer {
        SimVm *guest;
        Task *task;
        double remaining_bytes;
        double bytes_per_sec;
        usec_t end_usec; /* at that rate */
} SimTransfer;

static SimTransfer *transfer_at(const Fleet *fleet, size_t index) {
        return &g_array_index(fleet->transfers, SimTransfer, index);
}

static size_t transfer_index(const Fleet *fleet, const SimVm *guest) {
        size_t index = 0;

        while (transfer_at(fleet, index)->guest != guest)
                index++;
        return index;
}

void hypervisor_init(Fleet *fleet) {
        fleet->transfers = g_array_new(false, false, sizeof(SimTransfer));
        fleet->next_transfer_usec = USEC_INFINITY;
}

void hypervisor_done(Fleet *fleet) {
        for (size_t i = 0; i < fleet->transfers->len; i++)
                record_unref(transfer_at(fleet, i)->task);
        g_array_unref(fleet->transfers);
}

static double remaining_bytes(const Fleet *fleet, const SimTransfer *transfer) {
        double seconds = usec_to_seconds(fleet_now(fleet) - fleet->transfers_usec);

        return MAX(transfer->remaining_bytes - seconds * transfer->bytes_per_sec, 0);
}

/* Recomputes the rate and the end of every transfer, after one has started or stopped. */
static void share_links(Fleet *fleet) {
        fleet->next_transfer_usec = USEC_INFINITY;
        for (size_t i = 0; i < fleet->transfers->len; i++) {
                SimTransfer *transfer = transfer_at(fleet, i);
                uint64_t cap = transfer->task->bytes_per_sec;
                uint64_t share = LINK_BYTES_PER_SEC /
                                 MAX(transfer->guest->host->n_out, transfer->guest->target->n_in);

                transfer->remaining_bytes = remaining_bytes(fleet, transfer);
                transfer->bytes_per_sec = (double) (cap > 0 ? MIN(cap, share) : share);

                usec_t left_usec = usec_from_seconds(transfer->remaining_bytes / transfer->bytes_per_sec);
                transfer->end_usec = usec_add(fleet_now(fleet) + 1, left_usec);
                fleet->next_transfer_usec = MIN(fleet->next_transfer_usec, transfer->end_usec);
        }
        fleet->transfers_usec = fleet_now(fleet);
}

/* Takes the guest's transfer off its links, and gives the caller its task. */
static Task *stop_transfer(Fleet *fleet, const SimVm *guest) {
        size_t index = transfer_index(fleet, guest);
        Task *task = transfer_at(fleet, index)->task;

        g_array_remove_index(fleet->transfers, index);
        guest->host->n_out--;
        guest->target->n_in--;
        share_links(fleet);
        return task;
}

static void add_setting(VmInfo *info, const char *key, const char *value) {
        Setting *setting = record_new(&setting_schema);

        *setting = (Setting){ .key = xstrdup(key), .value = xstrdup(value) };
        list_append(&info->settings, setting);
}

/* Writes the declaration as an operator would. Lifetime= says nothing of a VM whose age is unknown. */
static void declare(const Fleet *fleet, const TraceVm *vm, VmInfo *info) {
        if (vm->declared_usec == USEC_INFINITY)
                add_setting(info, "Lifetime", "permanent");
        else if (vm->age_known) {
                _cleanup_free_ char *text =
                        xasprintf("%" PRIu64 "ms", MAX(vm->declared_usec / USEC_PER_MSEC, 1));

                add_setting(info, "Lifetime", text);
        } else {
                usec_t end_usec =
                        usec_add(fleet_clock(fleet, vm->start_usec), trace_vm_declared_left_usec(vm));
                g_autoptr(GDateTime) end = g_date_time_new_from_unix_utc((gint64) (end_usec / USEC_PER_SEC));
                g_autofree char *text = end ? g_date_time_format_iso8601(end) : NULL;

                add_setting(info, "Ends", text);
        }
}

static void report_seen(Fleet *fleet, SimHost *host, const SimVm *guest) {
        _cleanup_record_ VmInfo *info = record_new(&vm_info_schema);
        const TraceVm *vm = guest->vm;

        *info = (VmInfo){
                .id = xstrdup(vm->id),
                .name = xstrdup(vm->id),
                .owner = xstrdup(vm->group),
                .size = vm->size,
                .age_known = vm->age_known,
                .born_usec = vm->age_known ? fleet_clock(fleet, vm->start_usec) - vm->age_usec : 0,
                .born_recorded = true,
                .move_id = guest->move_id,
        };
        if (vm->pinned)
                add_setting(info, "Mechanisms", "none");
        if (vm->declared_usec > 0)
                declare(fleet, vm, info);
        fleet_step(fleet, host, &(Event){ .kind = EVENT_VM_SEEN, .record = info });
}

static void report_gone(Fleet *fleet, SimHost *host, const SimVm *guest, Ending ending) {
        fleet_step(fleet, host, &(Event){ .kind = EVENT_VM_GONE, .name = guest->vm->id, .ending = ending });
}

static Observation observe(const Fleet *fleet, const SimHost *host, const SimVm *guest) {
        if (!guest)
                return (Observation){ .state = COPY_ABSENT };

        uint64_t size = guest->vm->size.memory_bytes;
        if (guest->target && (host == guest->host || host == guest->target)) {
                const SimTransfer *transfer = transfer_at(fleet, transfer_index(fleet, guest));
                uint64_t remaining = (uint64_t) remaining_bytes(fleet, transfer);

                return (Observation){ .state = host == guest->host ? COPY_LEAVING : COPY_ARRIVING,
                                      .move_id = guest->move_id,
                                      .bytes = size - MIN(remaining, size),
                                      .remaining_bytes = remaining };
        }
        if (host == guest->host)
                return (Observation){ .state = guest->paused ? COPY_PAUSED : COPY_RUNNING,
                                      .move_id = guest->move_id,
                                      .bytes = guest->paused ? size : 0 };

        bool migrated = host == guest->origin;
        return (Observation){ .state = COPY_ABSENT, .migrated = migrated, .bytes = migrated ? size : 0 };
}

static VmManifest *manifest_of(const SimVm *guest) {
        VmManifest *manifest = record_new(&manifest_schema);

        manifest->vm_id = xstrdup(guest->vm->id);
        manifest->name = xstrdup(guest->vm->id);
        manifest->size = guest->vm->size;
        return manifest;
}

static void answer(Fleet *fleet, SimHost *host, const Task *task, const char *error) {
        _cleanup_record_ TaskResult *result = record_new(&task_result_schema);
        const SimVm *guest = fleet_guest(fleet, task->vm_id);
        const SimHost *observed = task->kind == TASK_OBSERVE_PEER ? fleet_host(fleet, task->peer) : host;

        *result = (TaskResult){
                .kind = task->kind,
                .move_id = task->move_id,
                .vm_id = xstrdup(task->vm_id),
                .error = xstrdup(error),
                .copy = observed ? observe(fleet, observed, guest) : (Observation){ 0 },
                .manifest = task->kind == TASK_INSPECT && !error ? manifest_of(guest) : NULL,
                .dirty_known = !error,
        };
        fleet_step(fleet, host, &(Event){ .kind = EVENT_TASK_DONE, .record = result });
}

static void begin_transfer(Fleet *fleet, SimVm *guest, SimHost *target, const Task *task) {
        SimTransfer transfer = { .guest = guest,
                                 .task = record_ref(task),
                                 .remaining_bytes = (double) guest->vm->size.memory_bytes };

        /* A VM overruns alike in every run, so that runs can be compared. */
        if (fleet->options.tail_index > 0)
                transfer.remaining_bytes *= fmin(pow(random_unit(&(Random){ text_hash(guest->vm->id) }),
                                                     -1 / fleet->options.tail_index),
                                                 OVERRUN_MAX);

        const Move *move = agent_move(guest->host->agent, task->move_id);
        if (move)
                fleet->accounting.score.downtime_usec += move->estimate.downtime_usec;

        guest->move_id = task->move_id;
        guest->origin = NULL;
        accounting_start_move(&fleet->accounting, guest, target);
        guest->host->n_out++;
        target->n_in++;
        g_array_append_val(fleet->transfers, transfer);
        share_links(fleet);
        report_seen(fleet, target, guest);
}

/* Returns the transfer's task, which has yet to be answered. */
static Task *abort_transfer(Fleet *fleet, SimVm *guest) {
        Task *task = stop_transfer(fleet, guest);
        SimHost *target = guest->target;

        accounting_abort_move(&fleet->accounting, guest);
        report_gone(fleet, target, guest, ENDING_INTERRUPTED);
        return task;
}

static void report_source_gone(Fleet *fleet, SimHost *source, const SimVm *guest, Ending ending) {
        if (ending == ENDING_MIGRATED)
                fleet_step(fleet, source, &(Event){ .kind = EVENT_VM_MIGRATED_OUT, .name = guest->vm->id });
        report_gone(fleet, source, guest, ending);
}

void hypervisor_finish_transfer(Fleet *fleet) {
        size_t index = 0;

        while (transfer_at(fleet, index)->end_usec != fleet_now(fleet))
                index++;

        SimVm *guest = transfer_at(fleet, index)->guest;
        SimHost *source = guest->host;
        _cleanup_record_ Task *task = stop_transfer(fleet, guest);

        accounting_end_move(&fleet->accounting, guest);
        guest->paused = true;
        report_seen(fleet, guest->host, guest);
        report_source_gone(fleet, source, guest, ENDING_MIGRATED);
        answer(fleet, source, task, NULL);
}

void hypervisor_start(Fleet *fleet, SimVm *guest, SimHost *host) {
        accounting_place(&fleet->accounting, guest, host);
        report_seen(fleet, host, guest);
}

void hypervisor_report(Fleet *fleet, const SimVm *guest) {
        report_seen(fleet, guest->host, guest);
}

void hypervisor_end(Fleet *fleet, SimVm *guest) {
        _cleanup_record_ Task *task = guest->target ? abort_transfer(fleet, guest) : NULL;
        SimHost *host = guest->host;

        accounting_exit(&fleet->accounting, guest);
        if (!task) {
                report_gone(fleet, host, guest, ENDING_EXITED);
                return;
        }
        report_source_gone(fleet, host, guest, ENDING_EXITED);
        answer(fleet, host, task, "The guest shut down.");
}

/* Returns NULL if the transfer has begun, or else why not. */
static const char *try_transfer(Fleet *fleet, SimVm *guest, const Task *task) {
        SimHost *target = fleet_host(fleet, task->peer);

        if (task->mechanism != MECHANISM_LIVE)
                return "Only live migration is simulated.";
        if (guest->target)
                return "A migration is under way.";
        if (!target || !host_has_room(target, guest->vm->size))
                return "The target has no room.";

        begin_transfer(fleet, guest, target, task);
        return NULL;
}

/* Does a task to a guest that is on the host. Returns why it failed, or NULL. */
static const char *run_local_task(Fleet *fleet, SimHost *host, SimVm *guest, const Task *task) {
        switch (task->kind) {
        case TASK_TRANSFER:
                return try_transfer(fleet, guest, task);
        case TASK_CANCEL:
                if (guest->target) {
                        _cleanup_record_ Task *transfer = abort_transfer(fleet, guest);

                        answer(fleet, host, transfer, "The migration was cancelled.");
                }
                return NULL;
        case TASK_RESUME:
                if (guest->paused && guest->move_id == task->move_id) {
                        guest->paused = false;
                        report_seen(fleet, host, guest);
                }
                return NULL;
        case TASK_ADOPT:
                if (guest->target)
                        return "A migration is under way.";
                guest->move_id = 0;
                report_seen(fleet, host, guest);
                return NULL;
        default:
                return NULL;
        }
}

void hypervisor_run_task(Fleet *fleet, SimHost *host, const Task *task) {
        SimVm *guest = fleet_guest(fleet, task->vm_id);
        const char *error = NULL;

        if (guest && guest->host == host)
                error = run_local_task(fleet, host, guest, task);
        else if (task->kind == TASK_INSPECT || task->kind == TASK_MEASURE || task->kind == TASK_TRANSFER)
                error = "The VM isn't running here.";

        if (error || task->kind != TASK_TRANSFER)
                answer(fleet, host, task, error);
}
