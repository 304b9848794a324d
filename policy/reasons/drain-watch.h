/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

/* Watches over the VMs that a drain can't move: since when, and whether their causes have gone. It finds
 * that out by surveys, so the drain stays blocked meanwhile, and leaves no refused moves in the history. */

#include "policy/reasons/drain-record.h"

typedef struct DrainWatch DrainWatch;

/* What the drain has found of a VM that couldn't move. */
typedef struct Refused {
        usec_t since_usec; /* a try that comes to nothing doesn't begin this anew */
        Refusal refusal;
        char *detail;
        bool failed; /* it was blocked since its move had failed, and the next may well fail too */
} Refused;

DrainWatch *drain_watch_new(void);
void drain_watch_free(DrainWatch *watch);

/* Notes what the drain's latest plan refuses. */
void drain_watch_note(Agent *agent, DrainWatch *watch, const Drain *plan);
/* Returns NULL if the VM hasn't been refused. */
const Refused *drain_watch_refused(const DrainWatch *watch, const char *vm_id);
/* Returns the table of VmFindings from its surveys. */
GHashTable *drain_watch_findings(const DrainWatch *watch);

void drain_watch_task_done(Agent *agent, DrainWatch *watch, const TaskResult *result);
/* Begins or continues a survey. When one ends, the drain is planned anew. */
void drain_watch_run(Agent *agent, DrainWatch *watch, const Drain *drain);
