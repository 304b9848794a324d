/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* The table of a VM's keys, and the parsers that only those keys need. */

#include "policy/settings/vm-settings.h"

#include <errno.h>
#include <inttypes.h>

#include "base/alloc.h"
#include "base/date.h"
#include "policy/settings/values.h"

DEFINE_OPEN_NAMES(mechanism_names,
                  [MECHANISM_LIVE] = "live",
                  [MECHANISM_SUSPEND] = "suspend",
                  [MECHANISM_RESTART] = "restart");

DEFINE_NAMES(drain_fallback_names,
             [DRAIN_FALLBACK_NONE] = "none",
             [DRAIN_FALLBACK_SAVE] = "save",
             [DRAIN_FALLBACK_SHUTDOWN] = "shutdown",
             [DRAIN_FALLBACK_AUTO] = "auto");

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

static const Field end_time_fields[] = {
        U64_FIELD("EndsUSec", EndTime, usec),
        BOOL_FIELD("TimeOfDay", EndTime, time_of_day),
};
static const Schema end_time_schema = { sizeof(EndTime), end_time_fields, ELEMENTSOF(end_time_fields) };

/* --- Parsers --- */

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

static int as_fallback(const char *text, void *value, Error *error) {
        int fallback = value_of(&drain_fallback_names, text);

        if (fallback < 0 || fallback == DRAIN_FALLBACK_AUTO)
                return error_set(error, -EINVAL, "%s is not allowed; write none, save or shutdown.", text);
        *(DrainFallback *) value = (DrainFallback) fallback;
        return 0;
}

static int as_lifetime(const char *text, void *value, Error *error) {
        if (isempty(text) || g_ascii_strcasecmp(text, "permanent") == 0) {
                *(usec_t *) value = isempty(text) ? 0 : USEC_INFINITY;
                return 0;
        }
        if (!strpbrk(text, "0123456789"))
                return error_set(error,
                                 -EINVAL,
                                 "%s is not allowed; write a duration such as 2h, or permanent.",
                                 text);
        return as_positive_duration(text, value, error);
}

/* Every host must read a date alike, so it needs its zone. */
static int as_end(const char *text, void *value, Error *error) {
        _cleanup_free_ char *on_first_day = xasprintf("1970-01-01 %s", text);
        bool has_zone;
        usec_t usec;

        if (isempty(text))
                *(EndTime *) value = (EndTime){ 0 };
        else if (strchr(text, ':') && parse_date(on_first_day, NULL, &usec, &has_zone) >= 0 && !has_zone)
                *(EndTime *) value = (EndTime){ usec % USEC_PER_DAY, true };
        else if (parse_date(text, NULL, &usec, &has_zone) >= 0 && has_zone)
                *(EndTime *) value = (EndTime){ usec, false };
        else
                return error_set(error,
                                 -EINVAL,
                                 "%s is not allowed; write 18:00, or a date with its zone, such as "
                                 "2031-05-04 18:00 +02:00.",
                                 text);
        return 0;
}

/* The four affinity keys share one list, in which each replaces only the rules of its own kind. */
static int parse_affinity(const char *text, GPtrArray **affinity, bool apart, bool hard, Error *error) {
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
        return parse_affinity(text, value, false, true, error);
}

static int as_keep_apart(const char *text, void *value, Error *error) {
        return parse_affinity(text, value, true, true, error);
}

static int as_prefer_with(const char *text, void *value, Error *error) {
        return parse_affinity(text, value, false, false, error);
}

static int as_prefer_apart(const char *text, void *value, Error *error) {
        return parse_affinity(text, value, true, false, error);
}

/* --- Showing a setting among the VM's rules --- */

/* Appends to `rules` what the operator should see of the key, if anything. */
typedef void (*RuleFormatter)(const Key *key, const VmSettings *settings, GPtrArray **rules);

