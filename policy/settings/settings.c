/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* The table of the host's keys, the parsers that only those keys need, and the [VM] sections. */

#include "policy/settings/settings.h"

#include <errno.h>

#include "base/alloc.h"
#include "policy/neural/network.h"
#include "policy/settings/energy.h"
#include "policy/settings/mac-address.h"
#include "policy/settings/patterns.h"
#include "policy/settings/values.h"
#include "policy/settings/window.h"

/* Far above any host, and far below where a fleet's sum overflows. */
#define VCPUS_MAX 1000000

DEFINE_NAMES(mode_names, [MODE_ADVISE] = "advise", [MODE_ACT] = "act");

DEFINE_NAMES(placement_names,
             [PLACEMENT_NILAS] = "nilas",
             [PLACEMENT_LAVA] = "lava",
             [PLACEMENT_PACK] = "pack",
             [PLACEMENT_LARS] = "lars");

DEFINE_OPEN_NAMES(decision_policy_names,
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

DEFINE_NAMES(guard_duplicates_names,
             [GUARD_DUPLICATES_NO] = "no",
             [GUARD_DUPLICATES_YES] = "yes",
             [GUARD_DUPLICATES_STRICT] = "strict");

/* --- Parsers --- */

static int as_vcpus(const char *text, void *value, Error *error) {
        return parse_unsigned(text, 0, VCPUS_MAX, value, error);
}

static int as_ratio(const char *text, void *value, Error *error) {
        return parse_number(text, 0.1, 100, value, error);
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

static int as_boot_time(const char *text, void *value, Error *error) {
        usec_t usec;

        int r = as_duration(text, &usec, error);
        if (r < 0)
                return r;
        if (usec < BOOT_MIN_USEC || usec > BOOT_MAX_USEC)
                return error_set(error, -EINVAL, "%s is not allowed; write a time from 1s to 1d.", text);
        *(usec_t *) value = usec;
        return r;
}

static int as_retention(const char *text, void *value, Error *error) {
        if (g_ascii_strcasecmp(text, "infinity") != 0)
                return as_long_duration(text, value, error);
        *(usec_t *) value = USEC_INFINITY;
        return 0;
}

static int as_mac(const char *text, void *value, Error *error) {
        if (!isempty(text) && !mac_parse(text, (uint8_t[MAC_BYTES]){ 0 }))
                return error_set(
                        error, -EINVAL, "%s is not a MAC address; write one like 00:00:5e:00:53:01.", text);
        return as_text(text, value, error);
}

static int as_watts(const char *text, void *value, Error *error) {
        return parse_watts(text, value, error);
}

static int as_energy_price(const char *text, void *value, Error *error) {
        int r = parse_energy_price(text, &(EnergyPrice){ 0 }, error);

        return r < 0 ? r : as_text(text, value, error);
}

static int as_windows(const char *text, void *value, Error *error) {
        int r = windows_wait(text, 0, &(usec_t){ 0 }, error);

        return r < 0 ? r : as_text(text, value, error);
}

/* Every spelling of a boolean is allowed too. */
static int as_guard(const char *text, void *value, Error *error) {
        GuardDuplicates *guard = value;
        bool on;

        if (g_ascii_strcasecmp(text, "strict") == 0)
                *guard = GUARD_DUPLICATES_STRICT;
        else if (parse_boolean(text, &on, NULL) >= 0)
                *guard = on ? GUARD_DUPLICATES_YES : GUARD_DUPLICATES_NO;
        else
                return error_set(error, -EINVAL, "%s is not allowed; write yes, no or strict.", text);
        return 0;
}

/* --- Keys --- */

/* The columns are: the section, the key, its default, its parser, the member's type as in base/record.h, and
 * the member of Settings. An ENUM is followed by its names, and needs no parser. */
/* clang-format off */
#define SETTINGS_KEYS(KEY) \
        KEY("Agent", "Mode", "advise", NULL, ENUM, mode, mode_names) \
        \
        KEY("Peers", "RemoteChanges", "yes", as_boolean, BOOL, remote_changes) \
        \
        KEY("Host", "VCPUs", "0", as_vcpus, U64, room.vcpus) \
        KEY("Host", "Memory", "0", as_size, U64, room.memory_bytes) \
        KEY("Host", "CPUOvercommit", "4", as_ratio, DOUBLE, cpu_overcommit) \
        KEY("Host", "MemoryReserve", "5%", as_share, DOUBLE, memory_reserve_share) \
        KEY("Host", "MemoryReserveMin", "1G", as_size, U64, memory_reserve_bytes) \
        KEY("Host", "Labels", "", as_words, STRING, labels) \
        \
        KEY("Policy", "Goal", "consolidate", NULL, ENUM, goal, goal_names) \
        KEY("Policy", "MigrationCost", "15min", as_positive_duration, U64, migration_cost_usec) \
        KEY("Policy", "Threshold", "30%", as_share, DOUBLE, threshold) \
        KEY("Policy", "Horizon", "0", as_duration, U64, horizon_usec) \
        KEY("Policy", "MinBusyHosts", "2", as_count, U32, min_busy_hosts) \
        KEY("Policy", "Placement", "lars", NULL, ENUM, placement, placement_names) \
        KEY("Policy", "RestartGrace", "10min", as_duration, U64, restart_grace_usec) \
        KEY("Policy", "Policy", "rule", NULL, ENUM, policy, decision_policy_names) \
        \
        KEY("Rules", "SpareHosts", "0", as_number, U32, spare_hosts) \
        KEY("Rules", "MoveWindows", "", as_windows, STRING, move_windows) \
        KEY("Rules", "MaxMovesPerHour", "0", as_number, U32, max_moves_per_hour) \
        KEY("Rules", "Rest", "0", as_duration, U64, rest_usec) \
        \
        KEY("Overload", "CPU", "90%", as_positive_share, DOUBLE, overload_cpu_share) \
        KEY("Overload", "Wait", "20%", as_positive_share, DOUBLE, overload_wait_share) \
        KEY("Overload", "MemoryPressure", "10%", as_positive_share, DOUBLE, overload_memory_share) \
        KEY("Overload", "After", "5min", as_positive_duration, U64, overload_after_usec) \
        \
        KEY("Migration", "LinkSpeed", "0", as_link_speed, U64, link_bytes_per_sec) \
        KEY("Migration", "LinkShare", "50%", as_positive_share, DOUBLE, link_share) \
        KEY("Migration", "MaxBandwidth", "0", as_size, U64, max_bytes_per_sec) \
        KEY("Migration", "Slots", "2", as_count, U32, slots) \
        KEY("Migration", "MaxFailures", "3", as_count, U32, max_failures) \
        KEY("Migration", "SaveDirectory", "", as_path, STRING, save_directory) \
        KEY("Migration", "KeepLeftovers", "infinity", as_retention, U64, keep_leftovers_usec) \
        KEY("Migration", "SharedNetworks", "", as_text, STRING, shared_networks) \
        \
        KEY("Power", "Sleep", "no", NULL, ENUM, power.sleep, sleep_names) \
        KEY("Power", "SleepAfter", "30min", as_positive_duration, U64, power.after_usec) \
        KEY("Power", "SleepWithDefinedVMs", "no", as_boolean, BOOL, power.with_defined_vms) \
        KEY("Power", "MinHosts", "2", as_count, U32, power.min_hosts) \
        KEY("Power", "SpareRoom", "50%", as_share, DOUBLE, power.spare_share) \
        KEY("Power", "BootTime", "5min", as_boot_time, U64, power.boot_usec) \
        KEY("Power", "WakeMAC", "", as_mac, STRING, power.mac) \
        KEY("Power", "IdleWatts", "", as_watts, DOUBLE, power.idle_watts) \
        KEY("Power", "EnergyPrice", "", as_energy_price, STRING, power.energy_price) \
        \
        KEY("Integration", "GuardDuplicates", "no", as_guard, ENUM, guard_duplicates, guard_duplicates_names) \
        KEY("Integration", "GuardClosed", "no", as_boolean, BOOL, guard_closed) \
        KEY("Integration", "Script", "", as_command, STRING, script) \
        KEY("Integration", "ScriptTimeout", "30s", as_positive_duration, U64, script_timeout_usec) \
        KEY("Integration", "MoveCommand", "", as_command, STRING, move_command) \
        KEY("Integration", "MoveTimeout", "30min", as_positive_duration, U64, move_timeout_usec)
/* clang-format on */

#define AS_FIELD(section, name, default_value, parse, type, ...) type##_FIELD(name, Settings, __VA_ARGS__),
#define AS_KEY(section, name, default_value, parse, type, ...) \
        { section, name, default_value, parse, type##_FIELD(name, Settings, __VA_ARGS__) },

/* Settings are never stored or sent, so these fields may change. */
DEFINE_SCHEMA(settings_schema,
              Settings,
              RECORD_FIELD("Network", Settings, network, network_schema),
              STRING_FIELD("NetworkError", Settings, network_error),
              BOOL_FIELD("HasWakeCommand", Settings, power.has_wake_command),
              BOOL_FIELD("HasFenceCommand", Settings, power.has_fence_command),
              LIST_FIELD("VMSettings", Settings, vm_settings, setting_schema),
              SETTINGS_KEYS(AS_FIELD));

static const Key keys[] = { SETTINGS_KEYS(AS_KEY) };
const KeyTable settings_keys = { keys, ELEMENTSOF(keys) };

Settings *settings_new(void) {
        Settings *settings = record_new(&settings_schema);

        key_assign_defaults(&settings_keys, settings);
        return settings;
}

const char *vm_section_pattern(const char *section) {
        if (g_ascii_strncasecmp(section, VM_SECTION, strlen(VM_SECTION)) != 0)
                return NULL;

        const char *rest = section + strlen(VM_SECTION);
        size_t spaces = strspn(rest, " \t");
        if (!rest[spaces])
                return "*";
        return spaces > 0 ? rest + spaces : NULL;
}

/* Checks the line, and keeps it as text for the VMs that match. */
static int
add_vm_setting(Settings *settings, const char *pattern, const char *key, const char *value, Error *error) {
        int r = vm_settings_check(key, value, error);
        if (r < 0)
                return r;

        Setting *setting = record_new(&setting_schema);
        *setting = (Setting){ xstrdup(pattern), xstrdup(key), xstrdup(value) };
        list_append(&settings->vm_settings, setting);
        return r;
}

int settings_set(Settings *settings, const char *section, const char *key, const char *value, Error *error) {
        const char *pattern = vm_section_pattern(section);
        if (pattern)
                return add_vm_setting(settings, pattern, key, value, error);

        const Key *found = key_find(&settings_keys, section, key);
        if (!found)
                return error_set(error, -ENOENT, "%s= is not a key of [%s].", strempty(key), section);
        return key_assign(found, settings, value, error);
}

static int apply_own_setting(VmSettings *resolved, const Setting *setting, Error *error) {
        /* Settings in another format are listed under their XML namespace, and no key has a colon. */
        if (strchr(strempty(setting->key), ':'))
                return error_set(error,
                                 -EINVAL,
                                 "Its settings have the format %s, which this larsd doesn't read. "
                                 "Upgrade larsd on this host.",
                                 setting->key);
        return vm_settings_set(resolved, setting->key, setting->value, error);
}

VmSettings *
vm_settings_resolve(const Settings *settings, const char *vm_name, const GPtrArray *own, Error *error) {
        VmSettings *resolved = vm_settings_new();
        bool valid = true;

        LIST_FOREACH(const Setting, setting, settings->vm_settings)
                if (patterns_match(setting->pattern, strempty(vm_name)))
                        (void) vm_settings_set(resolved, setting->key, setting->value, NULL);

        /* Ends= overrides Lifetime=, but the file must not override the VM's own word. */
        LIST_FOREACH(const Setting, setting, own)
                if (g_ascii_strcasecmp(strempty(setting->key), LIFETIME_KEY) == 0 &&
                    !isempty(setting->value))
                        resolved->ends = (EndTime){ 0 };

        if (error)
                error->message[0] = 0;
        LIST_FOREACH(const Setting, setting, own) {
                Error cause;

                if (apply_own_setting(resolved, setting, &cause) < 0)
                        valid = error_set(error, false, "%s", cause.message);
        }

        if (!valid)
                resolved->mechanisms = 0;
        return resolved;
}
