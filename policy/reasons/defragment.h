/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

/* The reason "defragment": moves a VM to another host at a peer's request, so that the gap that it leaves
 * takes one of that peer's VMs, and the peer can be emptied. */

#include "policy/settings/resources.h"

/* A message. It has no answer: the sender sees in the summaries whether the gap was made. */
typedef struct DefragmentRequest {
        Resources size;       /* of the VM, which the receiver chooses */
        char *target;         /* where it is to go */
        double worth_seconds; /* the most that its move may cost */
} DefragmentRequest;

extern const Schema defragment_request_schema;
