/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

/* What the reason "repair" has found wrong, and can't mend. */

#include "policy/core/context.h"

/* Returns what spare_hosts_are_lacking() said after the last change, or a few seconds before it. */
bool repair_lacks_spare_hosts(const Agent *agent, Error *what);
