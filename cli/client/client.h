/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

/* larsctl's calls to the agent. Results are the records of dbus/records/shown.h, which the caller releases.
 */

#include "dbus/records/marshal.h"
#include "dbus/records/shown.h"
#include "policy/records/decision.h"

#define _cleanup_bus_ _cleanup_(sd_bus_flush_close_unrefp)

int client_open(sd_bus **ret, Error *error);

/* Puts a failed call into words, and returns `r`, or -ENOENT if what it named isn't there. `cause` may be
 * NULL. */
int client_explain(int r, const sd_bus_error *cause, Error *error);

/* An agent that is too busy is asked again, after ever longer waits that add up to about half a minute. */
#define CLIENT_RETRIES_MAX 64
usec_t client_retry_usec(unsigned backoff);

/* A method of org.larsd.Agent1, with arguments as for sd_bus_message_append(). `ret_reply` may be NULL. */
int client_call(
        sd_bus *bus, const char *method, sd_bus_message **ret_reply, Error *error, const char *types, ...);

int client_host(sd_bus *bus, ShownHost **ret, Error *error);
/* Gives NULL before the agent's first decision. */
int client_decision(sd_bus *bus, Decision **ret, Error *error);
int client_vm(sd_bus *bus, const char *name, ShownVm **ret, Error *error);
int client_move(sd_bus *bus, const char *path, ShownMove **ret, Error *error);

/* A method that returns aa{sv}, and takes one string, or with a NULL `argument` nothing. */
int client_list(sd_bus *bus,
                const char *method,
                const char *argument,
                const Schema *schema,
                GPtrArray **ret,
                Error *error);
/* Likewise for a method with pages: up to `limit` records, or all for 0. */
int client_history(sd_bus *bus,
                   const char *method,
                   const char *argument,
                   const Schema *schema,
                   uint64_t limit,
                   GPtrArray **ret,
                   Error *error);

/* Moves the VM, or with `trial` only tests the move. With `wait` it returns once the move is done or
 * unsettled; success then says nothing of the outcome. `host` may be NULL. */
int client_move_vm(
        sd_bus *bus, const char *vm, const char *host, bool trial, bool wait, ShownMove **ret, Error *error);
