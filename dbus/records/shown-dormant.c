/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* The names of a dormant VM's fields on the bus. */

#include "dbus/records/shown-dormant.h"

DEFINE_SCHEMA(shown_dormant_vm_schema,
              ShownDormantVm,
              STRING_FIELD("Id", ShownDormantVm, id),
              STRING_FIELD("Name", ShownDormantVm, name),
              STRING_FIELD("State", ShownDormantVm, state),
              U64_FIELD("VCPUs", ShownDormantVm, vcpus),
              U64_FIELD("MemoryBytes", ShownDormantVm, memory_bytes),
              BOOL_FIELD("Autostart", ShownDormantVm, autostart),
              STRING_FIELD("Manager", ShownDormantVm, manager));
