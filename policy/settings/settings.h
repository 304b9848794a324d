/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

/* The settings of this host that decisions depend on. The daemon fills them in from larsd.conf, and the
 * simulator from its flags. Each key is one row in settings.c. */

#include "policy/settings/resources.h"
#include "policy/settings/vm-settings.h"

typedef struct Network Network;

typedef enum Mode {
        MODE_ADVISE,
        MODE_ACT,
} Mode;

/* How the best host for a new VM is chosen. */
typedef enum Placement {
        PLACEMENT_NILAS,
        PLACEMENT_LAVA,
        PLACEMENT_PACK,
        PLACEMENT_LARS,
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

typedef enum GuardDuplicates {
        GUARD_DUPLICATES_NO,
        GUARD_DUPLICATES_YES,
        GUARD_DUPLICATES_STRICT, /* and after a boot, VMs wait until the peers have been heard */
} GuardDuplicates;

extern const Names guard_duplicates_names;

typedef enum Sleep {
        SLEEP_NO,
        SLEEP_SUSPEND,
        SLEEP_POWEROFF,
        SLEEP_COMMAND,
} Sleep;

extern const Names decision_policy_names, goal_names, mode_names, placement_names, sleep_names;

/* The range of BootTime=. */
#define BOOT_MIN_USEC USEC_PER_SEC
#define BOOT_MAX_USEC USEC_PER_DAY

typedef struct PowerSettings {
        Sleep sleep;            /* Sleep= */
        usec_t after_usec;      /* SleepAfter= */
        bool with_defined_vms;  /* SleepWithDefinedVMs= */
        uint32_t min_hosts;     /* MinHosts= */
        double spare_share;     /* SpareRoom= */
        usec_t boot_usec;       /* BootTime= */
        char *mac;              /* WakeMAC= */
        double idle_watts;      /* IdleWatts=; 0 if it isn't set */
        char *energy_price;     /* EnergyPrice=, for parse_energy_price() */
        bool has_wake_command;  /* whether the daemon's WakeCommand= is set */
        bool has_fence_command; /* likewise for FenceCommand= */
} PowerSettings;

typedef struct Settings {
        /* [Agent] */
        Mode mode;

        /* [Peers] */
        bool remote_changes; /* RemoteChanges= */

        /* [Host] */
        Resources room;                /* VCPUs= and Memory=: 0 derives each from the next three keys */
        double cpu_overcommit;         /* CPUOvercommit= */
        double memory_reserve_share;   /* MemoryReserve= */
        uint64_t memory_reserve_bytes; /* MemoryReserveMin= */
        char *labels;                  /* Labels=, separated by single spaces */

        /* [Policy] */
        Goal goal;                  /* Goal= */
        usec_t migration_cost_usec; /* MigrationCost= */
        double threshold;           /* Threshold=: the chance that staying is best must be under it */
        usec_t horizon_usec;        /* Horizon=; 0 leaves it to the planner */
        uint32_t min_busy_hosts;    /* MinBusyHosts= */
        Placement placement;        /* Placement= */
        usec_t restart_grace_usec; /* RestartGrace=: a persistent VM started again within it keeps its age */
        DecisionPolicy policy;     /* Policy= */
        Network *network;          /* from the daemon's ModelFile=, or NULL */
        char *network_error;       /* why `network` is NULL */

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
        uint32_t max_failures;       /* MaxFailures=: this many in a row pause the agent */
        usec_t keep_leftovers_usec;  /* KeepLeftovers=; may be USEC_INFINITY */
        char *save_directory;        /* SaveDirectory=; empty rules out suspend/resume */
        char *shared_networks;       /* SharedNetworks=: patterns, separated by spaces */

        PowerSettings power; /* [Power] */

        /* [Integration] */
        GuardDuplicates guard_duplicates; /* GuardDuplicates= */
        bool guard_closed;                /* GuardClosed= */
        char *script;                     /* Script= */
        usec_t script_timeout_usec;       /* ScriptTimeout= */
        char *move_command;               /* MoveCommand= */
        usec_t move_timeout_usec;         /* MoveTimeout= */

        GPtrArray *vm_settings; /* Setting: the lines of all [VM] sections, in the file's order */
} Settings;

extern const Schema settings_schema;
extern const KeyTable settings_keys;

static inline bool settings_guard_is_strict(const Settings *settings) {
        return settings->guard_duplicates == GUARD_DUPLICATES_STRICT;
}

/* Returns a new record with the defaults. */
Settings *settings_new(void);

/* Sets one key of the host, or of a "VM pattern" section. Section and key may be in any letter case. Returns
 * -ENOENT if there is no such key, and otherwise what key_assign() returns. */
int settings_set(Settings *settings, const char *section, const char *key, const char *value, Error *error);

/* Returns "db-*" for the section "VM db-*", "*" for "VM", and NULL for any other section. */
const char *vm_section_pattern(const char *section);

/* Returns a new record with one VM's settings: the defaults, then each [VM] section that matches its name,
 * then `own`, the list of Setting from its metadata. If one of `own` is wrong, the VM gets no mechanism and
 * so stays where it is, since its owner's wish isn't known. `error` then says why, and is otherwise emptied.
 */
VmSettings *
vm_settings_resolve(const Settings *settings, const char *vm_name, const GPtrArray *own, Error *error);
