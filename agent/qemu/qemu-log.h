/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

/* libvirt forgets a transient VM when it ends, and why any VM ended when it is restarted itself. But it
 * leaves lines in the log of the VM's QEMU, which are the only lasting record of what was done to the VM. */

#include <libvirt/libvirt.h>

#include "policy/records/task.h"

/* All zero if the log can't be read, or has been rotated. */
typedef struct LogHistory {
        unsigned starts;
        unsigned migrations; /* that began to send */
        StopCause stop;      /* of the last process */
} LogHistory;

/* Returns what that text of a log shows. Lines from before `since_usec`, on the wall clock, are skipped. */
LogHistory qemu_log_parse(const char *log, usec_t since_usec);
/* The same for a VM's log after its first `skip_bytes`. That is the better bookmark, since the clock may be
 * set. */
LogHistory
qemu_log_read(virConnectPtr connection, const char *vm_name, uint64_t skip_bytes, usec_t since_usec);
/* Returns the size of the log, or 0 if there is none. */
uint64_t qemu_log_size(virConnectPtr connection, const char *vm_name);

/* Returns a new string. */
char *qemu_log_path(const char *vm_name);

/* Whether one migration began, and libvirt has irrevocably decided that it succeeded. */
static inline bool qemu_log_shows_migrated(LogHistory history) {
        return history.stop == STOP_MIGRATED && history.migrations == 1 && history.starts == 0;
}