static void add_rule(GPtrArray **rules, const char *key, const char *value) {
        Setting *rule = record_new(&setting_schema);

        *rule = (Setting){ .key = xstrdup(key), .value = xstrdup(value) };
        list_append(rules, rule);
}

/* For a boolean, a text, a number or an enum. Shows it unless it is no, empty, 0 or the enum's first value.
 */
static void show_if_set(const Key *key, const VmSettings *settings, GPtrArray **rules) {
        const Field *field = &key->field;
        const void *value = field_address(field, settings);
        _cleanup_free_ char *text = NULL;

        if (field->type == FIELD_BOOL && *(const bool *) value)
                text = xstrdup("yes");
        else if (field->type == FIELD_STRING)
                text = xstrdup(*(char *const *) value);
        else if (field->type == FIELD_U32 && *(const uint32_t *) value > 0)
                text = xasprintf("%" PRIu32, *(const uint32_t *) value);
        else if (field->type == FIELD_ENUM && *(const int *) value > 0)
                text = xstrdup(name_of(field->names, *(const int *) value));
        if (!isempty(text))
                add_rule(rules, key->name, text);
}

static void show_no_mechanism(const Key *key, const VmSettings *settings, GPtrArray **rules) {
        if (settings->mechanisms == 0)
                add_rule(rules, key->name, "none");
}

/* Shows the groups of all four affinity keys, in the order in which they were set. */
static void show_affinity(_unused_ const Key *key, const VmSettings *settings, GPtrArray **rules) {
        static const char *const names[2][2] = { { "PreferWith", "KeepWith" },
                                                 { "PreferApart", "KeepApart" } };

        LIST_FOREACH(const AffinityRule, rule, settings->affinity)
                add_rule(rules, names[rule->apart][rule->hard], rule->group);
}

/* --- Keys --- */

/* The columns are: the key, its default, its parser, its RuleFormatter or NULL, a sentence of help, and then
 * its field in the record: the field's name, its type as in base/record.h, and the member of VmSettings. An
 * ENUM, a STRUCT or a LIST is followed by its names or its schema. Peers and the store know a field by its
 * name, so never change that. ALSO is a further key for a member that already has a row. */
/* clang-format off */
#define VM_KEYS(KEY, ALSO) \
        KEY("Group", "", as_text, NULL, \
            "Names the VMs that are expected to live about as long as this one; empty goes by its " \
            "owner or name.", \
            "Group", STRING, group) \
        KEY("Mechanisms", "live", as_mechanisms, show_no_mechanism, \
            "How it may move: any of live, suspend and restart, or none to keep it where it is.", \
            "Mechanisms", U32, mechanisms) \
        KEY("MaxDowntime", "300ms", as_positive_duration, NULL, \
            "The longest that a live migration may pause it, such as 300ms.", \
            "MaxDowntimeUSec", U64, max_downtime_usec) \
        KEY("ShutdownTimeout", "5min", as_positive_duration, NULL, \
            "How long larsd waits for it to shut down cleanly, such as 5min.", \
            "ShutdownTimeoutUSec", U64, shutdown_timeout_usec) \
        KEY("AutoConverge", "no", as_boolean, NULL, \
            "Lets QEMU slow it down, so that a live migration can finish.", \
            "AutoConverge", BOOL, auto_converge) \
        KEY("CopyDisks", "no", as_boolean, NULL, \
            "Lets a move copy its local disks to the other host.", \
            "CopyDisks", BOOL, copy_disks) \
        KEY("Pin", "no", as_boolean, show_if_set, \
            "Keeps it on its host, even during a drain.", \
            "Pin", BOOL, pin) \
        KEY("Hosts", "", as_words, show_if_set, \
            "The hosts where it may run, by their names or labels; empty allows all.", \
            "Hosts", STRING, hosts) \
        KEY("KeepWith", "", as_keep_with, show_affinity, \
            "VMs that give the same word here must share a host.", \
            "Ties", LIST, affinity, affinity_rule_schema) \
        ALSO("KeepApart", "", as_keep_apart, NULL, \
             "VMs that give the same word here must each be on a different host.", \
             "Ties", LIST, affinity, affinity_rule_schema) \
        ALSO("PreferWith", "", as_prefer_with, NULL, \
             "VMs that give the same word here share a host where that is possible.", \
             "Ties", LIST, affinity, affinity_rule_schema) \
        ALSO("PreferApart", "", as_prefer_apart, NULL, \
             "VMs that give the same word here are on different hosts where that is possible.", \
             "Ties", LIST, affinity, affinity_rule_schema) \
        KEY("Priority", "0", as_number, show_if_set, \
            "The higher this number, the less readily it is moved or suspended.", \
            "Priority", U32, priority) \
        KEY("Preemptible", "no", as_boolean, show_if_set, \
            "Lets larsd suspend it to make room for a VM of a higher priority.", \
            "Preemptible", BOOL, preemptible) \
        KEY("Manager", "", as_text, NULL, \
            "The program that owns it, such as Pacemaker, if its XML doesn't show that.", \
            "Manager", STRING, manager) \
        KEY("DrainFallback", "none", as_fallback, show_if_set, \
            "Whether a drain that can't move it saves it or shuts it down.", \
            "DrainFallback", ENUM, drain_fallback, drain_fallback_names) \
        KEY(LIFETIME_KEY, "", as_lifetime, NULL, \
            "How long it is expected to run from its start, such as 2h, or permanent; larsd never " \
            "ends it.", \
            "LifetimeUSec", U64, lifetime_usec) \
        KEY(ENDS_KEY, "", as_end, NULL, \
            "When it is expected to end, such as 18:00, which overrides its lifetime; larsd never " \
            "ends it.", \
            "Ends", STRUCT, ends, end_time_schema)
