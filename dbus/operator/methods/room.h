/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

/* The bus methods that place a new VM, make room for one, and give that room up again.
 * Each is a `call` handler as method.h describes, and docs/bus.md says what its method does. */

#include "dbus/operator/methods/call.h"

int method_place_vm(BusCall *call);
const char *action_of_place_vm(const BusMethod *method, sd_bus_message *message);
int method_rank_hosts(BusCall *call);
int method_make_room(BusCall *call);
int method_release_room(BusCall *call);
