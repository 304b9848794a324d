/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

/* The daemon: one agent, the parts that feed it events, and those that carry out its actions. daemon.c makes
 * the parts, gives each those that it uses, and passes on what one has to tell a higher one. All of it
 * belongs to the event loop's thread; a part hands its workers copies of what they need.
 *
 * Each folder includes only from those below it:
 *
 *   report/     metrics, systemd's status line, and history and the report for the bus
 *   actions/    carries out the agent's actions: tasks, scripts, sleeping and waking
 *   host/       follows this host's VMs, through libvirt and the hook
 *   network/    the peers, their rosters, and the links to them
 *   tasks/      the steps of a move, as blocking calls to libvirt
 *   preflight/  what this host can offer a VM
 *   qemu/       what only QEMU's process, log and monitor tell
 *   storage/    VMs' files, and the file systems that hold them
 *   libvirt/    connections, events and XML
 *   store/      the database and the other files in the state directory
 *   log/        the journal, and what the daemon lacks
 *   config/     larsd.conf
 *   loop/       the clock, timers, worker threads, child processes and the heap */

#include "agent/config/config.h"
#include "agent/log/health.h"
#include "agent/store/store.h"
#include "dbus/peer/peer-link.h"
#include "policy/agent.h"

typedef struct Daemon Daemon;

/* Restores the agent from the store, and starts it on that loop. A NULL `config_path` is the default. On
 * failure `*ret` is set all the same, and is stopped and freed as usual. */
int daemon_new(sd_event *loop, const char *config_path, const Config *config, Daemon **ret, Error *error);
/* Tells the peers that this agent stops, and whether its host shuts down. The loop must still be running. */
void daemon_say_goodbye(Daemon *daemon, bool shutdown);
/* Writes out the store, and ends the workers. Returns false if one hangs; the process must then exit without
 * freeing the daemon. */
bool daemon_stop(Daemon *daemon);
void daemon_free(Daemon *daemon);

/* Reads the configuration and the certificates again. Keeps the old ones, and fails, if the new are wrong.
 */
int daemon_reload(Daemon *daemon, Error *error);

/* These let a test look into a running daemon. */
const Agent *daemon_agent(const Daemon *daemon);
Store *daemon_store(const Daemon *daemon);
const Health *daemon_health(const Daemon *daemon);
const PeerLink *daemon_peer_link(const Daemon *daemon);
