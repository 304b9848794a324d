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
#define SCENARIO_START_USEC ((4 + 7 * 2800) * USEC_PER_DAY)

typedef struct TestFleet TestFleet;
typedef struct TestHost TestHost;

typedef struct TestVm {
        char *name;
        Resources size;
        usec_t born_usec;
        GPtrArray *needs;
        double cpus;     /* what it uses, reported each half minute */
        double slowness; /* its transfers take this many times as long as they should */
        bool stalls;     /* its migration sends nothing after the first byte */
        bool autostart;
        unsigned edits; /* this many transfers find its definition changed */

        TestHost *host; /* NULL once it has ended */
        bool active;
        bool paused;
        bool saved;
        TestHost *target; /* during a transfer */
        uint64_t stamp;

        unsigned moves;
        unsigned suspensions;
        unsigned adoptions;
        bool disks_kept;   /* by the last TASK_DISCARD on a target */
        usec_t moved_usec; /* when its last transfer started */
} TestVm;

struct TestHost {
        char name[2];
        Settings *settings;
        HostInfo info;
        Agent *agent;
        bool mute; /* what it sends is lost */
        bool older_qemu;
        bool off;
        bool fails_to_wake;      /* no call wakes it */
        bool fails_to_sleep;     /* it fails to sleep */
        unsigned sleep_attempts; /* that it has tried */
        unsigned wake_calls;     /* to wake it */
        usec_t wake_usec;
        GHashTable *rows[TABLE_COUNT];
        unsigned offers;        /* that it has had */
        uint32_t tasks;         /* that it has run, as 1 << TaskKind */
        GPtrArray *script_runs; /* ScriptRun: asked for, and for the test to answer */
};

struct TestFleet {
        usec_t now_usec;
        uint64_t serial;
        GSequence *agenda;
        GPtrArray *hosts;
        GPtrArray *vms;
        unsigned moves;
        void (*on_transfer)(TestFleet *fleet, const TestVm *vm); /* as one starts; may be NULL */
};

/* Hosts act, and have 16 CPUs and net room for 16 vCPUs and 64 GiB, unless `text` says otherwise. */
TestFleet *scenario_new(size_t n_hosts, const char *text);
void scenario_free(TestFleet *fleet);
DEFINE_CLEANUP(TestFleet *, scenario_free)
#define SCENARIO(...) _cleanup_(scenario_freep) TestFleet *fleet = scenario_new(__VA_ARGS__)

TestHost *scenario_host(const TestFleet *fleet, const char *name);
Agent *scenario_agent(const TestFleet *fleet, const char *host);
TestVm *scenario_vm(const TestFleet *fleet, const char *name);
/* "" for a VM that has ended. */
const char *scenario_where(const TestFleet *fleet, const char *name);
size_t scenario_count(const TestFleet *fleet, const char *host);
size_t scenario_busy_hosts(const TestFleet *fleet);

/* A NULL name stands for all hosts. */
void scenario_configure(TestFleet *fleet, const char *name, const char *text);
void scenario_restart_agent(TestFleet *fleet, const char *name);

/* The VM is a month old, so it is expected to stay. */
TestVm *scenario_start(TestFleet *fleet, const char *host, const char *name, uint64_t vcpus, uint64_t gib);
TestVm *scenario_start_aged(
        TestFleet *fleet, const char *host, const char *name, uint64_t vcpus, uint64_t gib, usec_t age_usec);
/* Tells the agent after a test has changed the TestVm. */
void scenario_report(TestFleet *fleet, const TestVm *vm);
void scenario_shut_off(TestFleet *fleet, const char *name, bool saved);
void scenario_set_autostart(TestFleet *fleet, const char *name);
void scenario_end(TestFleet *fleet, const char *name);

int scenario_step(TestFleet *fleet, const char *name, const Event *event, Answer *reply);
/* The request must succeed. Returns its job or move. */
uint64_t scenario_ask(TestFleet *fleet,
                      const char *host,
                      Request request,
                      const char *vm,
                      const char *peer,
                      RequestOptions options);
/* It must be refused, with these words. */
void scenario_refused(TestFleet *fleet, const char *vm, const char *peer, const char *words);
void scenario_set_cost(
        TestFleet *fleet, const char *vm, const char *name, usec_t cost_usec, usec_t for_usec);

/* Fails the test if a host ever runs more than it has room for. */
void scenario_run(TestFleet *fleet, usec_t span_usec);

static inline TestHost *test_vm_host(const TestVm *vm) {
        return vm->host;
}

static inline TestHost *test_vm_target(const TestVm *vm) {
        return vm->target;
}

static inline uint64_t test_vm_move_id(const TestVm *vm) {
        return vm->stamp;
}

static inline bool test_vm_is_active(const TestVm *vm) {
        return vm->active;
}

static inline bool test_vm_is_paused(const TestVm *vm) {
        return vm->paused;
}

static inline bool test_vm_is_saved(const TestVm *vm) {
        return vm->saved;
}
