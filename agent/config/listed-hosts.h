/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

/* Host names, and the list of the fleet's hosts that Hosts= in [Peers] gives. */

#include "base/error.h"
#include "base/record.h"

/* Twice the largest fleet that larsd is meant for. */
#define HOSTS_MAX 20000

/* One word of Hosts=: NAME, NAME=ADDRESS, and either with :PORT. */
typedef struct ListedHost {
        char *name;
        char *address; /* NULL to look the name up */
        uint32_t port; /* 0 for Port= */
} ListedHost;

/* All the words of Hosts=, in the file's order. */
typedef struct ListedHosts {
        GPtrArray *hosts;    /* ListedHost */
        GPtrArray *services; /* ListedHost: the words that name SRV records */
        GHashTable *by_name; /* both lists, for finding repeats; NULL after listed_hosts_finish() */
} ListedHosts;

extern const Schema listed_host_schema, listed_hosts_schema;

/* The ValueParser of a host name, which it keeps in lower case and without a final dot. */
int as_host_name(const char *text, void *value, Error *error);

/* The ValueParser of Hosts=, whose member is a ListedHosts. As in systemd, each assignment adds to the list,
 * and an empty one clears it. Call listed_hosts_finish() after the last. */
int as_listed_hosts(const char *text, void *value, Error *error);

/* Frees what only as_listed_hosts() needs. The lists stay. */
void listed_hosts_finish(ListedHosts *listed);

/* Gives the name by which peers know this host, which the caller frees. That is the kernel's host name, or
 * its longer or shorter form in the list. Returns -EINVAL if two entries could be this host. */
int listed_hosts_own_name(const ListedHosts *listed, char **ret_name, Error *error);
