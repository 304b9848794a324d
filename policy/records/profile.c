/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* How a Profile is sent. */

#include "policy/records/profile.h"

DEFINE_SCHEMA(placed_vm_schema,
              PlacedVm,
              STRING_FIELD("Name", PlacedVm, name),
              STRUCT_FIELD("Size", PlacedVm, size, resources_schema));

DEFINE_SCHEMA(profile_schema,
              Profile,
              U64_FIELD("Serial", Profile, serial),
              STRING_FIELD("Labels", Profile, labels),
              LIST_FIELD("Ties", Profile, affinity, affinity_rule_schema),
              U64_FIELD("CPUs", Profile, cpus),
              STRUCT_FIELD("Demand", Profile, demand, demand_schema),
              BOOL_FIELD("Overloaded", Profile, overloaded),
              BOOL_FIELD("Crowded", Profile, crowded),
              BOOL_FIELD("Draining", Profile, draining),
              BOOL_FIELD("Recalling", Profile, recalling),
              STRING_FIELD("Recalled", Profile, recalled),
              U64_FIELD("HugePageBytes", Profile, huge_page_bytes),
              U64_FIELD("FreeOrdinaryBytes", Profile, free_memory.ordinary_bytes),
              U64_FIELD("FreeHugePageBytes", Profile, free_memory.huge_bytes),
              LIST_FIELD("Placed", Profile, placed, placed_vm_schema));
