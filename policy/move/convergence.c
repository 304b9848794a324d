/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* Judges from QEMU's figures whether a transfer has stalled or will never end. */

#include "policy/move/convergence.h"

#include "policy/records/disk-copy.h"
#include "policy/rules/preflight.h"

/* A migration that sends nothing for this long has lost its link. A save may wait longer for its storage. */
#define STALL_USEC (20 * USEC_PER_SEC)
#define SAVE_STALL_USEC (2 * USEC_PER_MINUTE)

/* Before the first byte the target allocates the VM's memory, and after the last an image is written out. */
#define IDLE_USEC (10 * USEC_PER_MINUTE)

/* A migration doesn't converge if so many passes, over this long, were all above this share of an earlier
 * one. Auto-converge needs longer to slow the guest down. */
#define FLAT_PASSES 3
#define FLAT_USEC (20 * USEC_PER_SEC)
#define SHRINK_SHARE 0.9
#define AUTO_CONVERGE_FACTOR 3

/* Disks are mirrored before the first pass, and the mirror sends again whatever the guest writes. It has
 * fallen behind if it sends the disks this many times over without coming nearer to its end. */
#define MIRROR_COPIES_MAX 4

/* A migration is first allowed QEMU's usual downtime, so that a guest which needs no more isn't paused for
 * longer. From the third pass on it gets an eighth, a quarter, a half and then all of its limit. */
#define FIRST_DOWNTIME_USEC (300 * USEC_PER_MSEC)
#define FIRST_RAISED_PASS 3
#define FULL_DOWNTIME_PASS 6

usec_t convergence_downtime_usec(const Convergence *convergence, const Offer *offer) {
        usec_t limit_usec = offer->settings->max_downtime_usec,
               first_usec = MIN(limit_usec, FIRST_DOWNTIME_USEC);

        if (convergence->pass < FIRST_RAISED_PASS)
                return first_usec;
        return MAX(first_usec,
                   limit_usec >> (FULL_DOWNTIME_PASS - MIN(convergence->pass, FULL_DOWNTIME_PASS)));
}

void convergence_note(Convergence *convergence, const Observation *copy, usec_t now_usec) {
        convergence->sending = copy->bytes > 0 && copy->remaining_bytes > 0;
        if (copy->bytes > convergence->bytes) {
                convergence->bytes = copy->bytes;
                convergence->sent_usec = now_usec;
        }
        if (copy->pass == 0 && (convergence->least_remaining_bytes == 0 ||
                                copy->remaining_bytes < convergence->least_remaining_bytes)) {
                convergence->least_remaining_bytes = copy->remaining_bytes;
                convergence->nearest_bytes = copy->bytes;
        }
        if (copy->pass <= convergence->pass || copy->memory_bytes < convergence->pass_began_bytes)
                return;

        /* Several passes may have ended since the last look. The first that is seen is no yardstick: a
         * migration's first skips the pages that the guest has yet to touch, and a restarted agent sees only
         * the rest of one. */
        uint64_t pass_bytes =
                (copy->memory_bytes - convergence->pass_began_bytes) / (copy->pass - convergence->pass);
        if (convergence->passes_seen >= 2 &&
            (convergence->least_pass == 0 ||
             (double) pass_bytes < SHRINK_SHARE * (double) convergence->least_pass_bytes)) {
                convergence->least_pass_bytes = pass_bytes;
                convergence->least_pass = copy->pass;
                convergence->least_usec = now_usec;
        }
        convergence->passes_seen++;
        convergence->pass = copy->pass;
        convergence->pass_began_bytes = copy->memory_bytes;
}

Refusal convergence_judge(const Convergence *convergence, const Offer *offer, usec_t now_usec, Error *why) {
        usec_t stall_usec = !convergence->sending                ? IDLE_USEC
                            : offer->mechanism == MECHANISM_LIVE ? STALL_USEC
                                                                 : SAVE_STALL_USEC;

        if (usec_sub(now_usec, convergence->sent_usec) >= stall_usec)
                return refuse(why,
                              REFUSAL_FAILED,
                              "The transfer sent nothing for %s.",
                              FORMAT_DURATION(stall_usec));
        if (offer->mechanism != MECHANISM_LIVE)
                return REFUSAL_NONE;

        uint64_t disk_bytes = disk_copy_capacity(offer->settings, offer->manifest->needs);
        if (convergence->pass == 0 && disk_bytes > 0 &&
            (convergence->bytes - convergence->nearest_bytes) / MIRROR_COPIES_MAX > disk_bytes)
                return refuse(why,
                              REFUSAL_TOO_BUSY,
                              "The guest wrote to its disks faster than the link copied them.");

        /* It gets one whole pass with all the downtime that it may have. */
        if (offer->settings->max_downtime_usec > FIRST_DOWNTIME_USEC &&
            convergence->pass <= FULL_DOWNTIME_PASS + 1)
                return REFUSAL_NONE;

        uint64_t factor = offer->settings->auto_converge ? AUTO_CONVERGE_FACTOR : 1;
        if (convergence->least_pass > 0 &&
            convergence->pass - convergence->least_pass >= FLAT_PASSES * factor &&
            usec_sub(now_usec, convergence->least_usec) >= FLAT_USEC * factor)
                return refuse(
                        why,
                        REFUSAL_TOO_BUSY,
                        "The guest dirtied its memory as fast as the link carried it: each pass sent about "
                        "%s again.",
                        FORMAT_SIZE(convergence->least_pass_bytes));
        return REFUSAL_NONE;
}
