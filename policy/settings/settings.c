/* SPDX-License-Identifier: LGPL-2.1-or-later */
#include "policy/settings/settings.h"

#include <errno.h>
#include <fnmatch.h>

#include "base/alloc.h"
#include "policy/neural/network.h"
#include "policy/settings/window.h"

DEFINE_NAMES(mode_names, [MODE_ADVISE] = "advise", [MODE_ACT] = "act");

DEFINE_NAMES(mechanism_names,
             [MECHANISM_LIVE] = "live",
             [MECHANISM_SUSPEND] = "suspend",
             [MECHANISM_RESTART] = "restart");

DEFINE_NAMES(
        placement_names, [PLACEMENT_NILAS] = "nilas", [PLACEMENT_LAVA] = "lava", [PLACEMENT_PACK] = "pack");

DEFINE_NAMES(decision_policy_names,
             [DECISION_POLICY_RULE] = "rule",
             [DECISION_POLICY_SHADOW] = "shadow",
             [DECISION_POLICY_LEARNED] = "learned");

DEFINE_NAMES(goal_names,
             [GOAL_CONSOLIDATE] = "consolidate",
             [GOAL_BALANCE] = "balance",
             [GOAL_MAINTENANCE] = "maintenance");

DEFINE_NAMES(sleep_names,
             [SLEEP_NO] = "no",
             [SLEEP_SUSPEND] = "suspend",
             [SLEEP_POWEROFF] = "poweroff",
             [SLEEP_COMMAND] = "command");

DEFINE_SCHEMA(affinity_rule_schema,
              AffinityRule,
              STRING_FIELD("Group", AffinityRule, group),
              BOOL_FIELD("Apart", AffinityRule, apart),
              BOOL_FIELD("Hard", AffinityRule, hard),
              U32_FIELD("Count", AffinityRule, count));

DEFINE_SCHEMA(setting_schema,
              Setting,
              STRING_FIELD("Pattern", Setting, pattern),
              STRING_FIELD("Key", Setting, key),
              STRING_FIELD("Value", Setting, value));

DEFINE_SCHEMA(vm_settings_schema,
              VmSettings,
              STRING_FIELD("Group", VmSettings, group),
              U32_FIELD("Mechanisms", VmSettings, mechanisms),
              U64_FIELD("MaxDowntimeUSec", VmSettings, max_downtime_usec),
              U64_FIELD("ShutdownTimeoutUSec", VmSettings, shutdown_timeout_usec),
              BOOL_FIELD("AutoConverge", VmSettings, auto_converge),
              BOOL_FIELD("CopyDisks", VmSettings, copy_disks),
              BOOL_FIELD("Pin", VmSettings, pin),
              STRING_FIELD("Hosts", VmSettings, hosts),
              LIST_FIELD("Ties", VmSettings, affinity, affinity_rule_schema),
              U32_FIELD("Priority", VmSettings, priority),
              BOOL_FIELD("Preemptible", VmSettings, preemptible),
              STRING_FIELD("Manager", VmSettings, manager));

