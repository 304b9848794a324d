/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

/* The handler of RecoverHosts. */

#include "dbus/operator/methods/call.h"

int method_recover_hosts(BusCall *call);
