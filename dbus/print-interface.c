/* SPDX-License-Identifier: LGPL-2.1-or-later */

/* Run by the build: prints an interface's introspection XML, from the tables that the agent exports. */

#include <stdio.h>

#include "dbus/operator/service.h"

/* `names` holds one name for each complete type, each ended by a NUL. Returns those that are left. */
static const char *print_arguments(const char *signature, const char *names, const char *direction) {
        for (const char *end; g_variant_type_string_scan(signature, NULL, &end); signature = end) {
                printf("   <arg name=\"%s\" type=\"%.*s\"%s/>\n",
                       names,
                       (int) (end - signature),
                       signature,
                       direction);
                names += strlen(names) + 1;
        }
        return names;
}

static void print_members(const sd_bus_vtable *row) {
        for (; row->type != _SD_BUS_VTABLE_END; row++)
                if (row->type == _SD_BUS_VTABLE_METHOD) {
                        printf("  <method name=\"%s\">\n", row->x.method.member);
                        const char *names = print_arguments(
                                row->x.method.signature, row->x.method.names, " direction=\"in\"");
                        print_arguments(row->x.method.result, names, " direction=\"out\"");
                        printf("  </method>\n");
                } else if (row->type == _SD_BUS_VTABLE_SIGNAL) {
                        printf("  <signal name=\"%s\">\n", row->x.signal.member);
                        print_arguments(row->x.signal.signature, row->x.signal.names, "");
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

        for (size_t i = 0; argc == 2 && objects_interface(i, &name, &schema); i++) {
                if (!streq(name, argv[1]))
                        continue;

                printf("<!DOCTYPE node PUBLIC \"-//freedesktop//DTD D-BUS Object Introspection 1.0//EN\"\n"
                       " \"http://www.freedesktop.org/standards/dbus/1.0/introspect.dtd\">\n"
                       "<node>\n <interface name=\"%s\">\n",
                       name);
                if (streq(name, BUS_INTERFACE))
                        print_members(methods_vtable);
                print_properties(schema);
                printf(" </interface>\n</node>\n");
                return fflush(stdout) == 0 ? EXIT_SUCCESS : EXIT_FAILURE;
        }

        fprintf(stderr, "Give the name of one of larsd's interfaces.\n");
        return EXIT_FAILURE;
}
