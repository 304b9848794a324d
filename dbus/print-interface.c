/* SPDX-License-Identifier: LGPL-2.1-or-later */

/* Run by the build: prints an interface's introspection XML, from the tables that the agent exports. */

#include <stdio.h>

#include "dbus/operator/methods/table.h"
#include "dbus/operator/view/objects.h"
#include "dbus/records/marshal.h"

static void print_arguments(const char *arguments, const char *direction) {
        g_auto(GStrv) words = bus_arguments_split(arguments);

        for (char **word = words; *word; word += 2)
                printf("   <arg name=\"%s\" type=\"%s\"%s/>\n", word[0], word[1], direction);
}

static void print_members(void) {
        for (const BusMethod *method = bus_methods; method->name; method++) {
                if (method->scope == SCOPE_PEERS)
                        continue;

                printf("  <method name=\"%s\">\n", method->name);
                print_arguments(method->arguments, " direction=\"in\"");
                print_arguments(method->results, " direction=\"out\"");
                printf("  </method>\n");
        }
        for (const BusSignal *signal = bus_signals; signal->name; signal++) {
                printf("  <signal name=\"%s\">\n", signal->name);
                print_arguments(signal->arguments, "");
                printf("  </signal>\n");
        }
}

static void print_properties(const Schema *schema) {
        FIELD_FOREACH(field, schema) {
                printf("  <property name=\"%s\" type=\"%s\" access=\"read\"",
                       field->name,
                       field_signature(field));
                if (property_is_signalled(field))
                        printf("/>\n");
                else
                        printf(">\n   <annotation name=\"org.freedesktop.DBus.Property.EmitsChangedSignal\" "
                               "value=\"false\"/>\n  </property>\n");
        }
}

int main(int argc, char **argv) {
        const Schema *schema;
        const char *name;

        for (size_t i = 0; argc == 2 && bus_objects_interface(i, &name, &schema); i++) {
                if (!streq(name, argv[1]))
                        continue;

                printf("<!DOCTYPE node PUBLIC \"-//freedesktop//DTD D-BUS Object Introspection 1.0//EN\"\n"
                       " \"http://www.freedesktop.org/standards/dbus/1.0/introspect.dtd\">\n"
                       "<node>\n <interface name=\"%s\">\n",
                       name);
                if (streq(name, BUS_INTERFACE))
                        print_members();
                print_properties(schema);
                printf(" </interface>\n</node>\n");
                return fflush(stdout) == 0 ? EXIT_SUCCESS : EXIT_FAILURE;
        }

        fprintf(stderr, "Give the name of one of larsd's interfaces.\n");
        return EXIT_FAILURE;
}
