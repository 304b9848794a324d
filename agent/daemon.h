/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

/* The daemon: one agent, the parts that feed it events, and those that carry out its actions. All of it
 * belongs to the event loop's thread. A part hands its workers copies of what they need. */

#include "agent/config/config.h"
#include "agent/libvirt/connections.h"
#include "agent/loop/workers.h"
#include "agent/store/store.h"
#include "dbus/operator/operator-bus.h"

typedef struct ScriptRunner ScriptRunner;
typedef struct GuardServer GuardServer;
typedef struct DomainTracker DomainTracker;
typedef struct LinkMonitor LinkMonitor;
typedef struct Metrics Metrics;
typedef struct Peers Peers;
typedef struct PowerSwitch PowerSwitch;
typedef struct Rosters Rosters;
typedef struct TaskRunner TaskRunner;
typedef struct SpoolReader SpoolReader;
typedef struct ServiceStatus ServiceStatus;
typedef struct UsageSampler UsageSampler;
typedef struct LibvirtSession LibvirtSession;

typedef struct Daemon {
        sd_event *loop;
        const char *config_path; /* NULL for the default */
        Config *config;
        Agent *agent;
        Actions actions;
        sd_event_source *tick, *chores;
        uint64_t last_decision_id;

        Store *store;
        WatchRecord *watch_record;
        Connections *connections;
        Workers *observers; /* for libvirt calls that only look */
        Workers *helpers;   /* for the spool and netlink, which must not wait for libvirt */
        PeerLink *link;
        OperatorBus *bus;

        ScriptRunner *errands;
        GuardServer *gate;
        DomainTracker *inventory;
        LinkMonitor *links;
        Metrics *metrics;
        Peers *peers;
        PowerSwitch *power;
        Rosters *rosters;
        TaskRunner *runner;
        SpoolReader *spooler;
        ServiceStatus *status;
        UsageSampler *usage;
        LibvirtSession *watcher;
} Daemon;

/* On failure `*ret` is set all the same, and is stopped and freed as usual. */
int daemon_new(sd_event *loop, const char *config_path, const Config *config, Daemon **ret, Error *error);
/* Returns false if a thread hangs. The process must then exit without freeing the daemon. */
bool daemon_stop(Daemon *daemon);
void daemon_free(Daemon *daemon);

/* Steps the agent and carries out its actions, none of which steps it again before this returns. */
int daemon_request(Daemon *daemon, const Event *event, Answer *answer);
void daemon_feed(Daemon *daemon, const Event *event);

/* Keeps the old configuration if the new one is wrong. */
int daemon_reload(Daemon *daemon, Error *error);

/* Stores `watch_record`, together with whatever the agent has stored in this turn of the loop. */
void daemon_save_memo(Daemon *daemon);
