/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

/* Whether a host can give a VM its CPU. Each function gives a new string. */

#include "agent/preflight/host-facts.h"

/* On the target: returns what it finds for the need's <cpu> element, or NULL if the host lacks the model. */
char *find_cpu(Hypervisor *hypervisor, const Need *need);

/* The same for a VM that starts anew from `definition`, its XML. */
char *find_defined_cpu(Hypervisor *hypervisor, const char *definition, const Need *running);
