/* SPDX-License-Identifier: LGPL-2.1-or-later */
#include "sim/ledger.h"

#include "sim/csv.h"

void ledger_init(Ledger *ledger, FILE *events, usec_t offset_usec) {
        *ledger = (Ledger){ .smallest = { UINT64_MAX, UINT64_MAX },
                            .events = events,
                            .offset_usec = offset_usec };
        if (events)
                fputs("time,event,vm,host,to\n", events);
}

static void log_event(Ledger *ledger, const char *event, const Guest *guest, const Host *host) {
        if (!ledger->events)
                return;

        csv_write_seconds(ledger->events, ledger->now_usec + ledger->offset_usec);
        fprintf(ledger->events, ",%s,", event);
        if (guest)
                csv_write_id(ledger->events, guest->vm->id);
        fprintf(ledger->events,
                ",%s,%s\n",
                host->agent->name,
                guest && guest->target ? guest->target->agent->name : "");
}

void ledger_count(Ledger *ledger, Host *host) {
        double seconds = usec_to_seconds(ledger->now_usec - host->counted_usec);
        Resources spare = resources_sub(host->room, host->used);
        Score *score = &ledger->score;

        host->counted_usec = ledger->now_usec;
        if (host->n_vms == 0)
                return;

        score->host_seconds += seconds;
        if (spare.memory_bytes < ledger->smallest.memory_bytes)
                score->stranded_cpu_seconds += seconds * (double) spare.vcpus / (double) host->room.vcpus;
        if (spare.vcpus < ledger->smallest.vcpus)
                score->stranded_memory_seconds +=
                        seconds * (double) spare.memory_bytes / (double) host->room.memory_bytes;
}

static void take_room(Ledger *ledger, Host *host, Resources size) {
        ledger_count(ledger, host);
        host->used = resources_add(host->used, size);
        host->load = resources_load(host->used, host->room);
        if (host->n_vms++ == 0)
                ledger->n_busy++;
        ledger->score.peak_hosts = MAX(ledger->score.peak_hosts, ledger->n_busy);
}

static void release_room(Ledger *ledger, Host *host, Resources size) {
        ledger_count(ledger, host);
        host->used = resources_sub(host->used, size);
        host->load = resources_load(host->used, host->room);
        if (--host->n_vms == 0)
                ledger->n_busy--;
}

void ledger_place(Ledger *ledger, Guest *guest, Host *host) {
        Resources size = guest->vm->size;

        log_event(ledger, "place", guest, host);
        ledger->score.arrivals++;
        ledger->score.forced_openings += host->n_vms > 0 && ledger->now_usec < host->forced_usec;
        take_room(ledger, host, size);
        ledger->smallest.vcpus = MIN(ledger->smallest.vcpus, size.vcpus);
        ledger->smallest.memory_bytes = MIN(ledger->smallest.memory_bytes, size.memory_bytes);
        guest->host = host;
}

void ledger_exit(Ledger *ledger, Guest *guest) {
        log_event(ledger, "exit", guest, guest->host);
        release_room(ledger, TAKE_PTR(guest->host), guest->vm->size);
}

void ledger_start_move(Ledger *ledger, Guest *guest, Host *target) {
        Score *score = &ledger->score;

        guest->target = target;
        log_event(ledger, "move-start", guest, guest->host);
        take_room(ledger, target, guest->vm->size);

        score->migrations++;
        score->moved_bytes += guest->vm->size.memory_bytes;
        score->short_lived_moves += guest->vm->end_usec - ledger->now_usec < USEC_PER_HOUR;
        score->repeated_moves +=
                guest->moved_usec != USEC_INFINITY && ledger->now_usec - guest->moved_usec < USEC_PER_HOUR;
        guest->moved_usec = ledger->now_usec;
}

void ledger_end_move(Ledger *ledger, Guest *guest) {
        log_event(ledger, "move-end", guest, guest->host);
        release_room(ledger, guest->host, guest->vm->size);
        guest->origin = guest->host;
        guest->host = TAKE_PTR(guest->target);
}

void ledger_abort_move(Ledger *ledger, Guest *guest) {
        release_room(ledger, guest->target, guest->vm->size);
        log_event(ledger, "move-abort", guest, guest->host);
        guest->target = NULL;
}

void ledger_set_closed(Ledger *ledger, Host *host, bool closed) {
        if (host->closed == closed)
                return;

        log_event(ledger, closed ? "close" : "open", NULL, host);
        host->closed = closed;
        if (closed)
                ledger->score.closings++;
        else if (host->n_vms > 0)
                host->forced_usec = ledger->now_usec + OPENING_NOTICE_USEC;
}
