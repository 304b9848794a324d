/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* Finds a configuration key in its table, and sets the member that it stands for. */

#include "policy/settings/key.h"

#include <errno.h>

const Key *key_find(const KeyTable *table, const char *section, const char *name) {
        KEY_FOREACH(key, table)
                if (g_ascii_strcasecmp(key->section, section) == 0 &&
                    g_ascii_strcasecmp(key->name, strempty(name)) == 0)
                        return key;
        return NULL;
}

static int parse_enum(const Names *names, const char *text, unsigned *value, Error *error) {
        int found = value_of(names, text);
        if (found >= 0) {
                *value = (unsigned) found;
                return 0;
        }

        g_autoptr(GString) choices = g_string_new(name_of(names, 0));
        for (size_t i = 1; i < names->count; i++)
                g_string_append_printf(
                        choices, i + 1 < names->count ? ", %s" : " or %s", name_of(names, (int) i));
        return error_set(error, -EINVAL, "%s is not allowed; write %s.", text, choices->str);
}

int key_assign(const Key *key, void *record, const char *text, Error *error) {
        void *value = field_address(&key->field, record);
        Error cause;

        int r = key->parse ? key->parse(strempty(text), value, &cause)
                           : parse_enum(key->field.names, strempty(text), value, &cause);
        if (r == 0)
                return 0;
        return error_set(error, r < 0 ? -EINVAL : VALUE_WARNING, "%s=%s", key->name, cause.message);
}

void key_assign_defaults(const KeyTable *table, void *record) {
        KEY_FOREACH(key, table)
                (void) key_assign(key, record, key->default_value, NULL);
}
