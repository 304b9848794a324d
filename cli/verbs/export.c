/* SPDX-License-Identifier: LGPL-2.1-or-later */

/* larsctl export: the agent's record of its VMs, in the form that larsctl simulate reads. */

#include "sim/history/export.h"
#include "cli/client/fleet.h"
#include "cli/command/options.h"
#include "cli/print/text.h"
#include "cli/verbs/verbs.h"

int verb_export(int argc, char **argv) {
        static const Usage usage = {
                .description =
                        "Print every VM that this agent has recorded, as a trace for larsctl simulate.\n"
                        "With --json, print each stay of a VM on a host instead.",
                .options = OPTIONS_HOST | OPTIONS_ALL,
        };
        _cleanup_bus_ sd_bus *bus = NULL;
        _cleanup_fleet_query_ FleetQuery *fleet = NULL;
        _cleanup_list_ GPtrArray *lives = NULL;
        Options options;
        Error error;

        if (!options_parse(argc, argv, &usage, &options))
                return options.exit_status;
        if (client_open(&bus, &error) < 0 || fleet_query_open(bus, options.host, &fleet, &error) < 0)
                return print_error("%s", error.message);

        fleet_query_ask(fleet, "ListLives", NULL);
        LIST_FOREACH(const QueriedHost, host, fleet->hosts)
                LIST_FOREACH(const Life, life, host->records)
                        list_append(&lives, record_ref(life));

        if (options.json)
                print_json(list_to_json(lives));
        else
                export_write_csv(stdout, lives);
        return fleet_query_finish(fleet);
}
