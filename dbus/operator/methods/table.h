/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

/* The methods and signals of org.larsd.Agent1. Each table ends with a row that has no name. */

#include "dbus/operator/methods/method.h"

extern const BusMethod bus_methods[];
extern const BusSignal bus_signals[];
