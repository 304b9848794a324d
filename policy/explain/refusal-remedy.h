/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

/* What would remove each kind of obstacle between a VM and a peer. */

#include "policy/records/refusal.h"

/* Returns a sentence, which is empty for REFUSAL_NONE. */
const char *refusal_remedy(Refusal refusal);
