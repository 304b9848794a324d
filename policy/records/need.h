/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

/* A need is one thing that a VM requires of a host: a CPU model, a bridge, a disk. The source lists them
 * from the VM's XML, the target looks each one up, and rules/preflight.h compares the two. */

#include "policy/settings/settings.h"

/* Where libvirt keeps the state of emulated TPMs, in a directory for each VM. */
#define TPM_DIRECTORY "/var/lib/libvirt/swtpm"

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
        NEED_SNAPSHOT_FILE,  /* a path that only a snapshot uses; facts; facts */

        /* The first release doesn't know the rest, and passes them unchecked: see Need.later_kind. */
        NEED_DELETED_MEDIUM,  /* a file that the running VM's drive holds, and that is gone */
        NEED_BLOCKER,         /* libvirt's reason for refusing a migration; BLOCKER_SAVABLE or nothing */
        NEED_HARDWARE,        /* "running" or "defined"; a domain with only that; FOUND_PRESENT or why not */
        NEED_ADDRESS,         /* one that the VM listens on, or a name; ; FOUND_PRESENT */
        NEED_CONSOLE_NETWORK, /* the network on whose address a console listens; ; FOUND_PRESENT */
        NEED_PORT,            /* "host:port" that the VM listens on; ; FOUND_FREE, _IN_USE or _PRIVILEGED */
        NEED_LOCAL_SERVER,    /* "host:port" on the loopback that QEMU connects to; ; likewise */
        NEED_DIRECTORY,       /* a path that QEMU creates in it; ; FOUND_PRESENT */
        NEED_FILE,            /* the path of a device, socket or file that QEMU opens; ; FOUND_PRESENT */
        NEED_VSOCK,           /* a fixed CID; ; FOUND_FREE or FOUND_IN_USE */
        NEED_TAP,             /* the fixed name of a tap device; ; likewise */
        NEED_PREPARED_TAP,    /* the name of one that libvirt doesn't create; ; a REACH_ */
        NEED_PORT_GROUP,      /* "network/portgroup"; ; FOUND_PRESENT */
        NEED_MTU,             /* "size/link" or "size/network/name"; ; FOUND_PRESENT */
        NEED_SECURITY_DRIVER, /* the model of a label; ; FOUND_PRESENT */
        NEED_RESOURCE_CONTROL, /* "cache" or "memory bandwidth"; ; FOUND_PRESENT */
        NEED_TSC,              /* its frequency in Hz; ; FOUND_PRESENT */
        NEED_KIND_COUNT,
} NeedKind;

#define NEED_FIRST_LATER_KIND NEED_DELETED_MEDIUM

/* Which of a VM's two XML documents has a need. */
typedef enum NeedOrigin {
        ORIGIN_UNKNOWN,      /* neither, or an earlier release has listed it */
        ORIGIN_RUNNING,      /* the running VM, which has no definition or whose definition may imply it */
        ORIGIN_RUNNING_ONLY, /* so that it ends with a restart */
        ORIGIN_DEFINITION,
        ORIGIN_BOTH,
        ORIGIN_SHUT_OFF, /* the definition, from which a drain would start the VM in order to move it */
        ORIGIN_COUNT,
} NeedOrigin;

/* How an operator frees a VM from a need. rules/remedy.c has the commands. */
typedef enum Remedy {
        REMEDY_NONE,
        REMEDY_EJECT,
        REMEDY_DETACH_DISK,
        REMEDY_UNPLUG, /* any other device that a running VM can give up */
        REMEDY_REMOVE, /* one that it can't */
        REMEDY_CHANGE, /* by a command that is known */
        REMEDY_EDIT,   /* by the operator's choice */
        REMEDY_END_AT_POWEROFF,
        REMEDY_ALLOW_LIVE,
        REMEDY_ALLOW_RESTART,
        REMEDY_COPY_DISKS,
        REMEDY_SAVE_IN_DRAIN,
        REMEDY_RESUME,
        REMEDY_RESUME_BRIEFLY,
        REMEDY_ABORT_JOB,
        REMEDY_ABORT_BLOCK_JOB,
        REMEDY_COUNT,
} Remedy;

#define FOUND_PRESENT "present"
#define FOUND_FREE "/" /* no VM can have this name */
#define FOUND_IN_USE "in-use"
#define FOUND_PRIVILEGED "privileged" /* a port that larsd's user may not try */
#define VALUE_MISSING "!it is not there"
#define VALUE_UNUSED "unused" /* an optional need that the source lacks too */
#define PASSWORD_DEFINED "defined"
#define BLOCKER_SAVABLE "savable"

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

        /* The real kind, if the first release doesn't know it. `kind` is then the emulator's, for which
         * every release looks up the VM's emulator whatever the name and value are. So an older target
         * checks what it can, and doesn't refuse a VM that it would have taken from its own release. */
        char *later_kind;
        NeedOrigin origin;
        bool optional; /* libvirt starts the VM without it */
        Remedy remedy;
        char *arguments;         /* words that pick the device in the remedy's command for the running VM */
        char *defined_arguments; /* and in that for the definition */
} Need;

extern const Schema need_schema;
extern const Names need_kind_names;

/* Returns the NeedKind, or -EINVAL for one that this release doesn't know. */
int need_kind(const Need *need);
void need_set_kind(Need *need, NeedKind kind);

/* Returns the first need of this kind, and of this name unless that is NULL; or NULL. */
const Need *needs_find(const GPtrArray *needs, NeedKind kind, const char *name);

/* Returns the first NEED_DISK that is on the source's own file system, or NULL. */
const Need *needs_find_local_disk(const GPtrArray *needs);
/* Appends a need, unless the list has it already. Returns the one in the list. */
Need *needs_add(GPtrArray **needs, NeedKind kind, const char *name, const char *value);

/* Notes in a running VM's needs which of them its definition has too. */
void needs_note_defined(GPtrArray *needs, const GPtrArray *defined);
/* The same, and appends those that only the definition has. */
void needs_add_defined(GPtrArray **needs, const GPtrArray *defined);

/* Returns whether two lists need the same things, whatever their origins and remedies. */
bool needs_equal(const GPtrArray *a, const GPtrArray *b);

/* Returns a copy of the rest of the first word that starts with `prefix`, or NULL. */
char *facts_get(const char *facts, const char *prefix);
/* Returns whether a word starts with `prefix`. */
bool facts_have(const char *facts, const char *prefix);
/* Appends a word, in which `text` is escaped. `*facts` may be NULL. */
void facts_add(char **facts, const char *prefix, const char *text);
/* Returns whether the two have a FACT_PROOF in common. */
bool facts_prove_same(const char *facts, const char *other_facts);
