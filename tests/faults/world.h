/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

/* A small fleet of real agents in a hostile world. The world knows the truth about every copy of every
 * guest, checks the promises of docs/safety.md against it, and draws every fault from one seed. */

#include "policy/agent.h"

#define N_NODES 3
#define N_GUESTS 8
#define N_BACKUPS 12

typedef struct World World;
typedef struct Node Node;
typedef struct Job Job;

/* Ways to break the handover from outside, to show that the checks notice. */
typedef enum Sabotage {
        SABOTAGE_NONE,
        SABOTAGE_BOOKING_WRITE, /* the target's writes are confirmed, and not made */
        SABOTAGE_UNPAUSED,      /* a migrated copy runs as soon as it is whole */
        SABOTAGE_FRESHNESS,     /* every Commit claims that the source's copy didn't run on */
        SABOTAGE_AUTOSTART,     /* the hook lets libvirt start a VM at boot that is being moved */
        SABOTAGE_STOP_CAUSE,    /* every end of a VM reads as the one that its move asked for */
        SABOTAGE_EDITS,         /* no edit is ever seen */
        SABOTAGE_MARKS,         /* a move believes its journal, and no mark or log */
        SABOTAGE_MEMORY, /* allocations fail, which must break nothing; the dead agents' memory leaks */
        SABOTAGE_MODEL,  /* a model with random weights decides, which alone must break nothing */
} Sabotage;

/* A VM's persistent configuration on one host. */
typedef struct Definition {
        bool exists;
        bool autostart;
        unsigned version; /* of its XML */
        unsigned name;
        bool has_snapshot;
        uint64_t arrival; /* the unfinished move that has brought it, or 0 */
} Definition;

typedef struct Guest {
        char id[16];
        Resources size;
        Mechanism mechanism;

        /* What its operator last asked for */
        bool persistent;
        bool autostart;
        unsigned version;
        bool paused;
        bool stopped; /* so larsd must not start it */
        bool deleted; /* nor define it */

        /* What docs/safety.md gives as limits, and the world therefore excuses */
        bool pause_unseen;   /* it was paused at a moment when larsd may not find out */
        bool autostart_kept; /* like the next, for its last change of autostart */
        bool edit_kept;      /* the last edit is in a file, or libvirt has lost it for want of the hook */
        bool confused;       /* somebody acted on a half-made copy, or a database forgot its open move */

        /* Rises whenever a copy starts to execute. Memory from an earlier epoch no longer fits the disks. */
        uint64_t epoch;
        bool harmed;  /* the world, not larsd, has ended a copy that mattered */
        bool endless; /* its last migration could never have converged */

        uint64_t image_move_id; /* of its saved image, or 0 */
        uint64_t image_epoch;
} Guest;

/* A line in libvirt's log of a VM. */
typedef struct LogLine {
        bool start;
        bool migration;
        StopCause stop;
} LogLine;

typedef struct Mark {
        uint64_t move_id; /* 0 if there is none */
        uint64_t log_length;
        bool loading;
        bool loaded;
        bool retired;
        bool was_defined;
        bool has_run;
} Mark;

typedef struct Deed Deed;

static inline void guest_excuse_edits(Guest *guest, bool excused) {
        guest->edit_kept |= excused;
        guest->autostart_kept |= excused;
}

/* What one host has of one guest. */
typedef struct Copy {
        CopyState state;
        bool executing;
        bool booted; /* it has memory of its own, from `epoch` */
        uint64_t epoch;
        uint64_t process; /* tells one QEMU from the next */
        uint64_t stamp;
        bool original;       /* the stamp is that of a leaving VM */
        bool inactive_disks; /* a migration has brought it, and it hasn't run since */
        bool rebooting;      /* so its guest's shutdown doesn't end it */
        Definition definition;
        bool saved; /* by the operator, in libvirt's own image */

        Ending ending; /* of the last process */
        usec_t ended_usec;
        StopCause stop;          /* until libvirtd is restarted */
        uint64_t migrated_bytes; /* likewise, of its last completed migration */
        GArray *log;             /* LogLine */
        uint64_t log_rotated;    /* how many of those are gone */
        Mark marks[2];           /* as the source, and as the target */

        Job *job;
        const Deed *waiting; /* for the job to end */

        uint64_t reported; /* the process that the agent knows of, or 0 */
        uint64_t reported_stamp;
        bool reported_paused;
} Copy;

