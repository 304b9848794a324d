/* SPDX-License-Identifier: LGPL-2.1-or-later */

/* Counts what each simulated host holds, and keeps the score and the event log in step with that. */

#include "sim/fleet/accounting.h"

#include "sim/trace/csv-writer.h"

void accounting_init(Accounting *accounting, FILE *events, usec_t offset_usec) {
        *accounting = (Accounting){ .smallest = { UINT64_MAX, UINT64_MAX },
                                    .events = events,
                                    .offset_usec = offset_usec };
        if (events)
                fputs("time,event,vm,host,to\n", events);
}

static void log_event(Accounting *accounting, const char *event, const SimVm *guest, const SimHost *host) {
        if (!accounting->events)
                return;

        csv_write_seconds(accounting->events, accounting->now_usec + accounting->offset_usec);
        fprintf(accounting->events, ",%s,", event);
        if (guest)
                csv_write_id(accounting->events, guest->vm->id);
        fprintf(accounting->events,
                ",%s,%s\n",
                host->agent->name,
                guest && guest->target ? guest->target->agent->name : "");
}

void accounting_count(Accounting *accounting, SimHost *host) {
        double seconds = usec_to_seconds(accounting->now_usec - host->counted_usec);
        Resources spare = resources_sub(host->room, host->used);
        Score *score = &accounting->score;

        host->counted_usec = accounting->now_usec;
        if (host->n_vms == 0)
                return;

        host->busy_seconds += seconds;
        score->host_seconds += seconds;
        if (spare.memory_bytes < accounting->smallest.memory_bytes)
                score->stranded_cpu_seconds += seconds * (double) spare.vcpus / (double) host->room.vcpus;
        if (spare.vcpus < accounting->smallest.vcpus)
                score->stranded_memory_seconds +=
                        seconds * (double) spare.memory_bytes / (double) host->room.memory_bytes;
}

static void take_room(Accounting *accounting, SimHost *host, Resources size) {
        accounting_count(accounting, host);
        host->used = resources_add(host->used, size);
        host->load = resources_load(host->used, host->room);
        if (host->n_vms++ == 0)
                accounting->n_busy++;
        accounting->score.peak_hosts = MAX(accounting->score.peak_hosts, accounting->n_busy);
}

static void release_room(Accounting *accounting, SimHost *host, Resources size) {
        accounting_count(accounting, host);
        host->used = resources_sub(host->used, size);
        host->load = resources_load(host->used, host->room);
        if (--host->n_vms == 0)
                accounting->n_busy--;
}

void accounting_place(Accounting *accounting, SimVm *guest, SimHost *host) {
        Resources size = guest->vm->size;

        log_event(accounting, "place", guest, host);
        accounting->score.arrivals++;
        accounting->score.forced_openings += host->n_vms > 0 && accounting->now_usec < host->forced_usec;
        take_room(accounting, host, size);
        accounting->smallest.vcpus = MIN(accounting->smallest.vcpus, size.vcpus);
        accounting->smallest.memory_bytes = MIN(accounting->smallest.memory_bytes, size.memory_bytes);
        guest->host = host;
}

void accounting_exit(Accounting *accounting, SimVm *guest) {
        log_event(accounting, "exit", guest, guest->host);
        release_room(accounting, TAKE_PTR(guest->host), guest->vm->size);
}

void accounting_start_move(Accounting *accounting, SimVm *guest, SimHost *target) {
        Score *score = &accounting->score;

        guest->target = target;
        log_event(accounting, "move-start", guest, guest->host);
        take_room(accounting, target, guest->vm->size);

        score->migrations++;
        score->moved_bytes += guest->vm->size.memory_bytes;
        score->short_lived_moves += guest->vm->end_usec - accounting->now_usec < USEC_PER_HOUR;
        score->repeated_moves += guest->moved_usec != USEC_INFINITY &&
                                 accounting->now_usec - guest->moved_usec < USEC_PER_HOUR;
        guest->moved_usec = accounting->now_usec;
}

void accounting_end_move(Accounting *accounting, SimVm *guest) {
        log_event(accounting, "move-end", guest, guest->host);
        release_room(accounting, guest->host, guest->vm->size);
        guest->origin = guest->host;
        guest->host = TAKE_PTR(guest->target);
}

void accounting_abort_move(Accounting *accounting, SimVm *guest) {
        release_room(accounting, guest->target, guest->vm->size);
        log_event(accounting, "move-abort", guest, guest->host);
        guest->target = NULL;
}

void accounting_set_closed(Accounting *accounting, SimHost *host, bool closed) {
        if (host->closed == closed)
                return;

        log_event(accounting, closed ? "close" : "open", NULL, host);
        host->closed = closed;
        if (closed)
                accounting->score.closings++;
        else if (host->n_vms > 0)
                host->forced_usec = accounting->now_usec + OPENING_NOTICE_USEC;
}
