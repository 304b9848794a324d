/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

/* A small fleet of real agents in a hostile world. The world knows the truth about every copy of every
 * guest, checks the promises of docs/safety.md against it, and draws every fault from one seed. */

#include "policy/agent.h"

#define N_NODES 3
#define N_GUESTS 8

typedef struct World World;
typedef struct Node Node;
typedef struct Job Job;

/* Ways to break the handover from outside, to show that the checks notice. */
typedef enum Sabotage {
        SABOTAGE_NONE,
        SABOTAGE_BOOKING_WRITE, /* the target's writes are confirmed, and not made */
        SABOTAGE_UNPAUSED,      /* a migrated copy runs as soon as it is whole */
        SABOTAGE_FRESHNESS,     /* every Commit claims that the source's copy didn't run on */
        SABOTAGE_AUTOSTART,     /* autostart stays on during a move */
        SABOTAGE_MEMORY, /* allocations fail, which must break nothing; the dead agents' memory leaks */
        SABOTAGE_MODEL,  /* a model with random weights decides, which alone must break nothing */
} Sabotage;

typedef struct Guest {
        char id[16];
        Resources size;
        bool persistent;
        bool autostart;
        bool paused; /* by the operator, all along */
        Mechanism mechanism;

        /* Rises whenever a copy starts to execute. Memory from an earlier epoch no longer fits the disks. */
        uint64_t epoch;
        bool harmed;     /* the world, not larsd, has ended a copy that mattered */
        usec_t ran_usec; /* when a copy last started to execute */

        uint64_t image_move_id; /* of its saved image, or 0 */
        uint64_t image_epoch;
} Guest;

/* What one libvirtd has of one guest. */
typedef struct Copy {
        CopyState state;
        bool executing;
        bool booted; /* it has memory of its own, from `epoch` */
        uint64_t epoch;
        uint64_t process; /* tells one QEMU from the next */
        uint64_t stamp;
        bool defined;
        uint64_t defined_by; /* the move that left an unadopted definition, or 0 */
        bool autostart;
        Ending ending; /* of the last process */
        usec_t ended_usec;
        Job *job;

        bool watched;      /* the agent holds a pidfd */
        uint64_t reported; /* the process that the agent knows of, or 0 */
        uint64_t reported_stamp;
} Copy;

struct Node {
        World *world;
        char name[8];
        Copy copies[N_GUESTS];

        bool powered;
        bool libvirt_up;
        uint64_t libvirt_run; /* counts its starts */
        bool disk_full;
        bool cut[N_NODES]; /* what it sends to each is lost */

        Agent *agent; /* NULL while dead */
        uint64_t agent_run;
        bool connected; /* the agent knows that libvirt is up */
        usec_t clock_offset_usec;
        double clock_rate;
        usec_t wake_usec;

        GHashTable *rows[TABLE_COUNT];
        usec_t store_busy_usec;
};

typedef struct Tally {
        uint64_t handovers; /* transfers started */
        uint64_t moved[MECHANISM_COUNT];
        uint64_t failed;
        uint64_t stopped;
        uint64_t resolved; /* by the operator */
        uint64_t faults;
        uint64_t failed_allocations;
} Tally;

struct World {
        Random random;
        Sabotage sabotage;
        bool verbose;
        usec_t now_usec;
        GSequence *agenda;
        uint64_t serial;

        Settings *settings;
        Node nodes[N_NODES];
        Guest guests[N_GUESTS];

        /* How often small things go wrong; 0 once the faults have stopped. */
        double hostility;

        Tally tally;
        Error violation; /* the first */
};

/* Something that will happen. Its owner fills in what its function needs. */
typedef struct Item Item;
struct Item {
        void (*function)(World *world, const Item *item);
        Node *node;
        Node *other;
        size_t guest;
        uint64_t number;
        void *record; /* a reference, released afterwards */
        void *data;   /* owned */
        void (*free_data)(void *data);

        usec_t time_usec;
        uint64_t serial;
};

/* --- world.c --- */

/* Runs one seed. Returns false, with the cause in `violation`, if a promise was broken. */
bool world_run(uint64_t seed, Sabotage sabotage, bool verbose, Tally *tally, Error *violation);

void world_later(World *world, usec_t delay_usec, Item item);
usec_t world_between(World *world, usec_t least_usec, usec_t most_usec);
/* True with this probability, times the world's hostility. */
bool world_mishap(World *world, double probability);
/* A few milliseconds or, by mishap, up to half a minute. */
usec_t world_latency(World *world);
Node *world_node(World *world, const char *name);
size_t world_guest(const World *world, const char *id);

void world_violation(World *world, const char *format, ...) _printf_(2, 3);
void world_trace(const World *world, const char *format, ...) _printf_(2, 3);

/* --- node.c: what the daemon does around an agent --- */

void node_start_agent(Node *node);
void node_kill_agent(Node *node);
int node_step(Node *node, const Event *event);
void node_answer(Node *node, uint64_t agent_run, TaskResult *result);
/* Tells the agent, after a while, what has changed in libvirt. */
void node_notify(Node *node);
void node_report_now(Node *node);

/* --- memory.c --- */

/* agent_step(), after which node->agent is NULL if it ran out of memory. */
int memory_step(Node *node, usec_t now_usec, const Event *event, Actions *actions);

/* --- copy.c: QEMU processes --- */

void copy_create(Node *node, size_t guest, CopyState state, uint64_t stamp);
void copy_execute(Node *node, size_t index);
void copy_end(Node *node, size_t guest, Ending ending);
/* The world's doing: a crash, or the guest's owner. */
void copy_kill(Node *node, size_t index, Ending ending);
/* Whether anything but this node's copy holds the guest's latest memory. */
bool memory_held_elsewhere(const Node *node, size_t index);

static inline bool copy_active(const Copy *copy) {
        return copy->state != COPY_ABSENT;
}

/* --- tasks.c and transfer.c: libvirt --- */

/* The error of a transfer that touched nothing. */
#define NOT_RUNNING "It isn't running."

void tasks_submit(Node *node, const Task *task);
/* Observes the copy, and answers. */
void tasks_finish(Node *node, uint64_t agent_run, const Task *task, const char *error);

void transfer_start(Node *node, uint64_t agent_run, const Task *task);
void transfer_cancel(Copy *copy);
void transfer_libvirt_died(Node *node);

/* --- promises.c --- */

/* After each step of an agent. */
void promises_check(World *world);
/* Once the faults have stopped: NULL if all is at rest, else what isn't. */
const char *promises_unrest(World *world, Error *buffer);
/* What an operator would do who knows the truth. Returns whether there was something to resolve. */
bool promises_resolve(World *world);
