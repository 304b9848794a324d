/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

/* Asks a host for a drain, or for a dry run of one. Both functions return 0 or -errno. */

#include "cli/client/client.h"
#include "policy/settings/vm-settings.h"

typedef struct DrainWish {
        usec_t within_usec; /* 0 without a deadline */
        bool dormant;
        DrainFallback fallback;
} DrainWish;

/* Waits for the checks, and gives the plan. */
int client_try_drain(sd_bus *bus, DrainWish wish, ShownJob **ret, Error *error);
/* Returns once the drain has begun. */
int client_begin_drain(sd_bus *bus, DrainWish wish, Error *error);