DEFINE_SCHEMA(settings_schema,
              Settings,
              ENUM_FIELD("Mode", Settings, mode, mode_names),
              STRUCT_FIELD("Room", Settings, room, resources_schema),
              DOUBLE_FIELD("CPUOvercommit", Settings, cpu_overcommit),
              DOUBLE_FIELD("MemoryReserveShare", Settings, memory_reserve_share),
              U64_FIELD("MemoryReserveBytes", Settings, memory_reserve_bytes),
              STRING_FIELD("Labels", Settings, labels),
              ENUM_FIELD("Goal", Settings, goal, goal_names),
              U64_FIELD("MigrationCostUSec", Settings, migration_cost_usec),
              DOUBLE_FIELD("Threshold", Settings, threshold),
              U64_FIELD("HorizonUSec", Settings, horizon_usec),
              U32_FIELD("MinBusyHosts", Settings, min_busy_hosts),
              ENUM_FIELD("Placement", Settings, placement, placement_names),
              U64_FIELD("RestartGraceUSec", Settings, restart_grace_usec),
              ENUM_FIELD("Policy", Settings, policy, decision_policy_names),
              RECORD_FIELD("Network", Settings, network, network_schema),
              STRING_FIELD("NetworkError", Settings, network_error),
              U32_FIELD("SpareHosts", Settings, spare_hosts),
              STRING_FIELD("MoveWindows", Settings, move_windows),
              U32_FIELD("MaxMovesPerHour", Settings, max_moves_per_hour),
              U64_FIELD("RestUSec", Settings, rest_usec),
              DOUBLE_FIELD("OverloadCPU", Settings, overload_cpu_share),
              DOUBLE_FIELD("OverloadWait", Settings, overload_wait_share),
              DOUBLE_FIELD("OverloadMemoryPressure", Settings, overload_memory_share),
              U64_FIELD("OverloadAfterUSec", Settings, overload_after_usec),
              DOUBLE_FIELD("LinkShare", Settings, link_share),
              U64_FIELD("LinkBytesPerSec", Settings, link_bytes_per_sec),
              U64_FIELD("MaxBytesPerSec", Settings, max_bytes_per_sec),
              U32_FIELD("Slots", Settings, slots),
              U32_FIELD("MaxFailures", Settings, max_failures),
              STRING_FIELD("SaveDirectory", Settings, save_directory),
              STRING_FIELD("SharedNetworks", Settings, shared_networks),
              ENUM_FIELD("Sleep", Settings, power.sleep, sleep_names),
              U64_FIELD("SleepAfterUSec", Settings, power.after_usec),
              BOOL_FIELD("SleepWithDefinedVMs", Settings, power.with_defined_vms),
              U32_FIELD("MinHosts", Settings, power.min_hosts),
              DOUBLE_FIELD("SpareRoom", Settings, power.spare_share),
              U64_FIELD("BootUSec", Settings, power.boot_usec),
              STRING_FIELD("WakeMAC", Settings, power.mac),
              BOOL_FIELD("HasWakeCommand", Settings, power.has_wake_command),
              BOOL_FIELD("GuardDuplicates", Settings, guard_duplicates),
              BOOL_FIELD("GuardClosed", Settings, guard_closed),
              STRING_FIELD("Script", Settings, script),
              U64_FIELD("ScriptTimeoutUSec", Settings, script_timeout_usec),
              STRING_FIELD("MoveCommand", Settings, move_command),
              U64_FIELD("MoveTimeoutUSec", Settings, move_timeout_usec),
              LIST_FIELD("VMSettings", Settings, vm_settings, setting_schema));

#define VM_SECTION "VM"

/* Far above any host, and far below where sums of them overflow. */
#define VCPUS_MAX 1000000
#define COUNT_MAX 100000
#define WORDS_MAX 64

typedef int (*Parser)(const char *text, void *value, Error *error);

typedef struct Key {
        const char *section;
        const char *name;
        const char *default_value;
        Parser parse;
        size_t offset; /* into VmSettings for the VM section, else into Settings */
} Key;

static int as_choice(const Names *names, const char *choices, const char *text, void *value, Error *error) {
        int r = value_of(names, text);
        if (r < 0)
                return error_set(error, r, "%s is not allowed; write %s.", text, choices);
        *(unsigned *) value = (unsigned) r;
        return 0;
}

static int as_mode(const char *text, void *value, Error *error) {
        return as_choice(&mode_names, "advise or act", text, value, error);
}

static int as_placement(const char *text, void *value, Error *error) {
        return as_choice(&placement_names, "nilas, lava or pack", text, value, error);
}

static int as_mechanisms(const char *text, void *value, Error *error) {
        g_auto(GStrv) words = g_strsplit_set(text, WORD_SEPARATORS, -1);
        uint32_t mechanisms = 0;
        bool none = false, valid = true;

        for (char **word = words; *word; word++) {
                int mechanism = value_of(&mechanism_names, *word);

                if (mechanism >= 0)
                        mechanisms |= 1U << mechanism;
                else if (g_ascii_strcasecmp(*word, "none") == 0)
                        none = true;
                else if (!isempty(*word))
                        valid = false;
        }
        if (!valid || none == (mechanisms != 0))
                return error_set(error,
                                 -EINVAL,
                                 "%s is not allowed; list any of live, suspend and restart, or write none.",
                                 text);
        *(uint32_t *) value = mechanisms;
        return 0;
}

