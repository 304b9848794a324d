/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

/* Lists the fleet's VMs, each once. Hosts that answer list their own. The agent adds those of silent hosts,
 * and those that are moving, which libvirt may show on both hosts, on neither, or as shut off. */

#include "proxy/rpc/payload.h"
#include "proxy/session/fanout.h"

typedef struct ListedVm {
        DomainHandle handle;    /* as a client should get it */
        GByteArray *statistics; /* its typed parameters in XDR, or NULL */
        char *host;             /* that listed it, or NULL */
} ListedVm;

typedef struct CensusQuery {
        const RpcMessage
                *call;   /* CONNECT_LIST_ALL_DOMAINS or CONNECT_GET_ALL_DOMAIN_STATS, for every host */
        unsigned filter; /* the VIR_CONNECT_LIST_DOMAINS_ flags in that call */
} CensusQuery;

/* Gives a ListedVm for each VM. */
int census_take(ProxySession *session, CensusQuery query, GPtrArray **ret, Error *error);
/* The same without statistics. */
int census_list(ProxySession *session, unsigned filter, GPtrArray **ret, Error *error);

/* Appends a ListedVm for each VM in a host's successful reply to either call. Returns false, and appends
 * none, if it can't be decoded. */
bool census_read_reply(const HostAnswer *answer, GPtrArray *vms);
GPtrArray *listed_vms_new(void);
