/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

/* SpareHosts=: whether the fleet could lose that many hosts, this one among them. */

#include "policy/core/context.h"

/* Returns whether the other hosts lack the room for that, and if so says how much they have. */
bool spare_hosts_are_lacking(const Agent *agent, Error *what);
