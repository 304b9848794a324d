/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

/* The route of calls that write to a volume or delete it. Hosts may have different volumes of one name, and
 * a handle doesn't say which is meant. */

#include "proxy/session/call.h"

void route_volume_change(ProxyCall *call);
