/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

/* libvirt forgets a VM that has migrated away, but leaves lines in the log of its QEMU. They are the only
 * lasting record of why a transient VM ended, and of whether it was migrated a second time. */

#include <libvirt/libvirt.h>

#include "base/units.h"

typedef enum LogVerdict {
        LOG_SILENT,   /* the log can't be read, or doesn't tell */
        LOG_MIGRATED, /* one migration began, and ended the VM */
        LOG_OTHER,    /* the VM was stopped, started again, or migrated once more */
} LogVerdict;

/* What has happened since `since_usec`, on the real-time clock. */
LogVerdict qemu_log_judge(const char *log, usec_t since_usec);
LogVerdict qemu_log_read(virConnectPtr connection, const char *vm_name, usec_t since_usec);
