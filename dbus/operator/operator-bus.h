/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

/* org.larsd.Agent1 on the system bus. It reads the agent directly, between steps, and asks the daemon for
 * the rest. It connects when there is a bus, and again if that restarts; the agent works without it.
 *
 *   methods/  the table of methods, their handlers, and the routing of queries to peers
 *   access/   who is calling, and what they may do
 *   view/     the agent's state as records and as objects */

#include "dbus/operator/view/backend.h"

typedef struct OperatorBus OperatorBus;

/* Returns a bus that connects when the loop next runs. The agent and the link must outlive it. No callback
 * is made from within a function of this header. */
OperatorBus *operator_bus_new(sd_event *event,
                              const Agent *agent,
                              PeerLink *link,
                              const OperatorBusCallbacks *callbacks,
                              void *userdata);
void operator_bus_free(OperatorBus *bus);
DEFINE_CLEANUP(OperatorBus *, operator_bus_free)

/* Sends the signals for a change. Call it with the fields of every ACTION_ANNOUNCE, and with TOPIC_PEER when
 * the link reports `changed`. */
void operator_bus_notice(OperatorBus *bus, Topic topic, const char *name, const void *record);

/* Answers the call that a callback was given this token for. `failure` is NULL, or says what failed. */
void operator_bus_finish(OperatorBus *bus, uint64_t token, const char *failure);

/* Returns why the agent isn't on the bus. NULL if it is, or if the first attempt is still under way. */
const char *operator_bus_error(const OperatorBus *bus);
/* Returns whether the first attempt has ended, either way. Report readiness only then, so that whoever waits
 * for the service finds it on the bus. */
bool operator_bus_settled(const OperatorBus *bus);
/* Returns the connection, or NULL between attempts to connect. */
sd_bus *operator_bus_connection(const OperatorBus *bus);
