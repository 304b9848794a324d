/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

/* What the operator has chosen, as far as decisions depend on it. Each key is a row in settings.c. The
 * daemon fills this in from larsd.conf, and the simulator from its flags. */

#include "base/units.h"
#include "policy/settings/resources.h"

typedef struct Network Network;

typedef enum Mode {
        MODE_ADVISE,
        MODE_ACT,
} Mode;

typedef enum Mechanism {
        MECHANISM_LIVE,
        MECHANISM_SUSPEND,
        MECHANISM_RESTART,
        MECHANISM_COUNT,
} Mechanism;

/* How the best host for a new VM is chosen. */
typedef enum Placement {
        PLACEMENT_NILAS,
        PLACEMENT_LAVA,
        PLACEMENT_PACK,
} Placement;

/* Who decides when a surplus host is emptied, and where its VMs go. */
typedef enum DecisionPolicy {
        DECISION_POLICY_RULE,
        DECISION_POLICY_SHADOW, /* the rule, with the model's opinion recorded */
        DECISION_POLICY_LEARNED,
} DecisionPolicy;

typedef enum Goal {
        GOAL_CONSOLIDATE,
        GOAL_BALANCE,
        GOAL_MAINTENANCE, /* moves only for drains, rules and overload */
} Goal;

typedef enum Sleep {
        SLEEP_NO,
        SLEEP_SUSPEND,
        SLEEP_POWEROFF,
        SLEEP_COMMAND,
} Sleep;

extern const Names decision_policy_names, goal_names, mode_names, mechanism_names, placement_names,
        sleep_names;

#define BOOT_MIN_USEC USEC_PER_SEC
#define BOOT_MAX_USEC USEC_PER_DAY
#define MAC_BYTES 6

/* Six pairs of hex digits, with colons or dashes between. */
bool mac_parse(const char *text, uint8_t ret[static MAC_BYTES]);

typedef struct PowerSettings {
        Sleep sleep;           /* Sleep= */
        usec_t after_usec;     /* SleepAfter= */
        bool with_defined_vms; /* SleepWithDefinedVMs= */
        uint32_t min_hosts;    /* MinHosts= */
        double spare_share;    /* SpareRoom= */
        usec_t boot_usec;      /* BootTime= */
        char *mac;             /* WakeMAC= */
        bool has_wake_command; /* the command itself is the daemon's */
} PowerSettings;

/* One line of a VM's settings, from a [VM pattern] section or from the VM's own metadata. */
typedef struct Setting {
        char *pattern; /* a shell pattern for the VM's name; empty in metadata */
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

/* Between the words of any list. One left in a group's name would quietly take a VM out of its rule. */
#define WORD_SEPARATORS " \t,;\"'"

/* Of a VM's settings that a peer sends. Four full lists of groups take about half. */
#define VM_SETTINGS_BYTES_MAX (64 * KIB)

/* What holds for one VM: the defaults, then each matching section, then its metadata. */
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
} VmSettings;

typedef struct Settings {
        /* [Agent] */
        Mode mode;

        /* [Host] */
        Resources room;                /* VCPUs= and Memory=: net room; 0 derives it from the next three */
        double cpu_overcommit;         /* CPUOvercommit= */
        double memory_reserve_share;   /* MemoryReserve= */
        uint64_t memory_reserve_bytes; /* MemoryReserveMin= */
        char *labels;                  /* Labels=, separated by single spaces */

        /* [Policy] */
        Goal goal;                  /* Goal= */
        usec_t migration_cost_usec; /* MigrationCost= */
        double threshold;           /* Threshold=: P(the placement is still optimal) must be under it */
        usec_t horizon_usec;        /* Horizon=; 0 leaves it to the planner */
        uint32_t min_busy_hosts;    /* MinBusyHosts= */
        Placement placement;        /* Placement= */
        usec_t restart_grace_usec; /* RestartGrace=: a persistent VM started again within it keeps its age */
        DecisionPolicy policy;     /* Policy= */
        Network *network;          /* from the daemon's ModelFile=, or NULL */
        char *network_error;       /* why there is none */

        /* [Rules] */
        uint32_t spare_hosts;        /* SpareHosts= */
        char *move_windows;          /* MoveWindows= */
        uint32_t max_moves_per_hour; /* MaxMovesPerHour=; 0 for no cap */
        usec_t rest_usec;            /* Rest=; 0 scales it with MigrationCost= */

        /* [Overload] */
        double overload_cpu_share;    /* CPU= */
        double overload_wait_share;   /* Wait= */
        double overload_memory_share; /* MemoryPressure= */
        usec_t overload_after_usec;   /* After= */

        /* [Migration] */
        double link_share;           /* LinkShare= */
        uint64_t link_bytes_per_sec; /* LinkSpeed=; 0 to ask the kernel */
        uint64_t max_bytes_per_sec;  /* MaxBandwidth=; 0 for no cap */
        uint32_t slots;              /* Slots=: transfers at once, out and in each */
        uint32_t max_failures;       /* MaxFailures=: this many in a row blow the fuse */
        char *save_directory;        /* SaveDirectory=; empty rules out suspend/resume */
        char *shared_networks;       /* SharedNetworks=: patterns, separated by spaces */

        PowerSettings power; /* [Power] */

        /* [Integration] */
        bool guard_duplicates;      /* GuardDuplicates= */
        bool guard_closed;          /* GuardClosed= */
        char *script;               /* Script= */
        usec_t script_timeout_usec; /* ScriptTimeout= */
        char *move_command;         /* MoveCommand= */
        usec_t move_timeout_usec;   /* MoveTimeout= */

        GPtrArray *vm_settings; /* Setting, in the file's order */
} Settings;

extern const Schema affinity_rule_schema, setting_schema, vm_settings_schema, settings_schema;

/* A record with the defaults. */
Settings *settings_new(void);

/* Section and key are in any letter case. The section "VM pattern" holds VmSettings' keys. Returns -ENOENT
 * for a key that isn't one of these, and -EINVAL for a bad value, with a message that starts "Key=value". */
int settings_set(Settings *settings, const char *section, const char *key, const char *value, Error *error);

/* Lists the keys, for suggestions and for checking the manual. Returns false past the last. The section of
 * a VM's key is "VM". */
bool settings_key(size_t index, const char **ret_section, const char **ret_key, const char **ret_default);

/* A new record. `own` lists the Settings in the VM's metadata. If one of those is wrong, the VM gets no
 * mechanism, since its owner's wish isn't known; `error` then says why, and is otherwise made empty. */
VmSettings *
vm_settings_resolve(const Settings *settings, const char *vm_name, const GPtrArray *own, Error *error);
