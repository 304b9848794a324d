/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

/* A few real agents, each with its own settings, on hosts whose libvirt does as it is asked. A test tells a
 * story on it in terms of names: hosts are "a", "b" and so on, and a VM's name is also its id. Settings are
 * written "Section.Key=value", separated by semicolons. */

#include "policy/reasons/reasons.h"
#include "tests/unit/test.h"

#define SECONDS(count) ((count) *USEC_PER_SEC)
#define MINUTES(count) ((count) *USEC_PER_MINUTE)
#define HOURS(count) ((count) *USEC_PER_HOUR)

/* A Monday at midnight. */
#define STAGE_BEGINS_USEC ((4 + 7 * 2800) * USEC_PER_DAY)

typedef struct Stage Stage;
typedef struct StageHost StageHost;

typedef struct Actor {
        char *name;
        Resources size;
        usec_t born_usec;
        GPtrArray *needs;
        double cpus;     /* what it uses, reported each half minute */
        double slowness; /* its transfers take this many times as long as they should */
        bool stalls;     /* its migration sends nothing after the first byte */
        bool autostart;
        unsigned edits; /* this many transfers find its definition changed */

        StageHost *host; /* NULL once it has ended */
        bool active;
        bool paused;
        bool saved;
        StageHost *target; /* during a transfer */
        uint64_t stamp;

        unsigned moves;
        unsigned suspensions;
        unsigned adoptions;
        bool disks_kept;   /* by the last TASK_DISCARD on a target */
        usec_t moved_usec; /* when its last transfer started */
} Actor;

struct StageHost {
        char name[2];
        Settings *settings;
        HostInfo info;
        Agent *agent;
        bool mute; /* what it sends is lost */
        bool older_qemu;
        bool off;
        bool deaf;       /* no call wakes it */
        bool insomniac;  /* it fails to sleep */
        unsigned sleeps; /* that it has tried */
        unsigned calls;  /* to wake it */
        usec_t wake_usec;
        GHashTable *rows[TABLE_COUNT];
        unsigned offers;    /* that it has had */
        uint32_t tasks;     /* that it has run, as 1 << TaskKind */
        GPtrArray *errands; /* ScriptRun: asked for, and for the test to answer */
};

struct Stage {
        usec_t now_usec;
        uint64_t serial;
        GSequence *agenda;
        GPtrArray *hosts;
        GPtrArray *actors;
        unsigned moves;
        void (*on_transfer)(Stage *stage, const Actor *actor); /* as one starts; may be NULL */
};

/* Hosts act, and have 16 CPUs and net room for 16 vCPUs and 64 GiB, unless `text` says otherwise. */
Stage *stage_new(size_t n_hosts, const char *text);
void stage_free(Stage *stage);
DEFINE_CLEANUP(Stage *, stage_free)
#define STAGE(...) _cleanup_(stage_freep) Stage *stage = stage_new(__VA_ARGS__)

StageHost *stage_host(const Stage *stage, const char *name);
Agent *stage_agent(const Stage *stage, const char *host);
Actor *stage_actor(const Stage *stage, const char *name);
/* "" for a VM that has ended. */
const char *stage_where(const Stage *stage, const char *name);
size_t stage_count(const Stage *stage, const char *host);
size_t stage_busy_hosts(const Stage *stage);

/* A NULL name stands for all hosts. */
void stage_configure(Stage *stage, const char *name, const char *text);
void stage_restart_agent(Stage *stage, const char *name);

/* The VM is a month old, so it is expected to stay. */
Actor *stage_start(Stage *stage, const char *host, const char *name, uint64_t vcpus, uint64_t gib);
Actor *stage_start_aged(
        Stage *stage, const char *host, const char *name, uint64_t vcpus, uint64_t gib, usec_t age_usec);
/* Tells the agent after a test has changed the Actor. */
void stage_report(Stage *stage, const Actor *actor);
void stage_shut_off(Stage *stage, const char *name, bool saved);
void stage_end(Stage *stage, const char *name);

int stage_step(Stage *stage, const char *name, const Event *event, Answer *reply);
/* The request must succeed. Returns its job or move. */
uint64_t stage_ask(Stage *stage,
                   const char *host,
                   Request request,
                   const char *vm,
                   const char *peer,
                   RequestOptions terms);
/* It must be refused, with these words. */
void stage_refused(Stage *stage, const char *vm, const char *peer, const char *words);
void stage_set_cost(Stage *stage, const char *vm, const char *name, usec_t cost_usec, usec_t for_usec);

/* Fails the test if a host ever runs more than it has room for. */
void stage_run(Stage *stage, usec_t span_usec);
