/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

/* What the daemon needs and lacks, such as libvirt or its certificates. Each part reports its own problems
 * here, and the log, the bus, the metrics and systemd's status line show them. */

#include <glib.h>

typedef enum LackKind {
        LACK_STORE,
        LACK_LIBVIRT,
        LACK_PEERS,
        LACK_CERTIFICATES,
        LACK_NETWORK,
        LACK_HOOK,
        LACK_METRICS,
        LACK_GUARDS,
        LACK_MODEL,
        LACK_CLEARANCE,
        LACK_KIND_COUNT,
} LackKind;

typedef struct Health Health;

/* Nothing is lacking at first. health_set_lack() calls `changed` whenever it changes something. */
Health *health_new(void (*changed)(void *userdata), void *userdata);
void health_free(Health *health);

/* Sets the message for that kind of problem, or clears it with NULL. Only a change is logged. */
void health_set_lack(Health *health, LackKind kind, const char *message);
/* Appends a ShownProblem to the list for each current problem. */
void health_list_lacks(const Health *health, GPtrArray **lacks);
