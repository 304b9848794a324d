/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* Sizes, books and counts the disks that moves copy. */

#include "policy/move/copied-disks.h"

#include "policy/move/handover.h"

void copied_disks_note_findings(Move *move, const Report *report) {
        Estimate *estimate = &move->estimate;
        uint64_t fetch_bytes = report->findings.fetch_bytes;

        /* What the transfer was begun with stays, even if the target's agent is restarted. */
        if (move->state >= MOVE_TRANSFERRING && !report->findings.own_nvram)
                return;
        move->progress->findings = report->findings;
        if (report->target_state != TARGET_POSSIBLE)
                return;

        estimate->bytes = bytes_add(estimate->bytes, fetch_bytes);
        estimate->duration_usec =
                usec_add(estimate->duration_usec,
                         usec_from_seconds((double) fetch_bytes / (double) MAX(estimate->bytes_per_sec, 1)));
}