static int as_duration(const char *text, void *value, Error *error) {
        return parse_duration(text, value, error);
}

static int as_positive_duration(const char *text, void *value, Error *error) {
        usec_t usec;

        int r = parse_duration(text, &usec, error);
        if (r < 0)
                return r;
        if (usec < USEC_PER_MSEC)
                return error_set(error, -EINVAL, "%s is too short; write 1ms or more.", text);
        *(usec_t *) value = usec;
        return 0;
}

static int as_size(const char *text, void *value, Error *error) {
        return parse_size(text, value, error);
}

/* Links are sold in bits, and "10Gb" would otherwise be read as eight times what is meant. */
static int as_link_speed(const char *text, void *value, Error *error) {
        if (strchr(text, 'b') || parse_size(text, value, NULL) < 0)
                return error_set(error,
                                 -EINVAL,
                                 "%s is not a size in bytes a second; write 119M for 1 Gbit/s, or 1192M for "
                                 "10 Gbit/s.",
                                 text);
        return 0;
}

static int as_share(const char *text, void *value, Error *error) {
        return parse_share(text, value, error);
}

static int as_positive_share(const char *text, void *value, Error *error) {
        double share;

        int r = parse_share(text, &share, error);
        if (r < 0)
                return r;
        if (share < 0.01)
                return error_set(error, -EINVAL, "%s is too little; write 1%% or more.", text);
        *(double *) value = share;
        return 0;
}

static int as_ratio(const char *text, void *value, Error *error) {
        return parse_number(text, 0.1, 100, value, error);
}

static int as_vcpus(const char *text, void *value, Error *error) {
        return parse_unsigned(text, 0, VCPUS_MAX, value, error);
}

static int as_u32(const char *text, uint64_t minimum, void *value, Error *error) {
        uint64_t count;

        int r = parse_unsigned(text, minimum, COUNT_MAX, &count, error);
        if (r < 0)
                return r;
        *(uint32_t *) value = (uint32_t) count;
        return 0;
}

static int as_count(const char *text, void *value, Error *error) {
        return as_u32(text, 1, value, error);
}

static int as_number(const char *text, void *value, Error *error) {
        return as_u32(text, 0, value, error);
}

static int as_boolean(const char *text, void *value, Error *error) {
        return parse_boolean(text, value, error);
}

static int as_text(const char *text, void *value, _unused_ Error *error) {
        set_string(value, isempty(text) ? NULL : text);
        return 0;
}

static int as_directory(const char *text, void *value, Error *error) {
        if (!isempty(text) && text[0] != '/')
                return error_set(error, -EINVAL, "%s is not an absolute path; start it with a slash.", text);
        return as_text(text, value, error);
}

static int as_goal(const char *text, void *value, Error *error) {
        return as_choice(&goal_names, "consolidate, balance or maintenance", text, value, error);
}

static int as_decider(const char *text, void *value, Error *error) {
        return as_choice(&decision_policy_names, "rule, shadow or learned", text, value, error);
}

static int as_sleep(const char *text, void *value, Error *error) {
        return as_choice(&sleep_names, "no, suspend, poweroff or command", text, value, error);
}

static int as_boot_time(const char *text, void *value, Error *error) {
        usec_t usec;

        int r = parse_duration(text, &usec, error);
        if (r < 0)
                return r;
        if (usec < BOOT_MIN_USEC || usec > BOOT_MAX_USEC)
                return error_set(error, -EINVAL, "%s is not allowed; write a time from 1s to 1d.", text);
        *(usec_t *) value = usec;
        return 0;
}

bool mac_parse(const char *text, uint8_t ret[static MAC_BYTES]) {
        for (size_t i = 0; i < MAC_BYTES; i++, text += 3) {
                if (!g_ascii_isxdigit(text[0]) || !g_ascii_isxdigit(text[1]) ||
                    (i == MAC_BYTES - 1 ? text[2] != 0 : text[2] != ':' && text[2] != '-'))
                        return false;
                ret[i] = (uint8_t) (16 * g_ascii_xdigit_value(text[0]) + g_ascii_xdigit_value(text[1]));
        }
        return true;
}

