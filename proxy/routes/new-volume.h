/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

/* The route of calls that make a volume. A VM whose disk is a local volume must run where that is, so this
 * is where such a VM's host is chosen, before anything is known of the VM. */

#include "proxy/session/call.h"

void route_volume_create(ProxyCall *call);
