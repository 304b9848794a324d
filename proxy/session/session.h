/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

/* One client's connection: its socket, its links to hosts, and its streams. Sessions are counted references,
 * and any thread may use one. */

#include "proxy/agent/directory.h"
#include "proxy/hosts/link.h"

typedef struct ProxySession ProxySession;
typedef struct Subscriptions Subscriptions;

struct ProxySession {
        int fd;
        char *client; /* who it is, for the log */
        _Atomic bool opened;
        _Atomic bool closed;
        _Atomic int flags; /* of CONNECT_OPEN */

        /* Set once, before the first call. Events are handed over on their links' threads. */
        Subscriptions *subscriptions;
        void (*on_event)(ProxySession *session, HostLink *link, const RpcMessage *event);
        void (*on_free)(ProxySession *session);

        GMutex write_lock;

        GMutex lock; /* for all that follows */
        GCond changed;
        GHashTable *links; /* by host */
        GQueue streams;
        unsigned n_calls;
        size_t call_bytes;

        /* Networks and pools belong to a host. A tool that asks for them means those of the VM or volume
         * that it last created or looked up, so that one's host is the current host. NULL stands for the
         * proxy's.
         */
        char *current_host;
        char *volume_host;    /* has what was made for a VM that is yet to be created; or NULL */
        GHashTable *vm_hosts; /* of all VMs that it has created, looked up or followed */
        GHashTable *origins;  /* origins.h */
};

/* Takes over the socket. */
ProxySession *session_new(int fd, const char *client);
ProxySession *session_ref(ProxySession *session);
void session_unref(ProxySession *session);
DEFINE_CLEANUP(ProxySession *, session_unref)
#define _cleanup_session_ _cleanup_(session_unrefp)

/* Hangs up on the client and on all hosts. */
void session_close(ProxySession *session);

/* Writes to the client, and blocks while that doesn't read. */
void session_send(ProxySession *session, const RpcMessage *message);

/* Gives the link to that host, and dials if need be. Returns -EHOSTDOWN if the agent knows it to be silent.
 */
int session_link(ProxySession *session, const char *host, HostLink **ret, Error *error);
/* The same even for a silent host. */
int session_link_to(ProxySession *session, const DirectoryHost *host, HostLink **ret, Error *error);
/* Returns the link if it is open already, or NULL. It never blocks. */
HostLink *session_open_link(ProxySession *session, const char *host);

/* Notes where a call's stream will go. If it isn't `certain` that the call opens one, the note may give way
 * to others. Returns -ENOBUFS if the client has too many. */
int session_add_stream(
        ProxySession *session, const RpcMessage *call, HostLink *link, bool certain, Error *error);
void session_remove_stream(ProxySession *session, uint32_t serial);
/* Passes a part of a stream from the client on. */
void session_pass_stream(ProxySession *session, const RpcMessage *message);

/* Read and write current_host or volume_host. The first returns a new string, or NULL. */
char *session_get(ProxySession *session, char *const *field);
void session_set(ProxySession *session, char **field, const char *host);

/* Makes the host of a VM that the client is dealing with the current host. */
void session_note_vm_host(ProxySession *session, const char *host);
/* Returns a new array with the names of all such hosts. */
GPtrArray *session_vm_hosts(ProxySession *session);
