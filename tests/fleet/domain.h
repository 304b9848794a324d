/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

/* A libvirt domain, which is what one host has of one VM: a QEMU process, a definition, a log, and the
 * marks that moves leave on disk. During a move a VM has two. */

#include "tests/fleet/fleet.h"

typedef struct TestJob TestJob;

/* The persistent configuration. */
typedef struct TestDefinition {
        bool exists;
        bool autostart;
        unsigned version; /* stands for the XML, and rises with each edit */
        unsigned renames;
        bool has_snapshot;
        uint64_t arrival; /* the unfinished move that has brought it, or 0 */
} TestDefinition;

/* A line in libvirt's log of the domain. */
typedef struct TestLogLine {
        bool start;
        bool migration; /* one began */
        StopCause stop;
} TestLogLine;

/* The file in which a move's tasks note how far they got. Observation explains the flags. */
typedef struct TestMark {
        uint64_t move_id;    /* 0 if there is no file */
        uint64_t log_length; /* when it was written */
        bool loading;        /* TASK_LOAD has asked for a QEMU */
        bool loaded;         /* and that QEMU did start */
        bool retired;
        bool was_defined;
        bool has_run;
} TestMark;

/* The file of a VM's local disk on one host. See local-disk.h. */
typedef struct TestDisk {
        bool exists;
        uint64_t epoch;       /* of the guest's data in it; 0 if it holds none that is whole */
        uint64_t version;     /* rises whenever the file is written, made or removed */
        uint64_t log_length;  /* of the domain's log, when it was last written */
        uint64_t new_move_id; /* the move whose note lists it as new, or 0 */
        bool edited;          /* the operator has written to it since its VM left */
        bool has_overlay;     /* the operator has made an overlay of it */
} TestDisk;

struct TestDomain {
        TestHost *host;
        TestVm *vm;
        TestDefinition definition;
        TestDisk disk;
        bool saved;        /* libvirt holds a managed save of it */
        bool saved_paused; /* which it restores paused */

        /* See hook.h */
        bool recovered_mark;
        bool held;                /* the hook has refused a start since the boot */
        TestDefinition put_aside; /* what TASK_PUT_ASIDE has written to a file */

        /* Its QEMU */
        CopyState state;
        uint64_t process; /* rises with each QEMU */
        bool executing;
        bool booted; /* it holds the guest's memory, as of `epoch` */
        uint64_t epoch;
        uint64_t stamp;      /* the id of a move, in its live metadata, or 0 */
        bool original;       /* the stamp is that of the move's source, and not of a copy that it made */
        bool inactive_disks; /* a migration has brought it and it hasn't run since, so a save crashes it */
        bool rebooting;      /* so it outlives its guest's shutdown */
        bool resumed_by_failure; /* it executes because libvirt resumed it after a failed job */

        TestJob *job;            /* the migration or save that is under way, or NULL */
        const void *queued_call; /* a caller's token for a call that waits for the job; NULL once it fails */

        /* Its history */
        Ending ending; /* of the last QEMU */
        usec_t ended_usec;
        StopCause stop;          /* of the last QEMU; a restart of libvirtd forgets it */
        uint64_t migrated_bytes; /* by the last completed migration; likewise */
        GArray *log;             /* TestLogLine */
        uint64_t log_rotated;    /* how many lines at its start can no longer be read */
        TestMark source_mark;
        TestMark target_mark;

        /* What the agent was last told */
        uint64_t reported_process; /* 0 for none */
        uint64_t reported_stamp;
        bool reported_paused;
};

static inline TestDomain *test_domain(const TestHost *host, const TestVm *vm) {
        return &vm->domains[host->index];
}

/* Goes over the domains that all hosts have of the same VM as `domain`, itself included. */
#define TEST_DOMAIN_FOREACH(each, domain)                                      \
        for (TestDomain *each = (domain)->vm->domains;                         \
             each < (domain)->vm->domains + (domain)->host->fleet->hosts->len; \
             each++)

/* The mark of a move to this host if `incoming`, else of one from it. */
#define TEST_DOMAIN_MARK(domain, incoming) ((incoming) ? &(domain)->target_mark : &(domain)->source_mark)

static inline bool test_domain_is_active(const TestDomain *domain) {
        return domain->state != COPY_ABSENT;
}

/* Whether it is active, and no migration or save is working on it. */
static inline bool test_domain_is_steady(const TestDomain *domain) {
        return domain->state == COPY_RUNNING || domain->state == COPY_PAUSED;
}

/* Whether it is a copy that a move has made. */
static inline bool test_domain_is_copy(const TestDomain *domain) {
        return domain->stamp != 0 && !domain->original;
}

/* Whether the hook asks the agent before it lets the domain start, since a move from here is open. */
static inline bool test_domain_is_guarded(const TestDomain *domain) {
        return domain->host->has_hook && domain->source_mark.move_id != 0 && !domain->source_mark.retired;
}

void test_domain_init(TestDomain *domain, TestHost *host, TestVm *vm);
void test_domain_done(TestDomain *domain);

/* The agent hears of each of these changes after a latency. */

/* Starts a QEMU that has no memory yet, and whose vCPUs stand still. */
void test_domain_create(TestDomain *domain, CopyState state, uint64_t stamp);
/* Starts its vCPUs. It is a violation if the guest runs elsewhere too, if its memory is stale, or if the
 * host lacks the room. */
void test_domain_run(TestDomain *domain);
/* Boots the guest afresh, and drops its managed save. */
void test_domain_boot(TestDomain *domain);
/* Stops its vCPUs, as `virsh suspend` does. */
void test_domain_pause(TestDomain *domain);
/* Ends its QEMU. STOP_UNKNOWN stands for the host's crash. */
void test_domain_end(TestDomain *domain, StopCause cause);
/* Removes its definition. */
void test_domain_undefine(TestDomain *domain);

/* Adds a line to its log. */
void test_domain_log(TestDomain *domain, TestLogLine line);
/* Calls the fleet's on_notice hook. */
void test_domain_notice(TestDomain *domain, TestNotice notice);
