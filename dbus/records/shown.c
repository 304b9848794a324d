/* SPDX-License-Identifier: LGPL-2.1-or-later */

/* The schemas of the records that the bus shows. The fields' names are public. */

#include "dbus/records/shown.h"

#include <stdarg.h>

#include "base/alloc.h"
#include "dbus/records/attention.h"
#include "policy/host/annotations.h"
#include "policy/host/duplicates.h"

#define COMMON_HOST_FIELDS                                                                       \
        STRING_FIELD("Name", ShownHost, name), STRING_FIELD("Version", ShownHost, version),      \
                STRING_FIELD("Mode", ShownHost, mode), STRING_FIELD("State", ShownHost, state),  \
                U32_FIELD("VMCount", ShownHost, vm_count), U64_FIELD("VCPUs", ShownHost, vcpus), \
                U64_FIELD("MemoryBytes", ShownHost, memory_bytes),                               \
                U64_FIELD("UsedVCPUs", ShownHost, used_vcpus),                                   \
                U64_FIELD("UsedMemoryBytes", ShownHost, used_memory_bytes),                      \
                DOUBLE_FIELD("PriceSeconds", ShownHost, price_seconds),                          \
                STRING_FIELD("HostUUID", ShownHost, host_uuid),                                  \
                STRING_FIELD("MigrationAddress", ShownHost, migration_address),                  \
                STRING_FIELD("MigrationURI", ShownHost, migration_uri),                          \
                U64_FIELD("LibvirtVersion", ShownHost, libvirt_version),                         \
                STRING_FIELD("Power", ShownHost, power),                                         \
                STRING_FIELD("PowerDetail", ShownHost, power_detail),                            \
                TIME_FIELD("AsleepSinceUSec", ShownHost, asleep_since_usec)

DEFINE_SCHEMA(shown_problem_schema,
              ShownProblem,
              STRING_FIELD("Kind", ShownProblem, kind),
              STRING_FIELD("Message", ShownProblem, message));

DEFINE_SCHEMA(shown_host_schema,
              ShownHost,
              COMMON_HOST_FIELDS,
              U64_FIELD("BookedVCPUs", ShownHost, booked_vcpus),
              U64_FIELD("BookedMemoryBytes", ShownHost, booked_memory_bytes),
              BOOL_FIELD("Paused", ShownHost, paused),
              BOOL_FIELD("FuseBlown", ShownHost, fuse_blown),
              STRING_FIELD("LastFailure", ShownHost, last_failure),
              U32_FIELD("UnsettledMoves", ShownHost, unsettled_moves),
              U64_FIELD("MigrationCostUSec", ShownHost, migration_cost_usec),
              U32_FIELD("MinBusyHosts", ShownHost, min_busy_hosts),
              BOOL_FIELD("HasFenceCommand", ShownHost, has_fence_command),
              DOUBLE_FIELD("IdleWatts", ShownHost, idle_watts),
              STRING_FIELD("EnergyPrice", ShownHost, energy_price),
              U64_FIELD("CertificateExpiresUSec", ShownHost, certificate_expires_usec),
              U64_FIELD("HookCalledUSec", ShownHost, hook_called_usec),
              TIME_FIELD("ChangedUSec", ShownHost, changed_usec),
              STRING_FIELD("PeerNames", ShownHost, peer_names),
              STRING_FIELD("PeerAliases", ShownHost, peer_aliases),
              BOOL_FIELD("Maintenance", ShownHost, maintenance),
              BOOL_FIELD("Overloaded", ShownHost, overloaded),
              STRING_FIELD("LackOfSpares", ShownHost, lack_of_spares),
              LIST_FIELD("Breaches", ShownHost, breaches, shown_vm_note_schema),
              LIST_FIELD("Suspended", ShownHost, suspended, shown_vm_note_schema),
              LIST_FIELD("PutAway", ShownHost, put_away, shown_vm_note_schema),
              STRING_FIELD("GuardDuplicates", ShownHost, guard_duplicates),
              LIST_FIELD("RecoveredElsewhere", ShownHost, recovered_elsewhere, shown_vm_note_schema),
              BOOL_FIELD("DrainBlocked", ShownHost, drain_blocked),
              LIST_FIELD("Duplicates", ShownHost, duplicates, duplicate_schema),
              LIST_FIELD("Lacks", ShownHost, lacks, shown_problem_schema),
              STRING_FIELD("Summary", ShownHost, summary),
              LIST_FIELD("Attention", ShownHost, attention, shown_attention_schema));

DEFINE_SCHEMA(shown_peer_schema,
              ShownHost,
              COMMON_HOST_FIELDS,
              BOOL_FIELD("Up", ShownHost, up),
              U64_FIELD("SinceUSec", ShownHost, since_usec),
              STRING_FIELD("Address", ShownHost, address),
              STRING_FIELD("Error", ShownHost, error),
              STRING_FIELD("Absence", ShownHost, absence),
              DOUBLE_FIELD("ClockAheadSeconds", ShownHost, clock_ahead_seconds),
              U64_FIELD("LinkBytesPerSec", ShownHost, link_bytes_per_sec),
              U64_FIELD("LinkUsedBytesPerSec", ShownHost, link_used_bytes_per_sec));

