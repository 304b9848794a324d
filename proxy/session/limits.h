/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

/* What clients may use of the proxy. docs/larsd-proxy.md states these figures. */

#include "base/units.h"

/* A further client is hung up on. */
#define CLIENTS_MAX 128
/* Beyond either of these, a client's next call isn't read until an earlier one has been answered. */
#define CLIENT_CALLS_MAX 32
#define CLIENT_CALL_BYTES_MAX (32 * MIB)
/* A call for a further one of these fails. */
#define CLIENT_STREAMS_MAX 64
#define CLIENT_SUBSCRIPTIONS_MAX 256

#define NO_THREAD_MESSAGE "larsd-proxy can't start another thread; see TasksMax= in its unit."
