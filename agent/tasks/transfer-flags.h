/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

/* What this process itself knows of its recent transfers, which tasks on other threads need and libvirt
 * can't tell: a cancellation may come before the transfer has a job that libvirt could abort, and a shutdown
 * never has one. Thread-safe. */

#include "base/macro.h"

typedef enum TransferFlag {
        TRANSFER_UNDER_WAY = 1 << 0,
        TRANSFER_CANCELLED = 1 << 1,
        TRANSFER_MIGRATED = 1 << 2,
} TransferFlag;

/* Sets and clears TransferFlags of that move's transfer, and returns them as they were. */
unsigned transfer_change_flags(uint64_t move_id, unsigned set, unsigned clear);

/* These return whether TRANSFER_UNDER_WAY or TRANSFER_MIGRATED is set. */
bool transfer_under_way(uint64_t move_id);
bool transfer_has_migrated(uint64_t move_id);
