/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* The fields of the records about VMs, and sums over lists of VMs. */

#include "policy/records/vm.h"

DEFINE_OPEN_NAMES(ending_names,
                  [ENDING_NONE] = "none",
                  [ENDING_EXITED] = "exited",
                  [ENDING_MIGRATED] = "migrated",
                  [ENDING_SAVED] = "saved",
                  [ENDING_INTERRUPTED] = "interrupted");

DEFINE_SCHEMA(resources_schema,
              Resources,
              U64_FIELD("VCPUs", Resources, vcpus),
              U64_FIELD("MemoryBytes", Resources, memory_bytes));

DEFINE_SCHEMA(vm_info_schema,
              VmInfo,
              STRING_FIELD("Id", VmInfo, id),
              STRING_FIELD("Name", VmInfo, name),
              STRING_FIELD("Owner", VmInfo, owner),
              STRING_FIELD("Manager", VmInfo, manager),
              STRUCT_FIELD("Size", VmInfo, size, resources_schema),
              BOOL_FIELD("Persistent", VmInfo, persistent),
              BOOL_FIELD("HasDisks", VmInfo, has_disks),
              BOOL_FIELD("Paused", VmInfo, paused),
              BOOL_FIELD("AgeKnown", VmInfo, age_known),
              U64_FIELD("BornUSec", VmInfo, born_usec),
              BOOL_FIELD("BornRecorded", VmInfo, born_recorded),
              U64_FIELD("MoveId", VmInfo, move_id),
              BOOL_FIELD("Leaving", VmInfo, leaving),
              LIST_FIELD("Settings", VmInfo, settings, setting_schema),
              LIST_FIELD("Needs", VmInfo, needs, need_schema));

DEFINE_SCHEMA(vm_usage_schema,
              VmUsage,
              DOUBLE_FIELD("CPUs", VmUsage, cpus),
              U64_FIELD("ResidentBytes", VmUsage, resident_bytes),
              DOUBLE_FIELD("DiskBytesPerSec", VmUsage, disk_bytes_per_sec),
              DOUBLE_FIELD("NetworkBytesPerSec", VmUsage, network_bytes_per_sec),
              DOUBLE_FIELD("WaitingCPUs", VmUsage, waiting_cpus));

DEFINE_SCHEMA(demand_schema,
              Demand,
              DOUBLE_FIELD("CPUs", Demand, cpus),
              DOUBLE_FIELD("Variance", Demand, variance));

DEFINE_SCHEMA(dormant_schema,
              DormantVm,
              STRING_FIELD("VMId", DormantVm, vm_id),
              STRING_FIELD("Name", DormantVm, name),
              STRUCT_FIELD("Size", DormantVm, size, resources_schema),
              BOOL_FIELD("Autostart", DormantVm, autostart),
              BOOL_FIELD("Saved", DormantVm, saved),
              BOOL_FIELD("HasDisks", DormantVm, has_disks),
              STRING_FIELD("Manager", DormantVm, manager),
              LIST_FIELD("Settings", DormantVm, settings, setting_schema));

DEFINE_SCHEMA(dormant_list_schema, DormantVmList, LIST_FIELD("VMs", DormantVmList, vms, dormant_schema));

DEFINE_SCHEMA(life_schema,
              Life,
              STRING_FIELD("VMId", Life, vm_id),
              STRING_FIELD("Name", Life, name),
              STRING_FIELD("Group", Life, group),
              STRUCT_FIELD("Size", Life, size, resources_schema),
              BOOL_FIELD("Persistent", Life, persistent),
              BOOL_FIELD("AgeKnown", Life, age_known),
              TIME_FIELD("BornUSec", Life, born_usec),
              TIME_FIELD("ArrivedUSec", Life, arrived_usec),
              TIME_FIELD("LeftUSec", Life, left_usec),
              ENUM_FIELD("Ending", Life, ending, ending_names),
              TIME_FIELD("DeclaredFromUSec", Life, declared.from_usec),
              TIME_FIELD("DeclaredEndUSec", Life, declared.end_usec));

Resources vms_size(const GPtrArray *vms) {
        Resources size = { 0 };

        LIST_FOREACH(const Vm, vm, vms)
                size = resources_add(size, vm->life.size);
        return size;
}

Demand vms_demand(const GPtrArray *vms) {
        Demand demand = { 0 };

        LIST_FOREACH(const Vm, vm, vms)
                demand = demand_sum(demand, vm->demand);
        return demand;
}
