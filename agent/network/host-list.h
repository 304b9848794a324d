/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

/* The fleet: the hosts that Hosts= names, and those behind its SRV records. DNS is asked on a thread of its
 * own. A name that fails keeps its last answer, so that no outage of DNS dissolves a fleet. */

#include <systemd/sd-event.h>

#include "agent/config/config.h"

typedef struct HostList HostList;

/* `changed` is called from the loop when an answer changes what the functions below give. */
HostList *host_list_new(sd_event *loop, void (*changed)(void *userdata), void *userdata);
/* Waits for a DNS query until that time. Returns as workers_stop(), and must come before the list is freed.
 */
bool host_list_stop(HostList *list, usec_t deadline_usec);
void host_list_free(HostList *list);

/* Takes Hosts= from the configuration. Unless that is the same Config as before, every SRV name is asked for
 * again. */
void host_list_configure(HostList *list, const Config *config);

/* Returns a ListedHost for each name. The list lasts until the next change. */
const GPtrArray *host_list_hosts(const HostList *list);
/* Returns whether DNS has answered for every SRV name at some time. Until then, a host that isn't listed may
 * yet be. */
bool host_list_is_complete(const HostList *list);
/* Returns a sentence on what is wrong and what to do about it, or NULL. */
const char *host_list_lack(const HostList *list);
