/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

/* A made-up trace, for trying the simulator without one. */

#include "sim/trace/trace.h"

/* Returns a small company's VMs: CI runners, batch jobs, test environments and servers, busier by day. They
 * fill about ten hosts of 64 vCPUs and 256 GiB, and the largest has 16 vCPUs and 64 GiB. The caller frees
 * the trace. */
Trace *example_trace_generate(uint64_t seed, usec_t duration_usec);
