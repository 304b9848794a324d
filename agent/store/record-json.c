/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* Encodes and decodes a record by walking its schema, with json-c. */

#include "agent/store/record-json.h"

#include <errno.h>
#include <json.h>
#include <math.h>

#include "agent/loop/clock.h"
#include "base/alloc.h"

DEFINE_CLEANUP(json_object *, json_object_put)

static json_object *encode_fields(const Schema *schema, const void *record);
static bool decode_fields(const Schema *schema, json_object *object, void *record);

/* json-c gives NULL when memory runs out, and a row without that field would pass for whole. */
static json_object *encode_text(const char *text) {
        return must_have(json_object_new_string(text));
}

static void append(json_object *array, json_object *item) {
        must_succeed(json_object_array_add(array, item) < 0 ? -ENOMEM : 0, "encode a row");
}

/* JSON has no number for infinity. */
static json_object *encode_double(double value) {
        if (isfinite(value))
                return value == 0 ? must_have(json_object_new_int(0))
                                  : must_have(json_object_new_double(value));
        if (isnan(value))
                return encode_text("nan");
        return encode_text(value > 0 ? "inf" : "-inf");
}

static json_object *encode_doubles(const double *values, size_t count) {
        json_object *array = must_have(json_object_new_array());

        while (count > 0 && values[count - 1] == 0)
                count--;
        for (size_t i = 0; i < count; i++)
                append(array, encode_double(values[i]));
        return array;
}

static json_object *encode_list(const Schema *schema, const GPtrArray *list) {
        if (list_length(list) == 0)
                return NULL;

        json_object *array = must_have(json_object_new_array());
        LIST_FOREACH(const void, record, list)
                append(array, encode_fields(schema, record));
        return array;
}

static json_object *encode_unsigned(uint64_t value) {
        return value > 0 ? must_have(json_object_new_uint64(value)) : NULL;
}

/* NULL leaves the field out. */
static json_object *encode_value(const Field *field, const void *value) {
        switch (field->type) {
        case FIELD_BOOL:
                return *(const bool *) value ? must_have(json_object_new_boolean(true)) : NULL;
        case FIELD_U32:
                return encode_unsigned(*(const uint32_t *) value);
        case FIELD_U64:
                return encode_unsigned(*(const uint64_t *) value);
        case FIELD_DOUBLE:
                return *(const double *) value != 0 ? encode_double(*(const double *) value) : NULL;
        case FIELD_DOUBLES:
                return encode_doubles(value, field->count);
        case FIELD_STRING:
                return isempty(*(char *const *) value) ? NULL : encode_text(*(char *const *) value);
        case FIELD_ENUM:
                return encode_text(name_of(field->names, *(const int *) value));
        case FIELD_STRUCT:
                return encode_fields(field->schema, value);
        case FIELD_RECORD:
                return *(void *const *) value ? encode_fields(field->schema, *(void *const *) value) : NULL;
        case FIELD_LIST:
                return encode_list(field->schema, *(GPtrArray *const *) value);
        }
        return NULL;
}

static json_object *encode_fields(const Schema *schema, const void *record) {
        json_object *object = must_have(json_object_new_object());

        FIELD_FOREACH(field, schema) {
                json_object *member = encode_value(field, field_address(field, record));
                if (member)
                        must_succeed(json_object_object_add(object, field->name, member) < 0 ? -ENOMEM : 0,
                                     "encode a row");
        }
        return object;
}

char *record_to_json(const void *record) {
        _cleanup_(json_object_putp) json_object *object = encode_fields(record_schema(record), record);

        /* While it prints, json-c leaves out what it has no memory for. */
        errno = 0;
        const char *text = json_object_to_json_string_ext(object, JSON_C_TO_STRING_NOSLASHESCAPE);
        if (errno == ENOMEM) {
                _cleanup_(json_object_putp) json_object *again = json_tokener_parse(strempty(text));

                must_succeed(json_object_equal(object, again) ? 0 : -ENOMEM, "encode a row");
        }
        return xstrdup(must_have((char *) text));
}

static bool decode_double(json_object *member, double *ret) {
        if (json_object_is_type(member, json_type_string)) {
                *ret = g_ascii_strtod(json_object_get_string(member), NULL);
                return !isfinite(*ret);
        }
        *ret = json_object_get_double(member);
        return json_object_is_type(member, json_type_double) || json_object_is_type(member, json_type_int);
}

static bool decode_array(const Field *field, json_object *array, void *value) {
        if (!json_object_is_type(array, json_type_array))
                return false;

        for (size_t i = 0; i < json_object_array_length(array); i++) {
                json_object *item = json_object_array_get_idx(array, i);

                if (field->type == FIELD_LIST) {
                        void *record = record_new(field->schema);

                        list_append(value, record);
                        if (!decode_fields(field->schema, item, record))
                                return false;
                } else if (i < field->count && !decode_double(item, (double *) value + i))
                        return false;
        }
        return true;
}

static bool decode_value(const Field *field, json_object *member, void *value) {
        switch (field->type) {
        case FIELD_BOOL:
                *(bool *) value = json_object_get_boolean(member);
                return json_object_is_type(member, json_type_boolean);
        case FIELD_U32:
                *(uint32_t *) value = (uint32_t) MIN(json_object_get_uint64(member), UINT32_MAX);
                return json_object_is_type(member, json_type_int);
        case FIELD_U64:
                *(uint64_t *) value = json_object_get_uint64(member);
                return json_object_is_type(member, json_type_int);
        case FIELD_DOUBLE:
                return decode_double(member, value);
        case FIELD_STRING:
                set_string(value, json_object_get_string(member));
                return json_object_is_type(member, json_type_string);
        case FIELD_ENUM:
                *(int *) value = value_or_unknown(field->names, json_object_get_string(member));
                return json_object_is_type(member, json_type_string);
        case FIELD_STRUCT:
                return decode_fields(field->schema, member, value);
        case FIELD_RECORD:
                *(void **) value = record_new(field->schema);
                return decode_fields(field->schema, member, *(void **) value);
        case FIELD_DOUBLES:
        case FIELD_LIST:
                return decode_array(field, member, value);
        }
        return false;
}

static bool decode_fields(const Schema *schema, json_object *object, void *record) {
        if (!json_object_is_type(object, json_type_object))
                return false;

        FIELD_FOREACH(field, schema) {
                json_object *member = json_object_object_get(object, field->name);
                if (member && !decode_value(field, member, field_address(field, record)))
                        return false;
        }
        return true;
}

int record_from_json(const Schema *schema, const char *text, void **ret_record) {
        _cleanup_(json_object_putp) json_object *object = json_tokener_parse(strempty(text));
        _cleanup_record_ void *record = record_new(schema);

        if (!decode_fields(schema, object, record))
                return -EBADMSG;
        *ret_record = TAKE_PTR(record);
        return 0;
}
