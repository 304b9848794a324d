/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

/* The routes of calls that start a VM which exists. procedures.h describes each route. */

#include "proxy/session/call.h"

void route_vm_start(ProxyCall *call);
void route_vm_restore(ProxyCall *call);
