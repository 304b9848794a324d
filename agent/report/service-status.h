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

ServiceStatus *service_status_new(Daemon *daemon);
void service_status_free(ServiceStatus *status);

/* NULL once it is mended. Only a change is logged. */
void status_set_lack(ServiceStatus *status, LackKind kind, const char *message);
void status_list_lacks(const ServiceStatus *status, GPtrArray **lacks);

void service_status_changed(ServiceStatus *status);
void service_status_reloading(const ServiceStatus *status);
void service_status_reloaded(ServiceStatus *status);
void service_status_stopping(void);
