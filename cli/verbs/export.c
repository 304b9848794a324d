/* SPDX-License-Identifier: LGPL-2.1-or-later */

/* larsctl export: prints the agents' record of their VMs, in the form that "larsctl simulate" reads. */

#include <stdio.h>

#include "cli/client/fleet.h"
#include "cli/print/json.h"
#include "cli/verbs/verbs.h"
#include "sim/history/export.h"

static int run(Invocation *invocation, _unused_ Error *error) {
        FleetQuery *fleet = invocation->fleet;
        _cleanup_list_ GPtrArray *lives = NULL;

        fleet_query_ask(fleet, "ListLives", NULL);
        LIST_FOREACH(const QueriedHost, host, fleet->hosts)
                LIST_FOREACH(const Life, life, host->records)
                        list_append(&lives, record_ref(life));

        if (invocation->json)
                print_json(list_to_json(lives));
        else
                export_write_csv(stdout, lives);
        return fleet_query_finish(fleet);
}

static const char description[] =
        "Print every VM that this agent has recorded, as a trace for larsctl simulate.\n"
        "With --json, print each stay of a VM on a host instead.";

const Verb verb_export = {
        .name = "export",
        .summary = "Write the recorded history of VMs as a trace",
        .description = description,
        .needs = NEEDS_HOST,
        .flags = VERB_HOST_OPTION | VERB_ALL_OPTION,
        .run = run,
};
