/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

/* Prints the answers of "larsctl why": a sentence or two, then the facts, and with `verbose` the figures. */

#include "cli/client/fleet.h"

/* What a host's agent says about itself, or about one VM. Each list holds the answer to one method. */
typedef struct WhyFacts {
        const QueriedHost *host;
        GPtrArray *vms; /* that VM, or all */
        GPtrArray *decision, *reasons, *jobs;
        GPtrArray *survival, *targets, *moves; /* only for a VM */
        GPtrArray *attention;
} WhyFacts;

void print_why_vm(const WhyFacts *facts, bool verbose);
/* For the first of the targets. */
void print_why_target(const WhyFacts *facts, bool verbose);
/* It sorts the VMs. */
void print_why_host(const WhyFacts *facts, bool verbose);
