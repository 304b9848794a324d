/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

/* One question to one host, through the local agent's AskHost method. It doesn't block, and is repeated
 * until all pages of the answer are read, or while an agent is too busy. */

#include "cli/client/client.h"
#include "dbus/records/query.h"

typedef struct HostCall {
        sd_bus *bus;
        HostQuery *question;
        uint64_t limit; /* the most records to read, or 0 for all */

        bool done;
        GPtrArray *records; /* none if the host doesn't know the subject */
        char *error;        /* why there is no answer */
        bool lacks_method;  /* the host is of a release without the method */
        bool unreachable;   /* a link on the route is down */

        const Schema *schema;
        sd_bus_slot *slot; /* while a page is awaited */
        unsigned backoff;  /* how often in a row the agent was too busy */
        usec_t due_usec;
} HostCall;

/* Returns a call that is yet to be sent. `subject` is the VM or peer that the method is about, or NULL. */
HostCall *host_call_new(sd_bus *bus, const char *route, const char *method, const char *subject);
/* Takes a HostCall or NULL. An answer that comes later is dropped. */
void host_call_free(void *pointer);

/* Sends those of a list of calls that are due. The list may hold NULL. Returns when it has to be called
 * again if no answer comes before, on g_get_monotonic_time()'s clock. */
usec_t host_calls_send(const GPtrArray *calls);

/* Sends and waits, until one more of the calls is done or that time has come. If the connection fails, they
 * all do. */
void host_calls_wait(sd_bus *bus, const GPtrArray *calls, usec_t until_usec);

/* Returns how many of them aren't done. */
size_t host_calls_open(const GPtrArray *calls);
