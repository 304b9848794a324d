/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

/* The routes of calls that give a VM a name. procedures.h describes each route. */

#include "proxy/session/call.h"

void route_vm_create(ProxyCall *call);
void route_vm_rename(ProxyCall *call);
