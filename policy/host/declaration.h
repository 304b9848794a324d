/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

/* What a VM's Lifetime= and Ends= declare about one run of it. */

#include "policy/core/context.h"

/* Returns the declaration of a VM whose settings this host reads at `now_usec`. `life` gives its birth, and
 * what was declared until now. */
Declaration
declaration_of(const Agent *agent, const VmSettings *settings, const Life *life, usec_t now_usec);
/* Returns that of a VM which starts at `now_usec`. */
Declaration declaration_of_new_vm(const Agent *agent, const VmSettings *settings, usec_t now_usec);
