/* SPDX-License-Identifier: LGPL-2.1-or-later */

/* Searches the fleet for a VM or host that the local agent does not know. */

#include "cli/client/lookup.h"

#include <errno.h>

#include "cli/client/client.h"
#include "cli/client/fleet.h"

static void explain_unknown(sd_bus *bus, const char *vm, const char *host, Error *error) {
        _cleanup_fleet_query_ FleetQuery *fleet = NULL;
        _cleanup_record_ ShownVm *shown = NULL;
        QueriedHost *queried;

        if (client_vm(bus, vm, &shown, NULL) >= 0)
                (void) fleet_query_open(bus, host, &fleet, error);
        else if (fleet_query_open(bus, ALL_HOSTS, &fleet, error) >= 0 &&
                 fleet_query_find_vm(fleet, vm, false, &queried, error) >= 0)
                error_format(error, "%s runs on %s. Run this command there.", vm, queried->name);
}

int explain_vm_error(sd_bus *bus, int r, const char *vm, const char *host, Error *error) {
        if (r == -ENOENT)
                explain_unknown(bus, vm, host, error);
        return r;
}

int connect_to_host(sd_bus *bus, const char *host, sd_bus **ret, Error *error) {
        _cleanup_fleet_query_ FleetQuery *fleet = NULL;

        int r = fleet_query_open(bus, host, &fleet, error);
        return r < 0 ? r : client_open_route(queried_host_route(fleet->hosts->pdata[0]), ret, error);
}
