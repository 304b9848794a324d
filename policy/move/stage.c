/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* Puts what a move is doing into words, and measures its transfer by libvirt's latest figures. */

#include "policy/move/stage.h"

#include <inttypes.h>

#include "policy/move/handover.h"
#include "policy/move/source.h"

static MoveStage _printf_(3, 4) stage(const char *name, double progress, const char *format, ...) {
        MoveStage result = { .name = name, .progress = progress };
        va_list arguments;

        va_start(arguments, format);
        error_formatv(&result.summary, format, arguments);
        va_end(arguments);
        return result;
}

static MoveStage outcome_stage(const Move *move, const char *peer) {
        const char *way = move->incoming ? "from" : "to";

        switch (move->outcome) {
        case OUTCOME_MOVED:
                return stage("done", 1, "Moved %s %s", way, peer);
        case OUTCOME_POSSIBLE:
                return stage("done", 1, "Could move %s %s", way, peer);
        case OUTCOME_REFUSED:
                return stage("done", PROGRESS_UNKNOWN, "Can't move %s %s", way, peer);
        case OUTCOME_CANCELLED:
                return stage("done", PROGRESS_UNKNOWN, "The move %s %s was cancelled", way, peer);
        case OUTCOME_STOPPED:
                return stage("done", PROGRESS_UNKNOWN, "The VM stopped on its way %s %s", way, peer);
        default:
                return stage("done", PROGRESS_UNKNOWN, "The move %s %s failed", way, peer);
        }
}

/* --- The transfer --- */

/* The share of the guest's memory that QEMU has been through. The bytes sent would be no measure, since
 * pages of zeros take next to none. */
static double memory_share(const MoveProgress *progress) {
        const Observation *copy = &progress->copy;

        if (progress->convergence.bytes == 0)
                return 0;
        if (copy->memory_total_bytes == 0)
                return PROGRESS_UNKNOWN;
        return 1 - (double) MIN(copy->remaining_bytes, copy->memory_total_bytes) /
                           (double) copy->memory_total_bytes;
}

/* What the guest writes meanwhile adds to what remains. */
static double disk_share(const MoveProgress *progress) {
        const Observation *copy = &progress->copy;

        if (progress->convergence.bytes == 0)
                return 0;
        if (copy->bytes == 0)
                return PROGRESS_UNKNOWN;
        return (double) copy->bytes / ((double) copy->bytes + (double) copy->remaining_bytes);
}

static MoveStage migration_stage(const Move *move, const MoveProgress *progress) {
        const Offer *offer = move->offer;
        uint64_t pass = progress->convergence.pass;

        if (pass == 0 && offer && offer->manifest && offer->settings &&
            disk_copy_capacity(offer->settings, offer->manifest->needs) > 0)
                return stage("copying-disks", disk_share(progress), "Copying its disks");
        if (pass <= 1)
                return stage("copying-memory", memory_share(progress), "Copying its memory");

        /* Nobody knows how many more passes it will take, so no share would be true. */
        return stage("copying-changes",
                     PROGRESS_UNKNOWN,
                     "Copying the memory that has changed meanwhile (pass %" PRIu64 ", %s left)",
                     pass,
                     FORMAT_SIZE(progress->copy.remaining_bytes));
}

static MoveStage transfer_stage(const Move *move, const MoveProgress *progress) {
        if (move_is_delegated(move))
                return stage(
                        "delegated", PROGRESS_UNKNOWN, "Waiting for %s to move it", move->offer->manager);

        /* A request to shut down can't be taken back. */
        if (move->estimate.mechanism == MECHANISM_RESTART)
                return stage("shutting-down",
                             PROGRESS_UNKNOWN,
                             "Waiting for the guest to shut down%s",
                             progress->cancelled ? ", to start it again where it is" : "");
        if (progress->cancelled)
                return stage("rolling-back", PROGRESS_UNKNOWN, "Stopping the transfer");
        if (move->estimate.mechanism == MECHANISM_SUSPEND)
                return stage("saving", memory_share(progress), "Saving its memory");
        return migration_stage(move, progress);
}

/* --- The states --- */

static MoveStage starting_stage(const MoveProgress *progress, const char *peer) {
        if (progress->consent == CONSENT_ASKED)
                return stage("script", PROGRESS_UNKNOWN, "Waiting for Script= to agree");
        if (progress->findings.fetch_bytes > 0)
                return stage("preparing",
                             PROGRESS_UNKNOWN,
                             "Waiting for %s to fetch %s of its read-only files",
                             peer,
                             FORMAT_SIZE(progress->findings.fetch_bytes));
        return stage("preparing", PROGRESS_UNKNOWN, "Waiting for %s to be ready", peer);
}

static MoveStage open_stage(const Move *move, const MoveProgress *progress, const char *peer) {
        switch (move->state) {
        case MOVE_INSPECTING:
                return stage("checking", PROGRESS_UNKNOWN, "Checking that it can move");
        case MOVE_OFFERED:
                return stage("checking", PROGRESS_UNKNOWN, "Asking whether %s can take it", peer);
        case MOVE_WAITING:
                return stage("queued", PROGRESS_UNKNOWN, "Waiting for its turn");
        case MOVE_STARTING:
                return starting_stage(progress, peer);
        case MOVE_TRANSFERRING:
                return transfer_stage(move, progress);
        case MOVE_LOADING:
                return stage("loading",
                             PROGRESS_UNKNOWN,
                             "%s on %s",
                             move->estimate.mechanism == MECHANISM_SUSPEND ? "Loading its memory"
                                                                           : "Starting it",
                             peer);
        case MOVE_COMMITTING:
                return stage("handing-over", PROGRESS_UNKNOWN, "Handing it over to %s", peer);
        case MOVE_RETURNING:
                return stage("rolling-back", PROGRESS_UNKNOWN, "Putting it back as it was");
        case MOVE_ABORTING:
                return stage("rolling-back", PROGRESS_UNKNOWN, "Waiting for %s to give the move up", peer);

        case MOVE_PROBING:
                return stage("checking", PROGRESS_UNKNOWN, "Checking that it can come from %s", peer);
        case MOVE_BOOKED:
                return stage("queued", PROGRESS_UNKNOWN, "Waiting for its turn to come from %s", peer);
        case MOVE_RECEIVING:
                return stage("receiving", PROGRESS_UNKNOWN, "Receiving it from %s", peer);
        case MOVE_ADOPTING:
                return stage("handing-over", PROGRESS_UNKNOWN, "Taking it over from %s", peer);
        case MOVE_DROPPING:
                return stage("rolling-back", PROGRESS_UNKNOWN, "Removing what has come from %s", peer);
        default:
                return stage("unknown", PROGRESS_UNKNOWN, "In a state that this release doesn't know");
        }
}

MoveStage move_stage(const Move *move) {
        static const MoveProgress unobserved;
        const MoveProgress *progress = move->progress ?: &unobserved;
        const char *peer = strempty(move->peer);

        if (move->state == MOVE_DONE)
                return outcome_stage(move, peer);

        MoveStage result = move->unsettled
                                   ? stage("unsettled", PROGRESS_UNKNOWN, "Stuck, and may need an operator")
                                   : open_stage(move, progress, peer);
        if (!move->progress)
                result.progress = PROGRESS_UNKNOWN;
        result.cancellable =
                !move->incoming && !move_is_trial(move) && !progress->cancelled && source_can_withdraw(move);
        return result;
}
