/* SPDX-License-Identifier: LGPL-2.1-or-later */

/* Writes and reads records field by field, as their schemas describe them. */

#include "dbus/records/marshal.h"

#include <errno.h>

#include "base/alloc.h"
#include "base/units.h"

/* An empty dictionary takes 8 bytes in a message and a whole record in memory, so a cap on the message's
 * size alone wouldn't bound what it unpacks to. */
#define UNPACKED_BYTES_MAX (32 * MIB)
#define RECORD_OVERHEAD_BYTES 64

const char *field_signature(const Field *field) {
        static const char *const signatures[] = {
                [FIELD_BOOL] = "b",      [FIELD_U32] = "u",        [FIELD_U64] = "t",
                [FIELD_DOUBLE] = "d",    [FIELD_DOUBLES] = "ad",   [FIELD_STRING] = "s",
                [FIELD_ENUM] = "s",      [FIELD_STRUCT] = "a{sv}", [FIELD_RECORD] = "a{sv}",
                [FIELD_LIST] = "aa{sv}",
        };

        return signatures[field->type];
}

/* Valid UTF-8, but sd-bus refuses a message that holds one. */
static bool is_noncharacter(gunichar c) {
        return (c >= 0xfdd0 && c <= 0xfdef) || (c & 0xfffe) == 0xfffe;
}

/* Returns a copy with '?' for each byte that D-Bus can't carry. */
static char *sanitize(const char *text) {
        char *copy = xstrdup(strempty(text));

        text_repair_utf8(copy);
        for (char *p = copy, *next; *p; p = next) {
                next = g_utf8_next_char(p);
                if (is_noncharacter(g_utf8_get_char(p)))
                        memset(p, '?', next - p);
        }
        return copy;
}

int marshal_text(sd_bus_message *message, const char *text) {
        _cleanup_free_ char *copy = g_str_is_ascii(strempty(text)) ? NULL : sanitize(text);

        return sd_bus_message_append_basic(message, 's', copy ? copy : strempty(text));
}

int bus_error_set_text(sd_bus_error *error, const char *name, const char *message) {
        _cleanup_free_ char *text = sanitize(message);

        return sd_bus_error_set(error, name, text);
}

static int marshal_entry(sd_bus_message *message, const Field *field, const void *record) {
        int r = sd_bus_message_open_container(message, 'e', "sv");
        if (r >= 0)
                r = sd_bus_message_append_basic(message, 's', field->name);
        if (r >= 0)
                r = sd_bus_message_open_container(message, 'v', field_signature(field));
        if (r >= 0)
                r = marshal_field(message, field, record);
        if (r >= 0)
                r = sd_bus_message_close_container(message);
        return r < 0 ? r : sd_bus_message_close_container(message);
}

static int marshal_fields(sd_bus_message *message, const Schema *schema, const void *record) {
        int r = sd_bus_message_open_container(message, 'a', "{sv}");
        if (r < 0)
                return r;

        FIELD_FOREACH(field, schema) {
                if (!record || (field->type == FIELD_RECORD && !*(void **) field_address(field, record)))
                        continue;
                r = marshal_entry(message, field, record);
                if (r < 0)
                        return r;
        }
        return sd_bus_message_close_container(message);
}

int marshal_field(sd_bus_message *message, const Field *field, const void *record) {
        const void *value = field_address(field, record);

        switch (field->type) {
        case FIELD_BOOL:
                return sd_bus_message_append(message, "b", (int) *(const bool *) value);
        case FIELD_U32:
        case FIELD_U64:
        case FIELD_DOUBLE:
                return sd_bus_message_append_basic(message, field_signature(field)[0], value);
        case FIELD_DOUBLES:
                return sd_bus_message_append_array(message, 'd', value, field->count * sizeof(double));
        case FIELD_STRING:
                return marshal_text(message, *(char *const *) value);
        case FIELD_ENUM:
                return marshal_text(message, name_of(field->names, *(const int *) value));
        case FIELD_STRUCT:
                return marshal_fields(message, field->schema, value);
        case FIELD_RECORD:
                return marshal_fields(message, field->schema, *(void *const *) value);
        case FIELD_LIST:
                return marshal_list(message, *(GPtrArray *const *) value);
        }
        return -EINVAL;
}

int marshal_record(sd_bus_message *message, const void *record) {
        return marshal_fields(message, record_schema(record), record);
}

int marshal_list(sd_bus_message *message, const GPtrArray *records) {
        int r = sd_bus_message_open_container(message, 'a', "a{sv}");
        if (r < 0)
                return r;

        LIST_FOREACH(const void, record, records) {
                r = marshal_record(message, record);
                if (r < 0)
                        return r;
        }
        return sd_bus_message_close_container(message);
}

