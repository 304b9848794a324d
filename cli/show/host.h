/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

/* Hosts, decisions and moves in plain words, for the commands that show them. */

#include "cli/client/client.h"

void print_host(const ShownHost *host);
/* Only what keeps it from working: a blown fuse, a pause, what it lacks. */
void print_host_obstacles(const ShownHost *host);
/* Its alarms for that VM, or for all if `vm_id` is NULL. */
void print_duplicates(const ShownHost *host, const char *vm_id);

/* The caller frees these. The first two are "used/room". */
char *describe_vcpus(const ShownHost *host);
char *describe_memory(const ShownHost *host);
char *describe_move(const ShownMove *move);

/* Accepts NULL. */
void print_decision(const Decision *decision);
/* The decisions of the reasons other than consolidation; with a `vm_id`, those that concern it. */
void print_reasons(const GPtrArray *decisions, const char *vm_id);
/* Its rules, costs and disturbances. */
void print_vm_rules(const ShownVm *vm);

/* One line for each, or nothing for an empty list. */
void print_moves(const GPtrArray *moves);

/* What happened, and the commands that resolve it. */
void print_unsettled(const ShownMove *move, const char *host);
