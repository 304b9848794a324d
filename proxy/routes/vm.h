/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

/* The routes of calls on one VM that exists. procedures.h describes each route. */

#include "proxy/session/call.h"

/* Sends the call on and returns true, if that needs no waiting: the VM's host is known, and its link is
 * open.
 */
bool route_vm_at_once(ProxyCall *call);

/* For ROUTE_VM_READ, _CHANGE and _JOB. */
void route_vm(ProxyCall *call);
void route_vm_lookup(ProxyCall *call);
void route_unknown(ProxyCall *call);

/* Fails the call as libvirt does for a VM that doesn't exist, or else with the error. `r` is the result of a
 * function of proxy/vms/find.h. */
void call_fail_to_find(ProxyCall *call, int r, const char *name, const char *uuid, const Error *error);
