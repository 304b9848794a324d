/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

/* The bus methods that change a VM's costs, holds and settings.
 * Each is a `call` handler as method.h describes, and docs/bus.md says what its method does. */

#include "dbus/operator/methods/call.h"

int method_set_cost(BusCall *call);
int method_hold_vm(BusCall *call);
int method_release_vm(BusCall *call);
int method_configure_vm(BusCall *call);