DEFINE_SCHEMA(shown_vm_schema,
              ShownVm,
              STRING_FIELD("Id", ShownVm, id),
              STRING_FIELD("Name", ShownVm, name),
              STRING_FIELD("Group", ShownVm, group),
              U64_FIELD("VCPUs", ShownVm, vcpus),
              U64_FIELD("MemoryBytes", ShownVm, memory_bytes),
              BOOL_FIELD("Persistent", ShownVm, persistent),
              BOOL_FIELD("Paused", ShownVm, paused),
              STRING_FIELD("Manager", ShownVm, manager),
              STRING_FIELD("SettingsError", ShownVm, settings_error),
              BOOL_FIELD("KeptApart", ShownVm, kept_apart),
              BOOL_FIELD("AgeKnown", ShownVm, age_known),
              U64_FIELD("AgeUSec", ShownVm, age_usec),
              U64_FIELD("RemainingP10USec", ShownVm, remaining_p10_usec),
              U64_FIELD("RemainingP50USec", ShownVm, remaining_p50_usec),
              U64_FIELD("RemainingP90USec", ShownVm, remaining_p90_usec),
              DOUBLE_FIELD("CPUs", ShownVm, cpus),
              U64_FIELD("ResidentBytes", ShownVm, resident_bytes),
              DOUBLE_FIELD("DiskBytesPerSec", ShownVm, disk_bytes_per_sec),
              DOUBLE_FIELD("NetworkBytesPerSec", ShownVm, network_bytes_per_sec),
              DOUBLE_FIELD("DirtyBytesPerSec", ShownVm, dirty_bytes_per_sec),
              LIST_FIELD("Costs", ShownVm, costs, cost_schema),
              DOUBLE_FIELD("ChargeSeconds", ShownVm, charge_seconds),
              U32_FIELD("Disturbances", ShownVm, disturbances),
              LIST_FIELD("Rules", ShownVm, rules, shown_rule_schema),
              STRING_FIELD("BrokenRule", ShownVm, broken_rule),
              STRING_FIELD("Verdict", ShownVm, verdict),
              STRING_FIELD("Target", ShownVm, target),
              STRING_FIELD("MoveId", ShownVm, move_id),
              STRING_FIELD("Movable", ShownVm, movable),
              STRING_FIELD("Blocker", ShownVm, blocker),
              STRING_FIELD("Homes", ShownVm, homes),
              STRING_FIELD("Basis", ShownVm, basis),
              U64_FIELD("HistoryVMs", ShownVm, history_vms),
              U64_FIELD("HistoryGroupVMs", ShownVm, history_group_vms),
              U64_FIELD("HistoryDeclarations", ShownVm, history_declarations),
              TIME_FIELD("DeclaredEndUSec", ShownVm, declared_end_usec),
              STRING_FIELD("Summary", ShownVm, summary),
              BOOL_FIELD("Guess", ShownVm, guess));

DEFINE_SCHEMA(shown_move_schema,
              ShownMove,
              STRING_FIELD("Id", ShownMove, id),
              STRING_FIELD("VMId", ShownMove, vm_id),
              STRING_FIELD("VMName", ShownMove, vm_name),
              BOOL_FIELD("Incoming", ShownMove, incoming),
              STRING_FIELD("Peer", ShownMove, peer),
              STRING_FIELD("Reason", ShownMove, reason),
              U64_FIELD("DecisionId", ShownMove, decision_id),
              BOOL_FIELD("Trial", ShownMove, trial),
              STRING_FIELD("Mechanism", ShownMove, mechanism),
              STRING_FIELD("State", ShownMove, state),
              BOOL_FIELD("Unsettled", ShownMove, unsettled),
              STRING_FIELD("Outcome", ShownMove, outcome),
              STRING_FIELD("Refusal", ShownMove, refusal),
              STRING_FIELD("Detail", ShownMove, detail),
              TIME_FIELD("CreatedUSec", ShownMove, created_usec),
              TIME_FIELD("StartedUSec", ShownMove, started_usec),
              TIME_FIELD("EndedUSec", ShownMove, ended_usec),
              U64_FIELD("Bytes", ShownMove, bytes),
              U64_FIELD("DurationUSec", ShownMove, duration_usec),
              U64_FIELD("DowntimeUSec", ShownMove, downtime_usec),
              U64_FIELD("PredictedBytes", ShownMove, predicted_bytes),
              U64_FIELD("PredictedDurationUSec", ShownMove, predicted_duration_usec),
              U64_FIELD("PredictedDowntimeUSec", ShownMove, predicted_downtime_usec),
              STRING_FIELD("Stage", ShownMove, stage),
              STRING_FIELD("Summary", ShownMove, summary),
              DOUBLE_FIELD("Progress", ShownMove, progress),
              BOOL_FIELD("Cancellable", ShownMove, cancellable));