static int as_mac(const char *text, void *value, Error *error) {
        if (!isempty(text) && !mac_parse(text, (uint8_t[MAC_BYTES]){ 0 }))
                return error_set(
                        error, -EINVAL, "%s is not a MAC address; write one like 00:00:5e:00:53:01.", text);
        return as_text(text, value, error);
}

static int as_windows(const char *text, void *value, Error *error) {
        int r = windows_wait(text, 0, &(usec_t){ 0 }, error);

        return r < 0 ? r : as_text(text, value, error);
}

/* In lower case, with single spaces between. */
static int as_words(const char *text, void *value, Error *error) {
        g_autofree char *lower = g_ascii_strdown(text, -1);
        g_auto(GStrv) words = g_strsplit_set(lower, WORD_SEPARATORS, -1);
        g_autoptr(GString) joined = g_string_new(NULL);
        size_t count = 0;

        for (char **word = words; *word; word++)
                if (!isempty(*word))
                        g_string_append_printf(joined, count++ > 0 ? " %s" : "%s", *word);
        if (count > WORDS_MAX)
                return error_set(
                        error, -EINVAL, "%.40s... has %zu words; the limit is %d.", text, count, WORDS_MAX);
        return as_text(joined->str, value, error);
}

/* Each of the four keys replaces only its own ties. */
static int as_ties(const char *text, GPtrArray **affinity, bool apart, bool hard, Error *error) {
        _cleanup_free_ char *words = NULL;

        int r = as_words(text, &words, error);
        if (r < 0)
                return r;

        for (guint i = (guint) list_length(*affinity); i-- > 0;) {
                const AffinityRule *rule = (*affinity)->pdata[i];

                if (rule->apart == apart && rule->hard == hard)
                        g_ptr_array_remove_index(*affinity, i);
        }

        g_auto(GStrv) groups = g_strsplit(strempty(words), " ", -1);
        for (char **group = groups; *group; group++) {
                AffinityRule *rule = record_new(&affinity_rule_schema);

                *rule = (AffinityRule){ xstrdup(*group), apart, hard, 1 };
                list_append(affinity, rule);
        }
        return 0;
}

static int as_keep_with(const char *text, void *value, Error *error) {
        return as_ties(text, value, false, true, error);
}

static int as_keep_apart(const char *text, void *value, Error *error) {
        return as_ties(text, value, true, true, error);
}

static int as_prefer_with(const char *text, void *value, Error *error) {
        return as_ties(text, value, false, false, error);
}

static int as_prefer_apart(const char *text, void *value, Error *error) {
        return as_ties(text, value, true, false, error);
}

