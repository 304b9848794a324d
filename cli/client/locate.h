/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

/* Asks the hosts that a search for a VM wants asked. policy/fleet/vm-search.h makes the decisions. */

#include "cli/client/client.h"
#include "policy/fleet/vm-search.h"

/* Told of each host that a search has stopped waiting for. */
typedef void (*LateHostHandler)(const MappedHost *host);

/* Gives the result, whose list the caller frees. `on_late` may be NULL. Returns 0, or -EIO if the map's
 * first host doesn't answer. */
int locate_vm(sd_bus *bus,
              const HostMap *map,
              const VmQuery *query,
              LateHostHandler on_late,
              Location *ret,
              Error *error);

/* Gives a Presence for each VM that larsd is moving or starting on a host that answers. Returns as above. */
int locate_moving_vms(
        sd_bus *bus, const HostMap *map, LateHostHandler on_late, GPtrArray **ret, Error *error);

/* Gives a Presence for each VM in the roster of `host`, from the first of `keepers`, which are MappedHost,
 * that has one. Without a roster or a keeper the list is empty. Returns -EIO if there are keepers and none
 * answers. */
int locate_read_roster(
        sd_bus *bus, const GPtrArray *keepers, const MappedHost *host, GPtrArray **ret, Error *error);