struct Node {
        World *world;
        char name[8];
        Copy copies[N_GUESTS];

        bool powered;
        bool libvirt_up;
        uint64_t libvirt_run; /* counts its starts */
        bool has_hook;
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
        GHashTable *backups[N_BACKUPS][TABLE_COUNT];
        size_t n_backups;
        uint64_t restored_serial; /* no message from before the last restore arrives */
};

typedef struct Tally {
        uint64_t handovers; /* transfers started */
        uint64_t moved[MECHANISM_COUNT];
        uint64_t failed;
        uint64_t stopped;
        uint64_t resolved; /* by the operator */
        uint64_t faults;
        uint64_t deeds;     /* of the operator, to a VM that was being moved */
        uint64_t withdrawn; /* moves, for such a deed */
        uint64_t carried;   /* edits, to the target */
        uint64_t restores;  /* of a database */
        uint64_t slow;      /* migrations that took many minutes, and converged */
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
        bool meddling;     /* people use libvirt on VMs that are being moved */
        bool restoring;    /* databases are restored from backups */
        bool autostarting; /* a host boots, and libvirt also starts VMs that were off and held no room */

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
void node_back_up(Node *node);
/* While its agent is dead. */
void node_restore_backup(Node *node);
/* Whether the hook lets libvirt start the guest. */
bool node_allows_start(Node *node, size_t index);

static inline bool node_holds_back(const Node *node, size_t index) {
        const Mark *mark = &node->copies[index].marks[false];

        return node->has_hook && mark->move_id != 0 && !mark->retired;
}

/* --- memory.c --- */

/* agent_step(), after which node->agent is NULL if it ran out of memory. */
int memory_step(Node *node, usec_t now_usec, const Event *event, Actions *actions);

/* --- copy.c: QEMU processes --- */

void copy_create(Node *node, size_t guest, CopyState state, uint64_t stamp);
void copy_execute(Node *node, size_t index);
/* STOP_UNKNOWN is the host's crash. */
void copy_end(Node *node, size_t guest, StopCause cause);
/* The world's doing: a crash, or the guest's owner. */
void copy_kill(Node *node, size_t index, StopCause cause);
void copy_log(Copy *copy, LogLine line);
/* Whether anything but this node's copy holds the guest's latest memory. */
bool memory_held_elsewhere(const Node *node, size_t index);

static inline bool copy_active(const Copy *copy) {
        return copy->state != COPY_ABSENT;
}

/* --- tasks.c and transfer.c: libvirt --- */

void tasks_submit(Node *node, const Task *task);
/* Observes the copy, and answers. */
void tasks_finish(Node *node, uint64_t agent_run, const Task *task, TaskResult partial);

void transfer_start(Node *node, uint64_t agent_run, const Task *task);
/* A migration by somebody else, who undefines the source. */
void transfer_by_hand(Node *source, Node *target, size_t guest);
void transfer_cancel(Copy *copy);
/* Adds the job's statistics. */
void transfer_observe(const Copy *copy, Observation *observation);
bool transfer_is_migration(const Copy *copy);
void transfer_libvirt_died(Node *node);

/* --- observe.c: what libvirt, its log and the marks show --- */

VmManifest *observe_manifest(const Node *node, size_t index);
/* `ret_edited` may be NULL. */
Observation observe_copy(const Node *node, const Task *task, VmManifest **ret_edited);
Observation observe_peer(const Node *peer, const Task *task);
bool parcels_equal(const VmManifest *a, const VmManifest *b);
Definition definition_of(const VmManifest *manifest);

/* --- operator.c: people and tools that use libvirt --- */

/* Does something to some guest, by preference one that is being moved. */
void operator_meddle(World *world);
/* Lets the call through that has been waiting for the copy's job. */
void operator_job_ended(Node *node, size_t index);
void operator_start(Node *node, size_t index);
/* Whether any host's journal or agent has an open move of the guest. */
bool guest_is_in_a_move(const World *world, size_t index);

/* --- promises.c --- */

/* After each step of an agent. */
void promises_check(World *world);
/* Once the faults have stopped: NULL if all is at rest, else what isn't. */
const char *promises_unrest(World *world, Error *buffer);
/* What an operator would do who knows the truth. Returns whether there was something to resolve. */
bool promises_resolve(World *world);
