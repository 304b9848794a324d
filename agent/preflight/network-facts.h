/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

/* How far this host's networks reach, as the REACH_ words of policy/rules/preflight.h. Each function gives a
 * new string, or NULL if the thing isn't there. */

#include <libvirt/libvirt.h>

#include "policy/rules/preflight.h"

char *bridge_reach(const char *name);
char *interface_reach(const char *name);
char *network_reach(virConnectPtr connection, const char *name);

/* These give FOUND_PRESENT: for a network on which this host has an address, for "network/portgroup", and
 * for an address or a name that is this host's own. */
char *network_with_address(virConnectPtr connection, const char *name);
char *network_port_group(virConnectPtr connection, const char *name);
char *own_address(const char *host);

/* Gives FOUND_PRESENT if the link in "size/link" or "size/network/name" carries packets of that size. */
char *link_with_mtu(virConnectPtr connection, const char *name);

/* These give FOUND_FREE or FOUND_IN_USE: for the name of a tap device, and for the TCP port "host:port",
 * where an empty host means every address. A port may also be FOUND_PRIVILEGED. */
char *tap_use(const char *name);
char *port_use(const char *name);

/* The facts of a disk server, "host:port" or "host:". With `call` set, its port must accept a connection. */
char *server_facts(const char *name, bool call);
