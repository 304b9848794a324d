/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

/* The first stage of a recovery's job: it asks every living host whether the dead ones are silent there too,
 * and reads this host's copy of their rosters. What forbids the recovery goes into job->failure. */

#include "policy/recovery/job.h"

void recovery_survey_begin(Agent *agent, RecoveryJob *job);
/* Takes a RECOVERY_STEP_SURVEYED. */
void recovery_survey_answered(Agent *agent,
                              RecoveryJob *job,
                              const char *host,
                              const RecoveryMessage *answer);
/* Takes an EVENT_ROSTER_READ. */
void recovery_survey_read(RecoveryJob *job, const Event *event);
/* Repeats the question. Returns whether the survey is over. */
bool recovery_survey_run(Agent *agent, RecoveryJob *job);
