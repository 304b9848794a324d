/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

/* How each of libvirt's procedures is routed. The rows are in procedure-table.h. */

#include "proxy/rpc/message.h"

typedef enum ProcedureRoute {
        /* A procedure of a later libvirt. It goes to the host of the VM that it starts with, as a change,
         * and otherwise to the proxy's own host, as it would without the proxy. */
        ROUTE_UNKNOWN,

        /* The proxy answers these itself. */
        ROUTE_OPEN,
        ROUTE_CLOSE,
        ROUTE_AUTH_LIST,
        ROUTE_FEATURE,
        ROUTE_REFUSE,

        ROUTE_OWN_HOST,     /* the host that the proxy runs on */
        ROUTE_ANY_HOST,     /* the same, or another while that is silent */
        ROUTE_CURRENT_HOST, /* see session.h */

        /* The host of the VM that is the first argument. */
        ROUTE_VM_READ,
        ROUTE_VM_CHANGE, /* once any move has ended */
        ROUTE_VM_JOB,    /* without waiting, since it is about the transfer itself */
        ROUTE_VM_START,  /* or a better host, if that one is closed */
        ROUTE_VM_RENAME, /* unless another host has the name */

        ROUTE_VM_CREATE,  /* the host that has such a VM, or else the best for it */
        ROUTE_VM_RESTORE, /* the host that has the VM in the saved image, or else the image */
        ROUTE_VM_LOOKUP,
        ROUTE_VM_LIST, /* all hosts */
        ROUTE_VM_STATS,
        ROUTE_SUBSCRIBE, /* all hosts, now and later */
        ROUTE_UNSUBSCRIBE,

        /* Networks, pools, secrets and filters. */
        ROUTE_OBJECT_LOOKUP, /* the current host, or else any that has it */
        ROUTE_OBJECT_READ,   /* the host that the first argument came from */
        ROUTE_OBJECT_CHANGE, /* the same, unless it was found by name on some other than the current host */

        ROUTE_VOLUME_CREATE, /* the best host for the VM that is likely to follow */
        ROUTE_VOLUME_LOOKUP,
        ROUTE_VOLUME_LIST, /* all hosts with a pool of that name */
        ROUTE_VOLUME_READ,
        ROUTE_VOLUME_CHANGE, /* unless hosts have different volumes of that name */
        ROUTE_POOL_REFRESH,  /* all hosts with a pool of that name */

        ROUTE_HOST_EVENT, /* no call: an event that isn't about a VM, and is passed on as it is */
        ROUTE_COUNT,
} ProcedureRoute;

/* What else routing needs to know of a procedure. */
enum {
        OPENS_STREAM = 1 << 0,
        TAKES_SNAPSHOT = 1 << 1, /* or a checkpoint: a name comes before the VM */
        GIVES_DOMAIN = 1 << 2,
        GIVES_OBJECT = 1 << 3,
        GIVES_OBJECTS = 1 << 4,
        IS_SECRET = 1 << 5, /* the object has a UUID and a usage, where others have a name and a UUID */
        BY_ID = 1 << 6,     /* a lookup by what a tool has stored, so a wrong "absent" makes it forget */
        ENDS_MOVE = 1 << 7, /* a change that doesn't wait for a move, since it leaves nothing to move */
};

typedef struct Procedure {
        const char *name;
        ProcedureRoute route;
        unsigned flags;
} Procedure;

enum {
#define REMOTE(number, name, ...) PROC_##name = (number),
#define QEMU(number, name, ...) QEMU_PROC_##name = (number),
#include "proxy/rpc/procedure-table.h"
#undef REMOTE
#undef QEMU
};

/* The event that the proxy reads. All others that the table lacks are taken to be about a VM too. */
#define PROC_DOMAIN_EVENT_CALLBACK_LIFECYCLE 318U

/* Returns the message's row, or one with ROUTE_UNKNOWN. */
const Procedure *procedure_of(const RpcMessage *message);

/* Returns whether the message is of that procedure of the main program. */
static inline bool rpc_is(const RpcMessage *message, uint32_t procedure) {
        return message->header.program == RPC_PROGRAM_REMOTE && message->header.procedure == procedure;
}

/* Arguments of CONNECT_SUPPORTS_FEATURE, which libvirt's public headers lack. */
enum {
        FEATURE_FD_PASSING = 8,
        FEATURE_TYPED_PARAM_STRING = 9,
        FEATURE_KEEPALIVE = 10,
        FEATURE_EVENT_CALLBACK = 14,
        FEATURE_CLOSE_CALLBACK = 15,
};
