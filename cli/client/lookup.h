/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

#include "cli/client/client.h"

/* The agent knows no such VM or host. Says which is wrong, and what may have been meant. `host` may be NULL.
 */
void explain_unknown(sd_bus *bus, const char *vm, const char *host, Error *error);
