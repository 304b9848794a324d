/* SPDX-License-Identifier: LGPL-2.1-or-later */

/* Looks up methods, and reads their lists of arguments. */

#include "dbus/operator/methods/method.h"

const BusMethod *bus_method_find(const BusMethod *table, const char *name) {
        for (const BusMethod *method = table; method->name; method++)
                if (streq(method->name, name))
                        return method;
        return NULL;
}

char **bus_arguments_split(const char *arguments) {
        return g_strsplit_set(arguments, ": ", -1);
}

char *bus_arguments_signature(const char *arguments) {
        g_auto(GStrv) words = bus_arguments_split(arguments);
        GString *signature = g_string_new(NULL);

        for (char **word = words; *word; word += 2)
                g_string_append(signature, word[1]);
        return g_string_free(signature, false);
}
