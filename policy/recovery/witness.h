/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

/* Every living host is a witness of a recovery. It says whether it still reaches the dead hosts, and watches
 * for them from then on. It votes for at most one claim on a VM at a time, and stores the claim first, so
 * that the dead host learns of it from any peer. */

#include "policy/recovery/message.h"

typedef struct Witness Witness;

/* Why a VM may not be recovered, as far as this host knows. */
typedef struct Objection {
        Refusal refusal;
        const char *holder; /* see RecoveryMessage; valid during this step */
        Error why;
} Objection;

/* Objects if the VM of the dead host `home` is on this host, is being moved or claimed, or has been
 * recovered. The Recovery records in `own_claims`, which may be NULL, are passed over. */
Objection witness_check_vm(const Agent *agent,
                           const char *dead_hosts,
                           const char *home,
                           const char *vm_id,
                           bool was_running,
                           const GPtrArray *own_claims);
/* Objects unless the dead hosts have been silent ever since the survey of the question's job. */
Objection witness_check_silence(Agent *agent, const RecoveryMessage *question);

Witness *witness_new(void);
void witness_free(Witness *witness);
/* Take RECOVERY_STEP_SURVEY and RECOVERY_STEP_CLAIM. */
void witness_surveyed(Agent *agent, const char *asker, const RecoveryMessage *question);
void witness_claimed(Agent *agent, const char *claimant, const RecoveryMessage *question);
void witness_event(Agent *agent, const Event *event);
void witness_run(Agent *agent);
