/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

/* Logs who asks for a change on another host. Both hosts do. */

#include "dbus/records/query.h"

typedef struct AuditLog AuditLog;

AuditLog *audit_log_new(void);
void audit_log_free(AuditLog *audit);

/* Returns words for a user of this host, such as "alice (uid 1000) on kvm1". The caller frees them. */
char *audit_describe_caller(uint32_t uid, const char *host);

/* Logs a change that a local caller sends along the query's route. */
void audit_log_sent(AuditLog *audit, const HostQuery *query);
/* Logs a change for this host that has come by way of that peer, and whether this host refuses it. */
void audit_log_received(AuditLog *audit, const HostQuery *query, const char *peer, bool refused);
