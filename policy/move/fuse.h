/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

/* The fuse pauses a host whose moves keep failing. It must not let one VM's trouble hold up the others, so
 * it counts only the failures that have cost a guest its life, or that lie with the hosts. After any other,
 * only that VM waits (host/backoff.h). */

#include "policy/core/context.h"

/* Returns whether a move that has failed counts towards MaxFailures=. */
bool fuse_counts(const Agent *agent, const Move *move);
