/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* How a drain is stored and shown. */

#include "policy/reasons/drain-record.h"

DEFINE_OPEN_NAMES(drain_state_names,
                  [DRAIN_NONE] = "none",
                  [DRAIN_RUNNING] = "running",
                  [DRAIN_BLOCKED] = "blocked",
                  [DRAIN_DONE] = "done",
                  [DRAIN_CANCELLED] = "cancelled");

DEFINE_OPEN_NAMES(fate_names,
                  [FATE_MOVE] = "move",
                  [FATE_END] = "end",
                  [FATE_MOVING] = "moving",
                  [FATE_BLOCKED] = "blocked",
                  [FATE_DORMANT] = "dormant",
                  [FATE_MOVED] = "moved",
                  [FATE_ENDED] = "ended",
                  [FATE_FALLBACK] = "fallback",
                  [FATE_PUT_AWAY] = "put-away");

DEFINE_SCHEMA(drain_step_schema,
              DrainStep,
              STRING_FIELD("VMId", DrainStep, vm_id),
              STRING_FIELD("VMName", DrainStep, vm_name),
              ENUM_FIELD("Fate", DrainStep, fate, fate_names),
              STRING_FIELD("Target", DrainStep, target),
              TIME_FIELD("StartUSec", DrainStep, start_usec),
              U64_FIELD("DurationUSec", DrainStep, duration_usec),
              DOUBLE_FIELD("EndChance", DrainStep, end_chance),
              ENUM_FIELD("Refusal", DrainStep, refusal, refusal_names),
              STRING_FIELD("Detail", DrainStep, detail),
              BOOL_FIELD("OnlyRecalled", DrainStep, only_recalled));

DEFINE_SCHEMA(drain_schema,
              Drain,
              U64_FIELD("Id", Drain, id),
              ENUM_FIELD("State", Drain, state, drain_state_names),
              BOOL_FIELD("Maintenance", Drain, maintenance),
              BOOL_FIELD("ForShutdown", Drain, for_shutdown),
              BOOL_FIELD("DormantToo", Drain, dormant_too),
              ENUM_FIELD("Fallback", Drain, fallback, drain_fallback_names),
              TIME_FIELD("StartedUSec", Drain, started_usec),
              TIME_FIELD("DeadlineUSec", Drain, deadline_usec),
              TIME_FIELD("DoneUSec", Drain, done_usec),
              TIME_FIELD("RecallUSec", Drain, recall_usec),
              LIST_FIELD("Steps", Drain, steps, drain_step_schema));
