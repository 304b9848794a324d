/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

/* Tells systemd when the daemon is ready, reloading or stopping, and keeps the line that "systemctl status"
 * shows up to date. It also asks systemd whether the host is shutting down. */

#include "agent/log/health.h"
#include "agent/loop/agent-handle.h"
#include "dbus/peer/peer-link.h"

typedef struct ServiceStatus ServiceStatus;

/* It reports readiness once `is_ready` returns true, or after a few seconds. */
ServiceStatus *service_status_new(const AgentHandle *handle,
                                  const Health *health,
                                  const PeerLink *link,
                                  bool (*is_ready)(void *userdata),
                                  void *userdata);
void service_status_free(ServiceStatus *status);

/* Has the status line brought up to date soon. */
void service_status_changed(ServiceStatus *status);
/* Call these before and after a reload. */
void service_status_reloading(const ServiceStatus *status);
void service_status_reloaded(ServiceStatus *status);
void service_status_stopping(void);

/* Asks systemd, and blocks for up to a second. Returns false if it doesn't answer. */
bool service_host_is_shutting_down(void);
