/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

/* A fleet of real agents on a simulated clock, with a model of libvirt and of the daemon around each agent.
 * The unit tests (tests/unit/scenario.h) and the fault simulator (tests/faults/) both run on it. This header
 * has the fleet, its hosts and its VMs; each other header in this folder is one part of the model. */

#include "policy/agent.h"
#include "policy/records/roster.h"

#define TEST_HOSTS_MAX 26
#define TEST_LINK_BYTES_PER_SEC GIB

typedef struct TestDomain TestDomain;
typedef struct TestFleet TestFleet;
typedef struct TestScheduler TestScheduler;
typedef struct TestStore TestStore;

/* What a host has of one peer. It is used only after test_link_watch(). */
typedef struct TestLink {
        uint64_t peer_run; /* of the agent to which this host's is connected, or 0 */
        uint64_t serial;   /* of the last event before they connected */
        usec_t heard_usec;
        bool roster_unsent; /* this host's, to the peer */
        Roster *roster;     /* the peer's, as stored here; NULL if none has come */
} TestLink;

typedef struct TestHost {
        TestFleet *fleet;
        size_t index; /* in fleet->hosts */
        char *name;
        Settings *settings;
        HostInfo info;
        TestStore *store;

        bool powered;
        bool libvirt_up;
        uint64_t libvirt_run; /* rises when libvirtd dies */
        bool has_hook;        /* larsd's hook is installed in libvirt */
        bool strict_mark;     /* see hook.h */
        bool cleared_mark;
        usec_t clock_offset_usec;
        double clock_rate;

        /* Its daemon */
        Agent *agent;       /* NULL while it is down */
        uint64_t agent_run; /* rises when the agent starts */
        bool connected;     /* the agent has been told that libvirt is up */
        usec_t wake_usec;   /* of the next EVENT_TICK, on the fleet's clock */
        DormantVmList *reported_inactive;
        Roster *roster;                 /* its own, or NULL */
        TestLink links[TEST_HOSTS_MAX]; /* by the peer's index */
        uint64_t messages_lost_until;   /* the serial of the last event that a lost message can be in */

        /* Faults, for a test to set */
        bool mute;                /* its agent's messages are lost, but migrations get through */
        bool cut[TEST_HOSTS_MAX]; /* all that it sends to the host of that index is lost */
        bool disk_full;
        bool older_qemu;    /* than its peers' */
        bool fails_to_save; /* a VM that is to be put away */
        bool fails_to_sleep;
        bool fails_to_wake;
        bool fails_to_fence; /* its peers' FenceCommand= fails, and leaves it as it is */

        /* What it finds for a new VM's needs, by their names. It lacks any other. */
        GHashTable *findings;

        /* What has happened, for a test to read */
        unsigned offers; /* that it has received */
        uint32_t tasks;  /* that it has run, as 1 << TaskKind */
        unsigned sleep_attempts;
        unsigned fence_calls;
        unsigned wake_calls;    /* like the last, those that peers have made for it */
        GPtrArray *script_runs; /* ScriptRun: those that its agent has asked for, for the test to answer */
} TestHost;

typedef struct TestVm {
        size_t index; /* in fleet->vms */
        char *name;   /* which is also its id */
        Resources size;
        TestDomain *domains; /* what each host has of it, by the host's index */
        bool invented;       /* no test added it: it is known only from a peer's offer */

        /* Rises whenever a QEMU starts to run it. Memory from an earlier epoch no longer fits the disks. */
        uint64_t epoch;
        uint64_t image_move_id; /* the move that has saved it to the shared directory, or 0 */
        uint64_t image_epoch;
        uint64_t disk_epoch; /* of the latest data on its local disk; 0 if it has none */

        /* For a test to set */
        usec_t born_usec; /* as its metadata says; 0 if its age is unknown */
        GPtrArray *needs; /* Need */
        bool has_disks;
        uint64_t touched_bytes; /* the memory that a migration has to send; 0 for all of it */
        double cpus;            /* that it uses */
        double slowness;        /* its memory is migrated this many times slower than the link could */
        bool stalls;            /* its migration sends nothing after the first byte */
        bool deaf;              /* it ignores the power button when it is to be put away */
        bool fails_to_start;    /* when larsd brings it back, recovers it, or makes up for a held start */
        bool disk_locked;       /* the storage still has a dead host's lock, so a recovery can't start it */
        unsigned edits;         /* somebody edits it just before each of this many transfers */
        bool may_run_twice;     /* that is no violation, nor is stale memory */

        /* What has happened, for a test to read */
        unsigned moves;       /* by larsd */
        unsigned suspensions; /* managed saves by larsd */
        unsigned adoptions;   /* runs of TASK_ADOPT */
        bool disks_kept;      /* by the last TASK_DISCARD on a target */
        bool never_converges; /* its last migration, whatever larsd does */
} TestVm;

