/* SPDX-License-Identifier: LGPL-2.1-or-later */

/* Warns of VMs that look like replicas of one service, and that no rule keeps on different hosts. */

#include "cli/client/fleet.h"
#include "cli/doctor/checks.h"

/* VMs of one group that last this long are probably replicas of a service, and not jobs. */
#define LONG_LIFE_USEC (7 * USEC_PER_DAY)

static bool is_long_lived(const ShownVm *vm) {
        return !isempty(vm->group) && (!vm->age_known || vm->age_usec >= LONG_LIFE_USEC);
}

/* Returns whether it warned. */
static bool check_group(Doctor *doctor, const FleetQuery *fleet, const char *group) {
        g_autoptr(GString) names = g_string_new(NULL);
        size_t count = 0, kept_apart_count = 0;

        LIST_FOREACH(const QueriedHost, host, fleet->hosts)
                LIST_FOREACH(const ShownVm, vm, host->records) {
                        if (!is_long_lived(vm) || !streq(vm->group, group))
                                continue;
                        g_string_append_printf(
                                names, "%s%s on %s", count++ ? ", " : "", vm->name, host->name);
                        kept_apart_count += vm->kept_apart;
                }
        if (count < 2 || kept_apart_count == count)
                return false;

        doctor_note(doctor,
                    "groups",
                    RESULT_WARNING,
                    "If they stand in for each other, give them KeepApart=NAME in a [VM pattern] section, "
                    "on every "
                    "host.",
                    "No rule keeps these long-lived VMs of the group %s apart: %s.",
                    group,
                    names->str);
        return true;
}

void doctor_check_groups(Doctor *doctor, const FleetQuery *fleet, const GPtrArray *vms) {
        g_autoptr(GHashTable) seen = g_hash_table_new(g_str_hash, g_str_equal);
        bool warned = false;

        LIST_FOREACH(const ShownVm, vm, vms)
                if (is_long_lived(vm) && g_hash_table_add(seen, vm->group))
                        warned |= check_group(doctor, fleet, vm->group);
        if (!warned)
                doctor_note(doctor,
                            "groups",
                            RESULT_OK,
                            NULL,
                            "No long-lived VM here needs a rule to keep it apart from its group.");
}
