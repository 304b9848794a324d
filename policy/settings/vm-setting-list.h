/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

/* All settings of one VM as text, with what an editor needs to offer them. */

#include "policy/settings/settings.h"

typedef struct ListedSetting {
        char *key;
        char *value;   /* in force */
        char *own;     /* what the VM's metadata says, even if that is a mistake */
        char *help;    /* one sentence */
        char *choices; /* keywords with spaces between, if the value is exactly one of them */
} ListedSetting;

extern const Schema listed_setting_schema;

/* Returns a new list with a ListedSetting for each of vm_keys, in that order. The arguments are those of
 * vm_settings_resolve(). */
GPtrArray *vm_settings_list(const Settings *settings, const char *vm_name, const GPtrArray *own);
