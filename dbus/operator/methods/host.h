/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

/* The bus methods that pause, resume or reload this host, and those that send a query to another.
 * Each is a handler as method.h describes, and docs/bus.md says what its method does. */

#include "dbus/operator/methods/call.h"

HostReply *query_pause(const BusBackend *backend, const char *subject);
HostReply *query_resume(const BusBackend *backend, const char *subject);
int method_reload(BusCall *call);
int method_ask_host(BusCall *call);
int method_call_host(BusCall *call);
int method_pause_host(BusCall *call);
int method_resume_host(BusCall *call);

/* CallHost needs its action only if the method that it calls has one, or is unknown here. */
const char *action_of_call_host(const BusMethod *method, sd_bus_message *message);