DEFINE_SCHEMA(shown_target_schema,
              ShownTarget,
              STRING_FIELD("Peer", ShownTarget, peer),
              STRING_FIELD("Refusal", ShownTarget, refusal),
              STRING_FIELD("Detail", ShownTarget, detail),
              STRING_FIELD("Mechanism", ShownTarget, mechanism),
              U64_FIELD("DurationUSec", ShownTarget, duration_usec),
              U64_FIELD("DowntimeUSec", ShownTarget, downtime_usec),
              STRING_FIELD("Remedy", ShownTarget, remedy));

DEFINE_SCHEMA(shown_survival_point_schema,
              ShownSurvivalPoint,
              U64_FIELD("AheadUSec", ShownSurvivalPoint, ahead_usec),
              DOUBLE_FIELD("Probability", ShownSurvivalPoint, probability));

DEFINE_SCHEMA(shown_vm_note_schema,
              ShownVmNote,
              STRING_FIELD("VMId", ShownVmNote, vm_id),
              STRING_FIELD("VMName", ShownVmNote, vm_name),
              STRING_FIELD("Detail", ShownVmNote, detail));

DEFINE_SCHEMA(shown_rule_schema,
              ShownRule,
              STRING_FIELD("Key", ShownRule, key),
              STRING_FIELD("Value", ShownRule, value));

DEFINE_SCHEMA(shown_step_schema,
              ShownStep,
              STRING_FIELD("VMId", ShownStep, vm_id),
              STRING_FIELD("VMName", ShownStep, vm_name),
              STRING_FIELD("Fate", ShownStep, fate),
              STRING_FIELD("Target", ShownStep, target),
              TIME_FIELD("StartUSec", ShownStep, start_usec),
              U64_FIELD("DurationUSec", ShownStep, duration_usec),
              DOUBLE_FIELD("EndChance", ShownStep, end_chance),
              STRING_FIELD("Refusal", ShownStep, refusal),
              STRING_FIELD("Detail", ShownStep, detail),
              U32_FIELD("Priority", ShownStep, priority),
              STRING_FIELD("Mechanism", ShownStep, mechanism));

DEFINE_SCHEMA(shown_job_schema,
              ShownJob,
              STRING_FIELD("Id", ShownJob, id),
              STRING_FIELD("Kind", ShownJob, kind),
              STRING_FIELD("State", ShownJob, state),
              BOOL_FIELD("Ended", ShownJob, ended),
              TIME_FIELD("DoneUSec", ShownJob, done_usec),
              U32_FIELD("Moves", ShownJob, moves),
              TIME_FIELD("StartedUSec", ShownJob, started_usec),
              TIME_FIELD("DeadlineUSec", ShownJob, deadline_usec),
              BOOL_FIELD("DormantToo", ShownJob, dormant_too),
              STRING_FIELD("Fallback", ShownJob, fallback),
              LIST_FIELD("Steps", ShownJob, steps, shown_step_schema),
              U64_FIELD("VCPUs", ShownJob, vcpus),
              U64_FIELD("MemoryBytes", ShownJob, memory_bytes),
              U32_FIELD("Priority", ShownJob, priority),
              STRING_FIELD("Host", ShownJob, host),
              DOUBLE_FIELD("CostSeconds", ShownJob, cost_seconds),
              U32_FIELD("Suspensions", ShownJob, suspensions),
              TIME_FIELD("HeldUntilUSec", ShownJob, held_until_usec),
              STRING_FIELD("Detail", ShownJob, detail),
              STRING_FIELD("Warnings", ShownJob, warnings));

DEFINE_SCHEMA(shown_holding_schema,
              ShownHolding,
              STRING_FIELD("VMId", ShownHolding, vm_id),
              STRING_FIELD("Name", ShownHolding, name),
              BOOL_FIELD("Running", ShownHolding, running),
              STRING_FIELD("Definition", ShownHolding, definition),
              STRING_FIELD("Disks", ShownHolding, disks),
              STRING_FIELD("State", ShownHolding, state),
              BOOL_FIELD("Described", ShownHolding, described),
              BOOL_FIELD("Autostart", ShownHolding, autostart),
              BOOL_FIELD("Transient", ShownHolding, transient),
              STRING_FIELD("RecoveredOn", ShownHolding, recovered_on));

void problems_add(GPtrArray **problems, const char *kind, const char *format, ...) {
        ShownProblem *problem = record_new(&shown_problem_schema);
        va_list arguments;

        problem->kind = xstrdup(kind);
        va_start(arguments, format);
        problem->message = g_strdup_vprintf(format, arguments);
        va_end(arguments);
        list_append(problems, problem);
}
