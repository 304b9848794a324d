/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* Lets other threads see or cancel a transfer that is under way.
 *
 * A table of fixed size, in which new transfers replace the oldest that have ended. */

#include "agent/tasks/transfer-flags.h"

#include <glib.h>

/* Far more moves than one host has open at once. */
#define RECENT_MOVES 256

static struct {
        uint64_t move_id;
        unsigned flags;
} recent[RECENT_MOVES];
static size_t recent_next;
static GMutex recent_lock;

unsigned transfer_change_flags(uint64_t move_id, unsigned set, unsigned clear) {
        g_autoptr(GMutexLocker) _unused_ locker = g_mutex_locker_new(&recent_lock);
        size_t i = 0;

        while (i < RECENT_MOVES && recent[i].move_id != move_id)
                i++;
        if (i == RECENT_MOVES) {
                if (set == 0)
                        return 0;
                /* One transfer may outlast any number of later ones. */
                for (size_t tries = 0;
                     tries == 0 || (tries < RECENT_MOVES && (recent[i].flags & TRANSFER_UNDER_WAY));
                     tries++)
                        i = recent_next++ % RECENT_MOVES;
                recent[i].move_id = move_id;
                recent[i].flags = 0;
        }

        unsigned flags = recent[i].flags;
        recent[i].flags = (flags | set) & ~clear;
        return flags;
}

bool transfer_under_way(uint64_t move_id) {
        return transfer_change_flags(move_id, 0, 0) & TRANSFER_UNDER_WAY;
}

bool transfer_has_migrated(uint64_t move_id) {
        return transfer_change_flags(move_id, 0, 0) & TRANSFER_MIGRATED;
}
