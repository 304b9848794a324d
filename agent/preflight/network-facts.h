/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

/* How far this host's networks reach, as the REACH_ words of policy/rules/preflight.h. Each function gives a
 * new string, or NULL if the thing isn't there. */

#include <libvirt/libvirt.h>

#include "policy/rules/preflight.h"

char *bridge_reach(const char *name);
char *interface_reach(const char *name);
char *network_reach(virConnectPtr connection, const char *name);

/* The facts of a disk server, "host:port" or "host:". With `call` set, its port must accept a connection. */
char *server_facts(const char *name, bool call);
