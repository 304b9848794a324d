/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* Finds the text of each setting that is in force for a VM. */

#include "policy/settings/vm-setting-list.h"

#include "base/alloc.h"
#include "policy/settings/patterns.h"

DEFINE_SCHEMA(listed_setting_schema,
              ListedSetting,
              STRING_FIELD("Key", ListedSetting, key),
              STRING_FIELD("Value", ListedSetting, value),
              STRING_FIELD("Own", ListedSetting, own),
              STRING_FIELD("Help", ListedSetting, help),
              STRING_FIELD("Choices", ListedSetting, choices));

static bool is_for_key(const Setting *setting, const Key *key) {
        return g_ascii_strcasecmp(strempty(setting->key), key->name) == 0;
}

static const char *own_text(const Key *key, const GPtrArray *own) {
        const char *text = NULL;

        LIST_FOREACH(const Setting, setting, own)
                if (is_for_key(setting, key))
                        text = strempty(setting->value);
        return text;
}

/* Returns the key's default, or what the last [VM] section that matches the name gives it. */
static const char *configured_text(const Key *key, const Settings *settings, const char *vm_name) {
        const char *text = key->default_value;

        LIST_FOREACH(const Setting, setting, settings->vm_settings)
                if (is_for_key(setting, key) && patterns_match(setting->pattern, vm_name))
                        text = setting->value;
        return text;
}

/* Returns `written`, unless the value has a keyword of its own or another setting has overridden it. */
static const char *text_in_force(const Key *key, const VmSettings *resolved, const char *written) {
        const void *value = field_address(&key->field, resolved);

        if (key->field.type == FIELD_BOOL)
                return *(const bool *) value ? "yes" : "no";
        if (key->field.type == FIELD_ENUM)
                return name_of(key->field.names, *(const int *) value);
        if (value == &resolved->mechanisms && resolved->mechanisms == 0)
                return "none";
        if (value == &resolved->ends && resolved->ends.usec == 0 && !resolved->ends.time_of_day)
                return "";
        return written;
}

static char *list_choices(const Key *key) {
        if (key->field.type == FIELD_BOOL)
                return xstrdup("no yes");

        GString *choices = g_string_new(NULL);
        for (size_t i = 0; key->field.type == FIELD_ENUM && i < key->field.names->count; i++) {
                const char *name = name_of(key->field.names, (int) i);

                if (vm_settings_check(key->name, name, NULL) >= 0)
                        g_string_append_printf(choices, "%s%s", choices->len > 0 ? " " : "", name);
        }
        return g_string_free(choices, false);
}

GPtrArray *vm_settings_list(const Settings *settings, const char *vm_name, const GPtrArray *own) {
        _cleanup_record_ VmSettings *resolved = vm_settings_resolve(settings, vm_name, own, NULL);
        GPtrArray *list = NULL;

        KEY_FOREACH(key, &vm_keys) {
                ListedSetting *listed = record_new(&listed_setting_schema);
                const char *from_metadata = own_text(key, own);
                bool metadata_counts =
                        from_metadata && vm_settings_check(key->name, from_metadata, NULL) >= 0;
                const char *written =
                        metadata_counts ? from_metadata : configured_text(key, settings, vm_name);

                *listed = (ListedSetting){ .key = xstrdup(key->name),
                                           .value = xstrdup(text_in_force(key, resolved, written)),
                                           .own = xstrdup(from_metadata),
                                           .help = xstrdup(vm_key_help(key)),
                                           .choices = list_choices(key) };
                list_append(&list, listed);
        }
        return list;
}
