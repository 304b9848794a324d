/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

/* The settings of one VM: how it may move, and where it may run. They come from the [VM] sections of
 * larsd.conf and from the VM's own metadata; vm_settings_resolve() in settings.h combines the two. */

#include "base/units.h"
#include "policy/settings/key.h"

/* The section of every key in vm_keys. */
#define VM_SECTION "VM"
/* The key whose value "larsctl set" and the bus turn into a date. */
#define ENDS_KEY "Ends"
#define LIFETIME_KEY "Lifetime"

/* The most that a peer may send as one VM's settings. Four full lists of groups take about half of it. */
#define VM_SETTINGS_BYTES_MAX (64 * KIB)

typedef enum Mechanism {
        MECHANISM_LIVE,
        MECHANISM_SUSPEND,
        MECHANISM_RESTART,
        MECHANISM_COUNT,
} Mechanism;

/* How a drain puts away a VM that it can't move. */
typedef enum DrainFallback {
        DRAIN_FALLBACK_NONE,
        DRAIN_FALLBACK_SAVE,
        DRAIN_FALLBACK_SHUTDOWN,
        DRAIN_FALLBACK_AUTO, /* save it if that is possible, and else shut it down; only for a whole drain */
} DrainFallback;

/* One Key=value, as text, from a [VM pattern] section or from the VM's own metadata. */
typedef struct Setting {
        char *pattern; /* what follows "VM" in the section's header; empty in metadata */
        char *key;
        char *value;
} Setting;

/* Membership of a group whose VMs are kept on one host, or each on its own. */
typedef struct AffinityRule {
        char *group;
        bool apart;
        bool hard;
        uint32_t count; /* in a Profile: how many VMs have it */
} AffinityRule;

/* The value of Ends=. All zero if it isn't set. */
typedef struct EndTime {
        usec_t usec; /* Unix time, or the time since midnight */
        bool time_of_day;
} EndTime;

typedef struct VmSettings {
        char *group;                  /* Group=; empty leaves it to the VM's owner or name */
        uint32_t mechanisms;          /* Mechanisms=, as 1 << Mechanism; "none" keeps the VM where it is */
        usec_t max_downtime_usec;     /* MaxDowntime=, of a live migration */
        usec_t shutdown_timeout_usec; /* ShutdownTimeout=, of a restart */
        bool auto_converge;           /* AutoConverge= */
        bool copy_disks;              /* CopyDisks= */
        bool pin;                     /* Pin= */
        char *hosts;                  /* Hosts=: names and labels, separated by single spaces */
        GPtrArray *affinity;          /* AffinityRule: KeepWith=, KeepApart=, PreferWith= and PreferApart= */
        uint32_t priority;            /* Priority= */
        bool preemptible;             /* Preemptible= */
        char *manager;                /* Manager=, for one that leaves no mark in the XML */
        DrainFallback drain_fallback; /* DrainFallback= */
        usec_t lifetime_usec;         /* Lifetime=: 0 for none, and USEC_INFINITY for permanent */
        EndTime ends;                 /* Ends= */
} VmSettings;

extern const Names mechanism_names, drain_fallback_names;
extern const Schema affinity_rule_schema, setting_schema, vm_settings_schema;
extern const KeyTable vm_keys;

/* Returns one sentence that explains a key of vm_keys to an operator. */
const char *vm_key_help(const Key *key);

/* Returns a new record with the defaults. */
VmSettings *vm_settings_new(void);

/* Sets one key, whose name may be in any letter case. Returns -ENOENT if there is no such key, and otherwise
 * what key_assign() returns. */
int vm_settings_set(VmSettings *settings, const char *key, const char *value, Error *error);

/* Returns what vm_settings_set() would, and changes nothing. */
int vm_settings_check(const char *key, const char *value, Error *error);

/* Returns a new list of Setting: those that restrict where or when the VM moves, for showing to the
 * operator. */
GPtrArray *vm_settings_list_rules(const VmSettings *settings);