typedef struct Unmarshaller {
        sd_bus_message *message;
        size_t unpacked_bytes;
} Unmarshaller;

static int read_fields(Unmarshaller *reader, const Schema *schema, void *record);

static int enter(Unmarshaller *reader, char type, const char *contents) {
        return sd_bus_message_enter_container(reader->message, type, contents) > 0 ? 0 : -EBADMSG;
}

static int read_record(Unmarshaller *reader, const Schema *schema, void **ret) {
        reader->unpacked_bytes += schema->size + RECORD_OVERHEAD_BYTES;
        if (reader->unpacked_bytes > UNPACKED_BYTES_MAX)
                return -E2BIG;

        _cleanup_record_ void *record = record_new(schema);
        int r = read_fields(reader, schema, record);
        if (r < 0)
                return r;

        record_assign(ret, record);
        return 0;
}

static int read_list(Unmarshaller *reader, const Schema *schema, GPtrArray **list) {
        int r = enter(reader, 'a', "a{sv}");
        if (r < 0)
                return r;

        while ((r = sd_bus_message_at_end(reader->message, false)) == 0) {
                void *record = NULL;

                r = read_record(reader, schema, &record);
                if (r < 0)
                        return r;
                list_append(list, record);
        }
        return r < 0 ? r : sd_bus_message_exit_container(reader->message);
}

static int read_doubles(Unmarshaller *reader, double *values, size_t count) {
        const void *data = NULL;
        size_t size = 0;

        int r = sd_bus_message_read_array(reader->message, 'd', &data, &size);
        if (r > 0 && size > 0)
                memcpy(values, data, MIN(size, count * sizeof(double)));
        return r;
}

static int read_value(Unmarshaller *reader, const Field *field, void *value) {
        const char *text = NULL;
        int flag = 0, r;

        switch (field->type) {
        case FIELD_BOOL:
                r = sd_bus_message_read_basic(reader->message, 'b', &flag);
                *(bool *) value = flag;
                return r;
        case FIELD_U32:
        case FIELD_U64:
        case FIELD_DOUBLE:
                return sd_bus_message_read_basic(reader->message, field_signature(field)[0], value);
        case FIELD_DOUBLES:
                return read_doubles(reader, value, field->count);
        case FIELD_STRING:
                r = sd_bus_message_read_basic(reader->message, 's', &text);
                set_string(value, isempty(text) ? NULL : text);
                return r;
        case FIELD_ENUM:
                r = sd_bus_message_read_basic(reader->message, 's', &text);
                *(int *) value = value_or_unknown(field->names, text);
                return r;
        case FIELD_STRUCT:
                return read_fields(reader, field->schema, value);
        case FIELD_RECORD:
                return read_record(reader, field->schema, value);
        case FIELD_LIST:
                list_clear(value);
                return read_list(reader, field->schema, value);
        }
        return -EINVAL;
}

static int read_entry(Unmarshaller *reader, const Schema *schema, void *record) {
        const char *name;

        if (sd_bus_message_read_basic(reader->message, 's', &name) <= 0)
                return -EBADMSG;

        FIELD_FOREACH(field, schema) {
                if (!streq(field->name, name))
                        continue;

                int r = enter(reader, 'v', field_signature(field));
                if (r >= 0)
                        r = read_value(reader, field, field_address(field, record));
                return r < 0 ? r : sd_bus_message_exit_container(reader->message);
        }
        return sd_bus_message_skip(reader->message, "v");
}

static int read_fields(Unmarshaller *reader, const Schema *schema, void *record) {
        int r = enter(reader, 'a', "{sv}");
        if (r < 0)
                return r;

        while ((r = sd_bus_message_enter_container(reader->message, 'e', "sv")) > 0) {
                r = read_entry(reader, schema, record);
                if (r >= 0)
                        r = sd_bus_message_exit_container(reader->message);
                if (r < 0)
                        return r;
        }
        return r < 0 ? r : sd_bus_message_exit_container(reader->message);
}

int unmarshal_record(sd_bus_message *message, const Schema *schema, void *ret) {
        void *record = NULL;

        int r = read_record(&(Unmarshaller){ .message = message }, schema, &record);
        if (r >= 0)
                *(void **) ret = record;
        return r;
}

int unmarshal_list(sd_bus_message *message, const Schema *schema, GPtrArray **list) {
        return read_list(&(Unmarshaller){ .message = message }, schema, list);
}