static const Key keys[] = {
        { "Agent", "Mode", "advise", as_mode, offsetof(Settings, mode) },

        { "Host", "VCPUs", "0", as_vcpus, offsetof(Settings, room.vcpus) },
        { "Host", "Memory", "0", as_size, offsetof(Settings, room.memory_bytes) },
        { "Host", "CPUOvercommit", "4", as_ratio, offsetof(Settings, cpu_overcommit) },
        { "Host", "MemoryReserve", "5%", as_share, offsetof(Settings, memory_reserve_share) },
        { "Host", "MemoryReserveMin", "1G", as_size, offsetof(Settings, memory_reserve_bytes) },
        { "Host", "Labels", "", as_words, offsetof(Settings, labels) },

        { "Policy", "Goal", "consolidate", as_goal, offsetof(Settings, goal) },
        { "Policy",
          "MigrationCost",
          "15min",
          as_positive_duration,
          offsetof(Settings, migration_cost_usec) },
        { "Policy", "Threshold", "30%", as_share, offsetof(Settings, threshold) },
        { "Policy", "Horizon", "0", as_duration, offsetof(Settings, horizon_usec) },
        { "Policy", "MinBusyHosts", "2", as_count, offsetof(Settings, min_busy_hosts) },
        { "Policy", "Placement", "nilas", as_placement, offsetof(Settings, placement) },
        { "Policy", "RestartGrace", "10min", as_duration, offsetof(Settings, restart_grace_usec) },
        { "Policy", "Policy", "rule", as_decider, offsetof(Settings, policy) },

        { "Rules", "SpareHosts", "0", as_number, offsetof(Settings, spare_hosts) },
        { "Rules", "MoveWindows", "", as_windows, offsetof(Settings, move_windows) },
        { "Rules", "MaxMovesPerHour", "0", as_number, offsetof(Settings, max_moves_per_hour) },
        { "Rules", "Rest", "0", as_duration, offsetof(Settings, rest_usec) },

        { "Overload", "CPU", "90%", as_positive_share, offsetof(Settings, overload_cpu_share) },
        { "Overload", "Wait", "20%", as_positive_share, offsetof(Settings, overload_wait_share) },
        { "Overload",
          "MemoryPressure",
          "10%",
          as_positive_share,
          offsetof(Settings, overload_memory_share) },
        { "Overload", "After", "5min", as_positive_duration, offsetof(Settings, overload_after_usec) },

        { "Migration", "LinkSpeed", "0", as_link_speed, offsetof(Settings, link_bytes_per_sec) },
        { "Migration", "LinkShare", "50%", as_positive_share, offsetof(Settings, link_share) },
        { "Migration", "MaxBandwidth", "0", as_size, offsetof(Settings, max_bytes_per_sec) },
        { "Migration", "Slots", "2", as_count, offsetof(Settings, slots) },
        { "Migration", "MaxFailures", "3", as_count, offsetof(Settings, max_failures) },
        { "Migration", "SaveDirectory", "", as_directory, offsetof(Settings, save_directory) },
        { "Migration", "SharedNetworks", "", as_text, offsetof(Settings, shared_networks) },

        { "Power", "Sleep", "no", as_sleep, offsetof(Settings, power.sleep) },
        { "Power", "SleepAfter", "30min", as_positive_duration, offsetof(Settings, power.after_usec) },
        { "Power", "SleepWithDefinedVMs", "no", as_boolean, offsetof(Settings, power.with_defined_vms) },
        { "Power", "MinHosts", "2", as_count, offsetof(Settings, power.min_hosts) },
        { "Power", "SpareRoom", "50%", as_share, offsetof(Settings, power.spare_share) },
        { "Power", "BootTime", "5min", as_boot_time, offsetof(Settings, power.boot_usec) },
        { "Power", "WakeMAC", "", as_mac, offsetof(Settings, power.mac) },

        { "Integration", "GuardDuplicates", "no", as_boolean, offsetof(Settings, guard_duplicates) },
        { "Integration", "GuardClosed", "no", as_boolean, offsetof(Settings, guard_closed) },
        { "Integration", "Script", "", as_text, offsetof(Settings, script) },
        { "Integration",
          "ScriptTimeout",
          "30s",
          as_positive_duration,
          offsetof(Settings, script_timeout_usec) },
        { "Integration", "MoveCommand", "", as_text, offsetof(Settings, move_command) },
        { "Integration",
          "MoveTimeout",
          "30min",
          as_positive_duration,
          offsetof(Settings, move_timeout_usec) },

        { VM_SECTION, "Group", "", as_text, offsetof(VmSettings, group) },
        { VM_SECTION, "Mechanisms", "live", as_mechanisms, offsetof(VmSettings, mechanisms) },
        { VM_SECTION,
          "MaxDowntime",
          "300ms",
          as_positive_duration,
          offsetof(VmSettings, max_downtime_usec) },
        { VM_SECTION,
          "ShutdownTimeout",
          "5min",
          as_positive_duration,
          offsetof(VmSettings, shutdown_timeout_usec) },
        { VM_SECTION, "AutoConverge", "no", as_boolean, offsetof(VmSettings, auto_converge) },
        { VM_SECTION, "CopyDisks", "no", as_boolean, offsetof(VmSettings, copy_disks) },
        { VM_SECTION, "Pin", "no", as_boolean, offsetof(VmSettings, pin) },
        { VM_SECTION, "Hosts", "", as_words, offsetof(VmSettings, hosts) },
        { VM_SECTION, "KeepWith", "", as_keep_with, offsetof(VmSettings, affinity) },
        { VM_SECTION, "KeepApart", "", as_keep_apart, offsetof(VmSettings, affinity) },
        { VM_SECTION, "PreferWith", "", as_prefer_with, offsetof(VmSettings, affinity) },
        { VM_SECTION, "PreferApart", "", as_prefer_apart, offsetof(VmSettings, affinity) },
        { VM_SECTION, "Priority", "0", as_number, offsetof(VmSettings, priority) },
        { VM_SECTION, "Preemptible", "no", as_boolean, offsetof(VmSettings, preemptible) },
        { VM_SECTION, "Manager", "", as_text, offsetof(VmSettings, manager) },
};

