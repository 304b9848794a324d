/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

/* The handlers of the methods that "larsctl roll" works by. table.c gives their arguments. */

#include "dbus/operator/methods/call.h"

HostReply *query_get_roll(const BusBackend *backend, const char *subject);
HostReply *query_get_roll_facts(const BusBackend *backend, const char *subject);
int method_set_roll(BusCall *call);
