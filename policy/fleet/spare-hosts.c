/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* Compares the other hosts' free room with what SpareHosts= asks for. */

#include "policy/fleet/spare-hosts.h"

#include <inttypes.h>

#include "policy/fleet/targets.h"

bool spare_hosts_are_lacking(const Agent *agent, Error *what) {
        Resources spare = { 0 };

        if (agent->settings->spare_hosts == 0)
                return false;

        _cleanup_plan_ Plan *plan = plan_for_new_vm(agent);
        TARGET_FOREACH(target, plan)
                if (target->peer && target->eligibility == ELIGIBLE)
                        spare = resources_add(spare, target->free);

        /* The other hosts that may be lost are taken to be like this one. */
        Resources wanted = agent->used;
        for (uint32_t i = 1; i < agent->settings->spare_hosts; i++)
                wanted = resources_add(wanted, agent->room);
        if (resources_fit(wanted, spare))
                return false;
        return error_set(what,
                         true,
                         "SpareHosts=%" PRIu32 " needs %" PRIu64
                         " vCPUs and %s free on the other hosts, which have %" PRIu64 " and %s.",
                         agent->settings->spare_hosts,
                         wanted.vcpus,
                         FORMAT_SIZE(wanted.memory_bytes),
                         spare.vcpus,
                         FORMAT_SIZE(spare.memory_bytes));
}