static int set_key(void *record, const char *section, const char *name, const char *value, Error *error) {
        for (const Key *key = keys; key < keys + ELEMENTSOF(keys); key++) {
                if (g_ascii_strcasecmp(key->section, section) != 0 ||
                    g_ascii_strcasecmp(key->name, strempty(name)) != 0)
                        continue;

                Error cause;
                int r = key->parse(strempty(value), (char *) record + key->offset, &cause);
                return r < 0 ? error_set(error, -EINVAL, "%s=%s", key->name, cause.message) : 0;
        }
        return error_set(error, -ENOENT, "%s= is not a key of [%s].", strempty(name), section);
}

static void *new_with_defaults(const Schema *schema) {
        void *record = record_new(schema);

        for (const Key *key = keys; key < keys + ELEMENTSOF(keys); key++)
                if (streq(key->section, VM_SECTION) == (schema == &vm_settings_schema))
                        (void) key->parse(key->default_value, (char *) record + key->offset, NULL);
        return record;
}

Settings *settings_new(void) {
        return new_with_defaults(&settings_schema);
}

/* The pattern in "VM db-*", or NULL for another section. A bare "VM" is for all VMs. */
static const char *vm_pattern(const char *section) {
        if (g_ascii_strncasecmp(section, VM_SECTION, strlen(VM_SECTION)) != 0)
                return NULL;

        const char *rest = section + strlen(VM_SECTION);
        size_t spaces = strspn(rest, " \t");
        if (!rest[spaces])
                return "*";
        return spaces > 0 ? rest + spaces : NULL;
}

int settings_set(Settings *settings, const char *section, const char *key, const char *value, Error *error) {
        const char *pattern = vm_pattern(section);
        if (!pattern)
                return set_key(settings, section, key, value, error);

        _cleanup_record_ VmSettings *trial = record_new(&vm_settings_schema);
        int r = set_key(trial, VM_SECTION, key, value, error);
        if (r < 0)
                return r;

        Setting *setting = record_new(&setting_schema);
        *setting = (Setting){ xstrdup(pattern), xstrdup(key), xstrdup(value) };
        list_append(&settings->vm_settings, setting);
        return 0;
}

bool settings_key(size_t index, const char **ret_section, const char **ret_key, const char **ret_default) {
        if (index >= ELEMENTSOF(keys))
                return false;

        *ret_section = keys[index].section;
        *ret_key = keys[index].name;
        *ret_default = keys[index].default_value;
        return true;
}

VmSettings *
vm_settings_resolve(const Settings *settings, const char *vm_name, const GPtrArray *own, Error *error) {
        VmSettings *resolved = new_with_defaults(&vm_settings_schema);
        bool valid = true;

        LIST_FOREACH(const Setting, setting, settings->vm_settings)
                if (streq(setting->pattern, vm_name) || fnmatch(setting->pattern, strempty(vm_name), 0) == 0)
                        (void) set_key(resolved, VM_SECTION, setting->key, setting->value, NULL);

        if (error)
                error->message[0] = 0;
        LIST_FOREACH(const Setting, setting, own)
                if (strchr(strempty(setting->key), ':')) /* a namespace, since no name in XML has one */
                        valid = error_set(error,
                                          false,
                                          "Its settings have the format %s, which this larsd doesn't read. "
                                          "Upgrade larsd on this host.",
                                          setting->key);
                else if (set_key(resolved, VM_SECTION, setting->key, setting->value, error) < 0)
                        valid = false;

        if (!valid)
                resolved->mechanisms = 0;
        return resolved;
}
