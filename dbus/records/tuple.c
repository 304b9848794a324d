/* SPDX-License-Identifier: LGPL-2.1-or-later */

/* Converts between the values in an sd-bus message and GVariants. */

#include "dbus/records/tuple.h"

#include <errno.h>

#include "base/alloc.h"

/* The types that larsd's methods and records have, besides containers. */
#define BASIC_TYPES "butdso"

typedef union BasicValue {
        int boolean;
        uint32_t u32;
        uint64_t u64;
        double real;
        const char *text;
} BasicValue;

static int read_basic(sd_bus_message *message, char type, GVariantBuilder *builder) {
        BasicValue value;

        int r = strchr(BASIC_TYPES, type) ? sd_bus_message_read_basic(message, type, &value) : -EINVAL;
        if (r < 0)
                return r;

        g_variant_builder_add_value(builder,
                                    type == 'b'   ? g_variant_new_boolean(value.boolean)
                                    : type == 'u' ? g_variant_new_uint32(value.u32)
                                    : type == 't' ? g_variant_new_uint64(value.u64)
                                    : type == 'd' ? g_variant_new_double(value.real)
                                    : type == 's' ? g_variant_new_string(value.text)
                                                  : g_variant_new_object_path(value.text));
        return 0;
}

static int read_members(sd_bus_message *message, GVariantBuilder *builder);

static int
read_container(sd_bus_message *message, char type, const char *contents, GVariantBuilder *builder) {
        _cleanup_free_ char *signature = type == 'a'   ? xasprintf("a%s", contents)
                                         : type == 'e' ? xasprintf("{%s}", contents)
                                         : type == 'r' ? xasprintf("(%s)", contents)
                                                       : xstrdup("v");

        if (!g_variant_type_string_is_valid(signature))
                return -EINVAL;

        g_auto(GVariantBuilder) members = G_VARIANT_BUILDER_INIT(G_VARIANT_TYPE(signature));
        int r = sd_bus_message_enter_container(message, type, contents);
        if (r >= 0)
                r = read_members(message, &members);
        if (r < 0)
                return r;

        g_variant_builder_add_value(builder, g_variant_builder_end(&members));
        return sd_bus_message_exit_container(message);
}

/* sd-bus bounds the depth. */
static int read_members(sd_bus_message *message, GVariantBuilder *builder) {
        const char *contents;
        char type;
        int r;

        while ((r = sd_bus_message_peek_type(message, &type, &contents)) > 0) {
                r = contents ? read_container(message, type, contents, builder)
                             : read_basic(message, type, builder);
                if (r < 0)
                        break;
        }
        return r;
}

int tuple_read(sd_bus_message *message, GVariant **ret) {
        g_auto(GVariantBuilder) builder = G_VARIANT_BUILDER_INIT(G_VARIANT_TYPE_TUPLE);

        int r = read_members(message, &builder);
        if (r < 0)
                return r;

        *ret = g_variant_ref_sink(g_variant_builder_end(&builder));
        return 0;
}

int tuple_read_boxed(sd_bus_message *message, GVariant **ret) {
        g_auto(GVariantBuilder) builder = G_VARIANT_BUILDER_INIT(G_VARIANT_TYPE_TUPLE);

        int r = sd_bus_message_enter_container(message, 'a', "v");
        while (r >= 0 && (r = sd_bus_message_at_end(message, false)) == 0) {
                r = sd_bus_message_enter_container(message, 'v', NULL);
                if (r >= 0)
                        r = read_members(message, &builder);
                if (r >= 0)
                        r = sd_bus_message_exit_container(message);
        }
        if (r >= 0)
                r = sd_bus_message_exit_container(message);
        if (r < 0)
                return r;

        *ret = g_variant_ref_sink(g_variant_builder_end(&builder));
        return 0;
}

static int append_container(sd_bus_message *message, char type, const char *contents, GVariant *container) {
        int r = sd_bus_message_open_container(message, type, contents);
        if (r >= 0)
                r = tuple_append(message, container);
        return r < 0 ? r : sd_bus_message_close_container(message);
}

static int append_value(sd_bus_message *message, GVariant *value) {
        const char *type = g_variant_get_type_string(value);
        _cleanup_free_ char *members = NULL;
        g_autoptr(GVariant) boxed = NULL;

        switch (type[0]) {
        case 'b':
                return sd_bus_message_append(message, type, (int) g_variant_get_boolean(value));
        case 'u':
        case 't':
        case 'd':
        case 's':
        case 'o':
                return sd_bus_message_append_basic(message, type[0], g_variant_get_data(value));
        case 'a':
                return append_container(message, 'a', type + 1, value);
        case 'v':
                boxed = g_variant_get_variant(value);
                return append_container(message, 'v', g_variant_get_type_string(boxed), value);
        case '{':
        case '(':
                members = g_strndup(type + 1, strlen(type) - 2);
                return append_container(message, type[0] == '{' ? 'e' : 'r', members, value);
        default:
                return -EINVAL;
        }
}

int tuple_append(sd_bus_message *message, GVariant *tuple) {
        int r = 0;

        for (size_t i = 0; r >= 0 && i < g_variant_n_children(tuple); i++) {
                g_autoptr(GVariant) member = g_variant_get_child_value(tuple, i);

                r = append_value(message, member);
        }
        return MIN(r, 0);
}

int tuple_append_boxed(sd_bus_message *message, GVariant *tuple) {
        int r = sd_bus_message_open_container(message, 'a', "v");

        for (size_t i = 0; r >= 0 && i < g_variant_n_children(tuple); i++) {
                g_autoptr(GVariant) member = g_variant_get_child_value(tuple, i);
                g_autoptr(GVariant) box = g_variant_ref_sink(g_variant_new_variant(member));

                r = append_value(message, box);
        }
        return r < 0 ? r : sd_bus_message_close_container(message);
}

char *tuple_to_text(GVariant *tuple) {
        return g_variant_print(tuple, true);
}

/* The bus disconnects whoever sends a message that nests more than 64 deep. Records stay far below this. */
#define DEPTH_MAX 24

static bool is_shallow(GVariant *value, unsigned depth) {
        if (!g_variant_is_container(value))
                return true;

        for (size_t i = 0; depth < DEPTH_MAX && i < g_variant_n_children(value); i++) {
                g_autoptr(GVariant) member = g_variant_get_child_value(value, i);

                if (!is_shallow(member, depth + 1))
                        return false;
        }
        return depth < DEPTH_MAX;
}

int tuple_from_text(const char *text, GVariant **ret) {
        g_autoptr(GVariant) tuple = g_variant_parse(NULL, text, NULL, NULL, NULL);

        if (!tuple || !g_variant_is_of_type(tuple, G_VARIANT_TYPE_TUPLE) || !is_shallow(tuple, 0))
                return -EINVAL;

        *ret = g_steal_pointer(&tuple);
        return 0;
}
