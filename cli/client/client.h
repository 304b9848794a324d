/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

/* larsctl's calls to an agent. Unless noted, a function returns 0 or -errno, and the caller
 * releases what it gives. The records are those of dbus/records/shown.h.
 *
 * A connection leads to the local agent, or through it to one other host's. Every function in this folder
 * that takes a connection works on either kind. */

#include "dbus/records/marshal.h"
#include "dbus/records/shown.h"
#include "policy/records/decision.h"

/* Connects to the system bus. */
int client_open(sd_bus **ret, Error *error);
/* Makes a connection that leads to the agent at the end of the route, or to the local one if that is empty.
 * connect_to_host() finds the route for a host's name. While the other host can't be reached, calls give
 * -EHOSTDOWN, and have changed nothing. A call that was sent and not answered gives -ETIMEDOUT. */
int client_open_route(const char *route, sd_bus **ret, Error *error);
/* Returns the connection's route, which is empty for the local agent. */
const char *client_route(sd_bus *bus);
/* Returns whether the connection leads to another host. */
static inline bool client_is_remote(sd_bus *bus) {
        return !isempty(client_route(bus));
}
/* Returns "this host", or the name of the other host that the connection leads to. */
const char *client_place(sd_bus *bus);
/* The same for the start of a sentence. */
const char *client_subject(sd_bus *bus);
/* Returns what a command that is suggested to the operator needs to reach the same host: " --host NAME", or
 * nothing. */
const char *client_host_option(sd_bus *bus);

/* Sets `error` to say why a call failed. Returns `r`, or -ENOENT if what the call named doesn't exist.
 * `cause` may be NULL. */
int client_explain(int r, const sd_bus_error *cause, Error *error);
/* Takes the result of reading a reply. If that failed, it sets `error` and returns `r`. */
int client_check_reply(int r, Error *error);

/* An agent that is too busy is asked again this often, which takes about half a minute in all. */
#define CLIENT_RETRIES_MAX 64
/* Returns a random time to wait before the next try, which grows with the number of retries so far. */
usec_t client_retry_usec(unsigned n_retries);

/* Calls a method of org.larsd.Agent1, with arguments as for sd_bus_message_append(). `ret_reply` may be
 * NULL. */
int client_call(
        sd_bus *bus, const char *method, sd_bus_message **ret_reply, Error *error, const char *types, ...);

/* Makes a message for such a call, for arguments that are appended one by one. */
int client_new_call(sd_bus *bus, const char *method, sd_bus_message **ret);
/* Sends that message, as client_call() does. */
int client_send(sd_bus *bus, sd_bus_message *call, sd_bus_message **ret_reply, Error *error);

/* Gives the host's state. */
int client_host(sd_bus *bus, ShownHost **ret, Error *error);
/* Gives a VM of the host, by name or UUID. Returns -ENOENT if there is none. */
int client_vm(sd_bus *bus, const char *name, ShownVm **ret, Error *error);
/* Give the job or the move at that object path. */
int client_job(sd_bus *bus, const char *path, ShownJob **ret, Error *error);
int client_move(sd_bus *bus, const char *path, ShownMove **ret, Error *error);

/* Calls a method that returns a list of records. It passes the string `argument`, unless that is NULL. An
 * empty list is given as NULL. */
int client_list(sd_bus *bus,
                const char *method,
                const char *argument,
                const Schema *schema,
                GPtrArray **ret,
                Error *error);
/* Like client_list(), for a method that answers in pages. It reads up to `limit` records, or all for 0. */
int client_history(sd_bus *bus,
                   const char *method,
                   const char *argument,
                   const Schema *schema,
                   uint64_t limit,
                   GPtrArray **ret,
                   Error *error);
