/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

/* What CopyDisks=yes copies, and how much that is. QEMU mirrors each writable local disk during a live
 * migration. Before that, the target fetches the read-only files that it lacks: bases, ISOs and kernels. */

#include "policy/records/need.h"

/* The source's facts about a NEED_DISK that libvirt could mirror */
#define FACT_BYTES "bytes=" /* its size as the guest sees it */
#define FACT_FORMAT "format="
#define FACT_DEVICE "device="      /* its name in the guest */
#define FACT_HOLDS "holds="        /* the space that a copy takes; FACT_BYTES if this is absent */
#define FACT_SENDS "sends="        /* what the mirror sends of an idle disk; likewise */
#define FACT_WRITTEN "written="    /* what the guest had written to it when it was inspected */
#define FACT_SNAPSHOTS "snapshots" /* it holds internal ones, which a mirror leaves out */
#define FACT_UNDER "under="        /* the path of an overlay whose base it is */
#define FACT_BASE "base="          /* the name of the NEED_MEDIUM that it is an overlay of */
#define FACT_BASE_FORMAT "base-format="
#define FACT_PATH "path=" /* of a pool's volume, in a VM with an overlay; the target's must be the same */
/* Its facts about a NEED_MEDIUM that the target may fetch are FACT_BYTES, FACT_HOLDS and these */
#define FACT_MODE "mode="
#define FACT_IS_BASE "is-base"

/* A new VM's host can be given a copy of a medium up to this size. Only such a one has FACT_MODE then. */
#define CARRIED_MEDIUM_BYTES_MAX (256 * MIB)

/* The target's facts about either */
#define FACT_ROOM "room"          /* it has no such file, and can make one */
#define FACT_FREE "free="         /* on that file system */
#define FACT_REPLACES "replaces=" /* the space of the leftover that would go */
#define FACT_MOUNT "mount="       /* tells one of its file systems from another */
#define FACT_LEFTOVER "leftover=" /* the file that it has is a leftover, in this LeftoverState */
#define FACT_LEFT_BY "left-by="   /* the name of the VM that left it, if that is another VM */

/* What a target has found out for a move, beyond that it can take the VM. It is all zero from a target of
 * the first release, and has only `overlays` from one whose agent has been restarted since. */
typedef struct TargetFindings {
        bool overlays;  /* it gives each copy of an overlay its base, so only the overlay need travel */
        bool own_nvram; /* the VM's UEFI variables are not the same file as on the source */
        uint32_t connections; /* how many its QEMU can receive the memory over */
        uint64_t fetch_bytes; /* of the read-only files that it lacks */
        /* On the fullest file system that a copy would go to: what is free beside its other moves and a
         * margin, and how much of that this move would take. */
        uint64_t disk_free_bytes;
        uint64_t disk_bytes;
} TargetFindings;

extern const Schema target_findings_schema;

/* Sizes come from peers, so their sums saturate. */
static inline uint64_t bytes_add(uint64_t a, uint64_t b) {
        return a + MIN(b, UINT64_MAX - a);
}

/* Returns the number in a fact, or 0 if it is absent. */
uint64_t facts_number(const char *facts, const char *prefix);

/* Returns the text of a fact as it was given to facts_add(), or NULL. */
char *facts_text(const char *facts, const char *prefix);
void facts_add_number(char **facts, const char *prefix, uint64_t number);

/* Whether this is a disk that the move mirrors, so that the target must not have it yet. */
bool need_is_copied(const Need *need, const VmSettings *vm_settings, Mechanism mechanism);
/* Whether this is a read-only file that the target fetches if it lacks it. */
bool need_may_be_fetched(const Need *need, const VmSettings *vm_settings);

/* Return the space that a copy of this disk or file takes, and what must stay free beyond that for its
 * growth. */
uint64_t need_copy_space(const Need *need);
uint64_t need_copy_margin(const Need *need);

/* These are sums over the disks that a live migration would mirror: their size as the guest sees it, and
 * what crosses the link if the guest is idle. */
uint64_t disk_copy_capacity(const VmSettings *vm_settings, const GPtrArray *needs);
uint64_t disk_copy_send_bytes(const VmSettings *vm_settings, const GPtrArray *needs);

/* Returns how much of a mirror's progress has crossed the link. libvirt counts the holes of a thin disk too,
 * which take no bytes to send. `written_bytes` is the guest's count of writes to those disks, or 0. */
uint64_t disk_copy_sent_bytes(const VmSettings *vm_settings,
                              const GPtrArray *needs,
                              uint64_t mirrored_bytes,
                              uint64_t written_bytes);