/* clang-format on */

#define AS_FIELD(name, default_value, parse, show, help, field, type, ...) \
        type##_FIELD(field, VmSettings, __VA_ARGS__),
#define AS_KEY(name, default_value, parse, show, help, field, type, ...) \
        { VM_SECTION, name, default_value, parse, type##_FIELD(field, VmSettings, __VA_ARGS__) },
#define AS_FORMATTER(name, default_value, parse, show, ...) show,
#define AS_HELP(name, default_value, parse, show, help, ...) help,
#define AS_NOTHING(...)

DEFINE_SCHEMA(vm_settings_schema, VmSettings, VM_KEYS(AS_FIELD, AS_NOTHING));

static const Key keys[] = { VM_KEYS(AS_KEY, AS_KEY) };
static const RuleFormatter formatters[] = { VM_KEYS(AS_FORMATTER, AS_FORMATTER) };
static const char *const help_texts[] = { VM_KEYS(AS_HELP, AS_HELP) };
const KeyTable vm_keys = { keys, ELEMENTSOF(keys) };

const char *vm_key_help(const Key *key) {
        return help_texts[key - keys];
}

VmSettings *vm_settings_new(void) {
        VmSettings *settings = record_new(&vm_settings_schema);

        key_assign_defaults(&vm_keys, settings);
        return settings;
}

int vm_settings_set(VmSettings *settings, const char *key, const char *value, Error *error) {
        const Key *found = key_find(&vm_keys, VM_SECTION, key);
        if (!found)
                return error_set(error, -ENOENT, "%s= is not a key of [" VM_SECTION "].", strempty(key));
        return key_assign(found, settings, value, error);
}

int vm_settings_check(const char *key, const char *value, Error *error) {
        _cleanup_record_ VmSettings *scratch = record_new(&vm_settings_schema);

        return vm_settings_set(scratch, key, value, error);
}

GPtrArray *vm_settings_list_rules(const VmSettings *settings) {
        GPtrArray *rules = NULL;

        for (size_t i = 0; i < ELEMENTSOF(keys); i++)
                if (formatters[i])
                        formatters[i](&keys[i], settings, &rules);
        return rules;
}
