/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

/* The handler of GetReport. docs/bus.md describes the method. */

#include "dbus/operator/methods/call.h"

int method_get_report(BusCall *call);
