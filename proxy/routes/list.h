/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

/* The routes of calls that list or count VMs. procedures.h describes each route. */

#include "proxy/session/call.h"

void route_vm_list(ProxyCall *call);
void route_vm_stats(ProxyCall *call);
