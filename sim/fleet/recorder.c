/* SPDX-License-Identifier: LGPL-2.1-or-later */

/* Copies simulated agents' records into a fleet's history. */

#include "sim/fleet/recorder.h"

#include "policy/reasons/consolidate/consolidate.h"

static void record_move(FleetHistory *history, const SimHost *host, const Move *move) {
        if (!move->incoming && move->started_usec > 0)
                fleet_history_add_move(history,
                                       (PastMove){ .time_usec = move->started_usec,
                                                   .source = history->hosts->pdata[host->index],
                                                   .target = move->peer,
                                                   .vm_id = move->vm_id,
                                                   .vm_name = move->vm_name,
                                                   .reason = name_of(&reason_names, (int) move->reason),
                                                   .outcome = name_of(&outcome_names, (int) move->outcome),
                                                   .decision_id = move->decision_id,
                                                   .bytes = move->bytes,
                                                   .predicted_usec = move->estimate.duration_usec,
                                                   .duration_usec = move->duration_usec });
}

void recorder_add_row(FleetHistory *history, const SimHost *host, Table table, const void *record) {
        HostHistory *own = history->hosts->pdata[host->index];

        if (table == TABLE_LIVES)
                host_history_add_life(own, record);
        else if (table == TABLE_DECISIONS)
                host_history_add_decision(own, record);
        else if (table == TABLE_MOVES)
                record_move(history, host, record);
}

void recorder_add_present(FleetHistory *history, const SimHost *host) {
        HostHistory *own = history->hosts->pdata[host->index];

        LIST_FOREACH(const Vm, vm, host->agent->vms)
                host_history_add_life(own, &vm->life);
        LIST_FOREACH(const Move, move, host->agent->moves)
                record_move(history, host, move);

        _cleanup_record_ Decision *decision = consolidate_describe(host->agent);
        host_history_set_blockers(own, decision);
}
