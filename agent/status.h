/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

/* How the daemon is doing: what it lacks, for the bus and the log, and its state, for systemd. */

#include "agent/daemon.h"

typedef enum LackKind {
        LACK_STORE,
        LACK_LIBVIRT,
        LACK_PEERS,
        LACK_CERTIFICATES,
        LACK_NETWORK,
        LACK_HOOK,
        LACK_METRICS,
        LACK_GUARDS,
        LACK_MODEL,
        LACK_KIND_COUNT,
} LackKind;

Status *status_new(Daemon *daemon);
void status_free(Status *status);

/* NULL once it is mended. Only a change is logged. */
void status_set_lack(Status *status, LackKind kind, const char *message);
void status_list_lacks(const Status *status, GPtrArray **lacks);

void status_changed(Status *status);
void status_reloading(const Status *status);
void status_reloaded(Status *status);
void status_stopping(void);
