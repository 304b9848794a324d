/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

/* The bus methods that start a move, or settle one by hand.
 * Each is a `call` handler as method.h describes, and docs/bus.md says what its method does. */

#include "dbus/operator/methods/call.h"

int method_move_vm(BusCall *call);
int method_try_move_vm(BusCall *call);
int method_resolve_move(BusCall *call);
int method_cancel_move(BusCall *call);
