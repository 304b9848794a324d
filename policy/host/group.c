/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* Finds a VM's group. Whatever makes many VMs alike tells them apart by a serial number or a random suffix,
 * so the rest of the name is the group. */

#include "policy/host/group.h"

#include "base/alloc.h"

#define SEPARATORS "-_. :@#/"
/* Kubernetes and its like end a name with five or more characters from an alphabet without vowels. */
#define RANDOM_LENGTH_MIN 5
/* A part of a UUID. */
#define HEX_LENGTH_MIN 4
#define UUID_LENGTH 36

static bool is_noise(const char *word) {
        size_t length = strlen(word), digits = 0, letters = 0, runs = 0;

        for (size_t i = 0; i < length; i++) {
                digits += g_ascii_isdigit(word[i]);
                letters += g_ascii_isalpha(word[i]);
                runs += i == 0 || g_ascii_isdigit(word[i]) != g_ascii_isdigit(word[i - 1]);
        }
        if (digits == length)
                return true;
        if (digits + letters < length)
                return false;
        if (strspn(word, "0123456789abcdefABCDEF") == length)
                return length >= (digits > 0 ? HEX_LENGTH_MIN : 2 * HEX_LENGTH_MIN);
        return length >= RANDOM_LENGTH_MIN && (runs > 3 || !strpbrk(word, "aeiouyAEIOUY"));
}

static size_t length_without_serial(const char *word) {
        size_t length = strlen(word);

        while (length > 0 && g_ascii_isdigit(word[length - 1]))
                length--;
        return length;
}

static bool starts_with_uuid(const char *text) {
        g_autofree char *start = g_strndup(text, UUID_LENGTH);

        return g_uuid_string_is_valid(start);
}

static char *group_of_name(const char *name) {
        g_autoptr(GString) group = g_string_new(NULL);

        for (const char *at = name; *at; at += strspn(at, SEPARATORS)) {
                if (starts_with_uuid(at)) {
                        at += UUID_LENGTH;
                        continue;
                }

                g_autofree char *word = g_strndup(at, strcspn(at, SEPARATORS));
                size_t stem = length_without_serial(word);
                /* A first word of letters and a number is the name proper, however odd: "db01", "pgsql". */
                bool proper = at == name && stem > 0 && strcspn(word, "0123456789") == stem;

                if (proper || !is_noise(word)) {
                        if (group->len > 0)
                                g_string_append_c(group, at[-1]);
                        g_string_append_len(group, word, (gssize) stem);
                }
                at += strlen(word);
        }
        return xstrdup(group->str);
}

char *vm_group_of(const VmInfo *info, const VmSettings *settings) {
        if (!isempty(settings->group))
                return xstrdup(settings->group);
        if (!isempty(info->owner))
                return xstrdup(info->owner);
        return group_of_name(strempty(info->name));
}
