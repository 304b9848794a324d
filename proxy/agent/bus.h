/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

/* Lends connections to the local agent, since sd-bus allows only one thread at a time on each. */

#include "cli/client/client.h"

/* Gives a connection that the caller has to itself until it gives it back. Returns 0 or -errno. */
int agent_bus_borrow(sd_bus **ret, Error *error);
void agent_bus_return(sd_bus *bus);
DEFINE_CLEANUP(sd_bus *, agent_bus_return)
#define _cleanup_agent_bus_ _cleanup_(agent_bus_returnp)
