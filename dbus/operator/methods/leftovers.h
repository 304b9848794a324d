/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

/* Handlers for the rows of table.c. */

#include "dbus/operator/methods/call.h"

HostReply *query_list_leftovers(const BusBackend *backend, const char *subject);
HostReply *query_check_leftovers(const BusBackend *backend, const char *subject);
int method_remove_leftovers(BusCall *call);
