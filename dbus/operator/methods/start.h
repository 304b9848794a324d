/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

/* The handlers of the bus methods that list and start dormant VMs. table.c lists them. */

#include "dbus/operator/methods/call.h"

HostReply *query_list_dormant_vms(const BusBackend *backend, const char *subject);
int method_start_vm(BusCall *call);
