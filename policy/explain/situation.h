/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

/* What larsd is doing or would do with this host or one of its VMs, whatever the reason, in a sentence or
 * two for a newcomer. Each function returns a new string, and changes nothing. */

#include "policy/core/context.h"
#include "policy/reasons/drain-record.h"

char *situation_of_host(const Agent *agent, usec_t now_usec);

/* `drain` is what drain_describe() returns, and may be NULL unless the host is in maintenance. The caller
 * passes it in, since planning a drain for each VM would take too long. */
char *situation_of_vm(const Agent *agent, const Vm *vm, const Drain *drain, usec_t now_usec);
