/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

/* A need is one thing that a VM requires of a host: a CPU model, a bridge, a disk. The source lists them
 * from the VM's XML, the target looks each one up, and rules/preflight.h compares the two. */

#include "policy/settings/settings.h"

/* The comment on each kind gives three parts, separated by semicolons, of which any may be empty: what
 * the Need's `name` holds; its `value`; and its `found`. A value or a finding that starts with '!' is a
 * clause that says why it could not be established. */
typedef enum NeedKind {
        /* What may keep a VM from leaving at all. The target has nothing to look up. */
        NEED_MANAGER,        /* the manager's name */
        NEED_JOB,            /* what is going on */
        NEED_DEVICE,         /* a device that is tied to its host */
        NEED_UNSAVABLE,      /* a feature whose state QEMU can't carry */
        NEED_UNSTOPPABLE,    /* a setting by which it doesn't end when its guest shuts down */
        NEED_UNCHECKED,      /* a part of its XML whose needs can't be told */
        NEED_SNAPSHOT,       /* the name of one */
        NEED_CHECKPOINT,     /* the name of one */
        NEED_PAUSED,         /* the word for its state */
        NEED_INACTIVE_DISKS, /* the version of a QEMU that aborts if this VM is saved before it has run */
        NEED_PASSWORD,       /* ; PASSWORD_DEFINED if the running VM doesn't carry all of its definition's */
        NEED_SHARED_TPM,     /* the directory of its state */
        NEED_TUNNEL,         /* the memory goes through libvirt's own connection */

        NEED_IDENTITY,       /* the VM's name; its UUID; FOUND_FREE or the name of the VM in the way */
        NEED_HOST,           /* ; the host's UUID; likewise */
        NEED_EMULATOR,       /* its path; "kvm x86_64"; FOUND_PRESENT */
        NEED_MACHINE,        /* its type; its GIC's version, on Arm; FOUND_PRESENT */
        NEED_QEMU,           /* ; its version, "7.2.0"; likewise */
        NEED_CPU,            /* the model; the <cpu> element; FOUND_PRESENT */
        NEED_FIRMWARE,       /* a path; its size in bytes; likewise */
        NEED_NVRAM,          /* a path; facts; facts */
        NEED_TPM,            /* its version; ; FOUND_PRESENT */
        NEED_HUGE_PAGES,     /* their size in KiB, or "default"; bytes; free bytes */
        NEED_NODES,          /* a set such as "0-3,^2"; ; the host's NUMA nodes */
        NEED_CPUS,           /* likewise; ; the host's CPUs */
        NEED_BRIDGE,         /* its name; a REACH_; likewise */
        NEED_NETWORK,        /* likewise, for one of libvirt's networks */
        NEED_INTERFACE,      /* likewise, for the interface under a macvtap */
        NEED_PRIVATE_LINK,   /* a socket or tap device that something other than libvirt connects */
        NEED_FILTER,         /* its name; ; FOUND_PRESENT */
        NEED_SECRET,         /* its UUID or usage; ; FOUND_PRESENT */
        NEED_DISK,           /* a path, or "pool/volume"; facts; facts */
        NEED_MEDIUM,         /* likewise, for whatever is only read: an ISO, a backing file, a kernel */
        NEED_DISK_SERVER,    /* "host:port"; facts; facts */
        NEED_SAVE_DIRECTORY, /* its path; facts; facts */
        NEED_KIND_COUNT,
} NeedKind;

#define FOUND_PRESENT "present"
#define FOUND_FREE "/" /* no VM can have this name */
#define PASSWORD_DEFINED "defined"

/* How far a network reaches. Any other word, such as "nat", says how it is confined to its host. */
#define REACH_UPLINK "uplink"
#define REACH_DOWN "down"

/* Facts about storage are words, separated by spaces. Two hosts see the same data if they have a word in
 * common that starts with FACT_PROOF. */
#define FACT_PROOF "is="
#define FACT_LOCAL "local"               /* a file on a file system that is known not to be shared */
#define FACT_FILE_SYSTEM "fs="           /* the type of any other file system */
#define FACT_UNKNOWN_TYPE "unknown-type" /* which may be local or shared */
#define FACT_NOT_LIVE "not-live"         /* which is shared, but which libvirt takes for local */
/* When a copy of a VM is destroyed, libvirt may give its disks to root, though another host's copy runs. */
#define FACT_KEEPS_OWNER \
        "keeps-owner"           /* the running VM's XML tells libvirt to leave this disk's owner alone */
#define FACT_LOST_BY "lost-by=" /* this host would take the disk from QEMU so, because of: */
#define LOST_BY_DYNAMIC_OWNERSHIP "dynamic_ownership"
#define LOST_BY_REMEMBER_OWNER "remember_owner"
#define LOST_BY_OLD_SETTINGS \
        "old-settings"               /* qemu.conf is safe, but libvirtd hasn't read it since it changed */
#define FACT_MAY_SQUASH "may-squash" /* unless the server squashes root, which can't be seen */

typedef struct Need {
        char *kind;  /* a NeedKind, by name; a kind that the target doesn't know is refused */
        char *name;  /* which one: a path, a bridge, a device */
        char *value; /* what the source has */
        char *found; /* what the target has; empty until it has looked, or if it has none */
} Need;

extern const Schema need_schema;
extern const Names need_kind_names;

/* Returns the NeedKind, or -EINVAL for one that this release doesn't know. */
int need_kind(const Need *need);

/* Returns the first need of this kind, and of this name unless that is NULL; or NULL. */
const Need *needs_find(const GPtrArray *needs, NeedKind kind, const char *name);

/* Appends a need, unless the list has it already. */
void needs_add(GPtrArray **needs, NeedKind kind, const char *name, const char *value);

/* Returns a copy of the rest of the first word that starts with `prefix`, or NULL. */
char *facts_get(const char *facts, const char *prefix);
/* Returns whether a word starts with `prefix`. */
bool facts_have(const char *facts, const char *prefix);
/* Appends a word, in which `text` is escaped. `*facts` may be NULL. */
void facts_add(char **facts, const char *prefix, const char *text);
/* Returns whether the two have a FACT_PROOF in common. */
bool facts_prove_same(const char *facts, const char *other_facts);
