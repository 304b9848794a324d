/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* How a VM's annotations are stored and sent. */

#include "policy/records/annotations.h"

DEFINE_NAMES(suspend_state_names,
             [SUSPEND_NONE] = "awake",
             [SUSPEND_STOPPING] = "suspending",
             [SUSPEND_PREEMPTED] = "suspended",
             [SUSPEND_RESUMING] = "resuming",
             [SUSPEND_STARTED_PAUSED] = "roused",
             [SUSPEND_PUTTING_AWAY] = "putting-away",
             [SUSPEND_PUT_AWAY] = "put-away",
             [SUSPEND_BRINGING_BACK] = "bringing-back");

DEFINE_SCHEMA(cost_schema,
              Cost,
              STRING_FIELD("Name", Cost, name),
              U64_FIELD("AmountUSec", Cost, amount_usec),
              TIME_FIELD("ExpiresUSec", Cost, expires_usec));

DEFINE_SCHEMA(annotations_schema,
              VmAnnotations,
              STRING_FIELD("VMId", VmAnnotations, vm_id),
              STRING_FIELD("Name", VmAnnotations, name),
              STRUCT_FIELD("Size", VmAnnotations, size, resources_schema),
              LIST_FIELD("Costs", VmAnnotations, costs, cost_schema),
              U32_FIELD("Disturbances", VmAnnotations, disturbances),
              TIME_FIELD("DisturbedUSec", VmAnnotations, disturbed_usec),
              HOSTS_FIELD("Home", VmAnnotations, home),
              ENUM_FIELD("Slumber", VmAnnotations, suspend_state, suspend_state_names),
              BOOL_FIELD("Saved", VmAnnotations, saved),
              BOOL_FIELD("Preempted", VmAnnotations, preempted),
              BOOL_FIELD("Paused", VmAnnotations, paused),
              U32_FIELD("Priority", VmAnnotations, priority),
              BOOL_FIELD("Autostart", VmAnnotations, autostart),
              BOOL_FIELD("Transient", VmAnnotations, transient),
              TIME_FIELD("CancelledUSec", VmAnnotations, cancelled_usec),
              HOSTS_FIELD("EarlierHomes", VmAnnotations, earlier_homes));
