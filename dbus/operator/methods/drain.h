/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

/* The bus methods that preview, start and cancel a drain.
 * Each is a `call` handler as method.h describes, and docs/bus.md says what its method does. */

#include "dbus/operator/methods/call.h"

int method_preview_drain(BusCall *call);
int method_drain(BusCall *call);
int method_undrain(BusCall *call);
int method_drain_for_shutdown(BusCall *call);
int method_undrain_after_boot(BusCall *call);
int method_try_drain(BusCall *call);