/* Moments in the model at which a checker may want to look at a domain. */
typedef enum TestNotice {
        TEST_NOTICE_RUNS,            /* its vCPUs have started */
        TEST_NOTICE_WILL_RESUME,     /* larsd is about to resume it */
        TEST_NOTICE_WILL_DEFINE,     /* larsd is about to define it */
        TEST_NOTICE_WILL_PAUSE,      /* larsd is about to pause it */
        TEST_NOTICE_WILL_DESTROY,    /* larsd is about to destroy it */
        TEST_NOTICE_WILL_SHUT_DOWN,  /* its guest is about to obey larsd's request to shut down */
        TEST_NOTICE_ARRIVED,         /* larsd's migration has brought it all of its memory */
        TEST_NOTICE_ARRIVED_BY_HAND, /* somebody else's migration has, which leaves autostart behind */
        TEST_NOTICE_JOB_ENDED,       /* libvirt's job on it has ended, so a queued call can go ahead */
        TEST_NOTICE_MEMORY_AT_RISK,  /* the guest may lose its memory, in a way that larsd can't prevent */
        TEST_NOTICE_PAUSE_HIDDEN,    /* somebody paused it too late for larsd to notice */
        TEST_NOTICE_EDITS_SET_ASIDE, /* a definition that may hold edits went to a file, or was dropped */
        TEST_NOTICE_EDITS_APPLIED,   /* larsd has given it the edits that were made on the source */
        TEST_NOTICE_RECOVERED,       /* larsd has defined it from a dead host's roster */
} TestNotice;

/* Lets a layer above watch the model and interfere with it. Any of these may be NULL. */
typedef struct TestFleetHooks {
        /* Called in place of agent_step(). It may end the agent, by setting host->agent to NULL. */
        int (*step)(TestHost *host, const Event *event, Actions *actions, Answer *answer);
        void (*before_action)(TestHost *host, const Action *action);
        /* Not called if the agent died during the step. */
        void (*after_step)(TestHost *host);
        void (*before_agent_start)(TestHost *host);
        /* Called in place of test_power_cut() when a host is fenced. */
        void (*fence)(TestHost *host);
        void (*on_notice)(TestDomain *domain, TestNotice notice);
        /* May change what a task has seen. `edited` may be NULL. */
        void (*after_observing)(const TestDomain *domain,
                                const Task *task,
                                Observation *observation,
                                VmManifest **edited);
        /* May change what a task has seen of a leftover. */
        void (*after_looking)(const TestDomain *domain, const Leftover *leftover, LeftoverFacts *facts);
} TestFleetHooks;

struct TestFleet {
        usec_t now_usec;
        TestScheduler *scheduler;
        Random random;
        GPtrArray *hosts; /* TestHost */
        GPtrArray *vms;   /* TestVm, those that have ended too */

        /* For a test to set */
        bool random_delays; /* otherwise each delay has a fixed length */
        double fault_rate;  /* scales how often small things go wrong; with 0 none does */
        bool full_reports;  /* agents also hear of inactive VMs, disks, CPU use, dirty rates and links */
        bool links_watched; /* see test_link_watch() */
        bool may_overfill;  /* it is no violation if a host runs more than it has room for */
        bool verbose;       /* print what happens */
        TestFleetHooks hooks;
        void *userdata;
        void (*on_transfer)(TestFleet *fleet, const TestVm *vm); /* as larsd's migration or save starts */

        /* What has happened, for a test to read */
        unsigned moves;           /* of all VMs */
        unsigned slow_migrations; /* that took many minutes, and converged */
        unsigned disks_removed;   /* local disks that held a guest's data, by larsd */
        unsigned agent_crashes;   /* in the middle of a step */
        Error violation;          /* the first thing that happened and never may; empty if none has */
};

/* Returns a fleet with no hosts, whose clock shows `now_usec`. */
TestFleet *test_fleet_new(uint64_t seed, usec_t now_usec);
void test_fleet_free(TestFleet *fleet);
DEFINE_CLEANUP(TestFleet *, test_fleet_free)

/* Adds a host that is up and has the hook, but whose agent has yet to start. Add all hosts before any VM. */
TestHost *test_fleet_add_host(TestFleet *fleet, const char *name, const Settings *settings);
/* Adds a VM that no host has yet. */
TestVm *test_fleet_add_vm(TestFleet *fleet, const char *name, Resources size);

/* These return NULL if there is none of that name. */
TestHost *test_fleet_find_host(const TestFleet *fleet, const char *name);
TestVm *test_fleet_find_vm(const TestFleet *fleet, const char *name);

/* Returns what the host's clock shows when the fleet's shows `fleet_usec`. */
usec_t test_host_clock(const TestHost *host, usec_t fleet_usec);

/* Returns true with this probability times the fleet's fault rate. */
bool test_fleet_fails(TestFleet *fleet, double probability);
/* Returns a time in this range, or its upper end if delays aren't random. */
usec_t test_fleet_delay(TestFleet *fleet, usec_t least_usec, usec_t most_usec);
/* Returns how long a message, a write or a call takes: a millisecond if delays aren't random; otherwise up
 * to five, or by a fault up to half a minute. */
usec_t test_fleet_latency(TestFleet *fleet);

/* Sets fleet->violation, unless there is one already. That stops the scheduler. */
void test_fleet_violation(TestFleet *fleet, const char *format, ...) _printf_(2, 3);
/* Prints a line with the time, if the fleet is verbose. */
void test_fleet_trace(const TestFleet *fleet, const char *format, ...) _printf_(2, 3);
