/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

/* The description of a bus method or a signal, as the rows of table.c give it. */

#include "dbus/operator/view/backend.h"
#include "dbus/records/query.h"

typedef struct BusCall BusCall;

/* The polkit action for whatever changes another host. */
#define POLKIT_CHANGE_HOST BUS_NAME ".change-host"

/* From where a method can be reached. A peer's query is what AskHost or CallHost sends along its route. */
typedef enum MethodScope {
        SCOPE_LOCAL,           /* only as a method on this host's bus */
        SCOPE_LOCAL_AND_PEERS, /* also as a query */
        SCOPE_PEERS,           /* only as a query, since the local bus has the answer as properties */
} MethodScope;

typedef struct BusMethod {
        const char *name;
        /* Both are lists such as "vm:s for_usec:t": names with their D-Bus types. */
        const char *arguments;
        const char *results;
        /* The polkit action that a caller other than root needs; NULL if anyone may call. A peer's query for
         * a method with an action is served only if the first host on its route has authorized the caller,
         * and RemoteChanges= allows it. Both hosts log it.
         */
        const char *action;
        MethodScope scope;

        /* The handler is one of the next three. SCOPE_LOCAL needs `call`, and SCOPE_PEERS one of the
         * others. Only CallHost reaches a `call` on another host. */

        /* Reads the arguments and replies. Returns 0 or more, or -errno, with call->error set if it can. */
        int (*call)(BusCall *call);
        /* Returns a new reply. The subject is the method's one argument, a string, or NULL if it has none.
         */
        HostReply *(*query)(const BusBackend *backend, const char *subject);
        /* The reply is a page from the store. The arguments are perhaps a subject, then a cursor and a
         * limit. */
        struct {
                HistoryKind kind;
                uint32_t page_max;
        } history;

        /* For a method whose arguments decide what a local caller needs: returns that action, or NULL for
         * none, in place of `action`. It leaves the message rewound. */
        const char *(*choose_action)(const struct BusMethod *method, sd_bus_message *message);
} BusMethod;

typedef struct BusSignal {
        const char *name;
        const char *arguments;
} BusSignal;

/* Returns the row of that name, or NULL. The table ends with a row that has no name. */
const BusMethod *bus_method_find(const BusMethod *table, const char *name);

/* Splits a list of arguments into name, type, name, type and so on. The caller frees the result. */
char **bus_arguments_split(const char *arguments);
/* Returns the D-Bus signature of a list of arguments. The caller frees it. */
char *bus_arguments_signature(const char *arguments);
