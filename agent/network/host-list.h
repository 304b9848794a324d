/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

/* The fleet: the hosts that Hosts= names, and those behind its SRV records. DNS is asked on a thread of its
 * own. A name that fails keeps its last answer, so that no outage of DNS dissolves a fleet. */

#include <systemd/sd-event.h>

#include "agent/config/config.h"

typedef struct HostList HostList;

/* `changed` is called from the loop when an answer changes what the functions below give. */
HostList *host_list_new(sd_event *loop, void (*changed)(void *userdata), void *userdata);
/* As workers_stop(), and likewise needed before it is freed. */
bool host_list_stop(HostList *list, usec_t deadline_usec);
void host_list_free(HostList *list);

/* Another Config than the last has every name asked for again. */
void host_list_configure(HostList *list, const Config *config);

/* ListedHost, each name once. It lasts until the next change. */
const GPtrArray *host_list_hosts(const HostList *list);
/* Whether every name has been answered at some time. Until then, a host that isn't listed may yet be. */
bool host_list_is_complete(const HostList *list);
/* What is wrong and what to do about it, or NULL. */
const char *host_list_lack(const HostList *list);
