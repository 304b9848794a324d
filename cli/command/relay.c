/* SPDX-License-Identifier: LGPL-2.1-or-later */

/* Calls a method on this host, or through it on others. */

#include "cli/command/relay.h"

#include "base/alloc.h"
#include "cli/client/client.h"
#include "cli/client/fleet.h"
#include "cli/command/verb.h"
#include "cli/print/json.h"

static int call_on_fleet(sd_bus *bus, FleetQuery *fleet, const char *method, bool as_json) {
        json_object *reached = json_object_new_array(), *json = json_object_new_object();

        json_object_object_add(json, "hosts", reached);
        LIST_FOREACH(QueriedHost, host, fleet->hosts) {
                Error error;

                if (host->error)
                        continue;
                if (client_call(bus, method, NULL, &error, "s", queried_host_route(host)) < 0)
                        set_string(&host->error, error.message);
                else
                        json_object_array_add(reached, json_object_new_string(host->name));
        }
        if (as_json)
                print_json(json);
        else
                json_object_put(json);
        return fleet_query_finish(fleet);
}

int call_on_hosts(const Invocation *invocation,
                  const char *method,
                  const char *relayed_method,
                  Error *error) {
        _cleanup_fleet_query_ FleetQuery *fleet = NULL;

        if (!invocation->host) {
                int r = client_call(invocation->bus, method, NULL, error, "");
                return r < 0 ? r : print_success(invocation->json);
        }

        int r = fleet_query_open(invocation->bus, invocation->host, &fleet, error);
        return r < 0 ? r : call_on_fleet(invocation->bus, fleet, relayed_method, invocation->json);
}
